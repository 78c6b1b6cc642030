"""A latent variable: its prior, and where a search for it begins."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from bayes_nbm.model.settings import Part
from bayes_nbm.model.tables import Array

SHORT_PACE = 0.6  # for a latent on which many ratings bear


class Prior(Part):
    """A family of distributions on the real line, closed under shifting and stretching."""

    def at(self, mean: Any, deviation: Any) -> Any:
        """The NumPyro distribution with this centre and spread."""
        raise NotImplementedError

    def slope(self, z: Any) -> Any:
        """−∂ log p / ∂z of the standard member."""
        return np.asarray(jax.grad(lambda z: -self.at(0.0, 1.0).log_prob(z).sum())(z))


class Normal(Prior):
    kind = "normal"

    def at(self, mean: Any, deviation: Any) -> Any:
        from numpyro import distributions  # slow to load, and not needed to predict

        return distributions.Normal(mean, deviation, validate_args=False)

    def slope(self, z: Any) -> Any:
        return z


class Laplace(Prior):
    """At the same deviation, most values lie nearer the mean and a few much further off."""

    kind = "laplace"

    def at(self, mean: Any, deviation: Any) -> Any:
        from numpyro import distributions

        return distributions.Laplace(mean, deviation * 2**-0.5, validate_args=False)


@dataclass(frozen=True)
class Latent:
    """θ = mean + deviation · z, where z has the standard member of `prior`."""

    shape: tuple[int, ...]
    mean: Array | float = 0.0
    deviation: Array | float = 1.0
    start: Array | float | None = None  # the prior mean unless given
    jitter: float = 0.0  # a product such as P Pᵀ has no gradient at zero
    pace: float = 1.0  # its share of the optimiser's step
    log_precision: str | None = None  # a latent whose exponential multiplies the prior's precision
    prior: Prior = field(default_factory=Normal)

    def value(self, z: Array) -> np.ndarray:
        return np.asarray(self.mean + self.deviation * z, np.float32)

    def standardised(self, value: Array | float | None) -> np.ndarray:
        """The z of `value`, or zero for None."""
        z = 0 if value is None else (value - self.mean) / self.deviation
        return np.broadcast_to(z, self.shape).astype(np.float32)

    def initial(self, random: np.random.Generator) -> np.ndarray:
        value = np.full(self.shape, self.mean if self.start is None else self.start, np.float32)
        if self.jitter:
            value += self.jitter * random.standard_normal(self.shape, np.float32)
        return value


def coefficients(rows: int, columns: int, jitter: float = 0.0) -> Latent:
    """A matrix that all items share."""
    return Latent((rows, columns), jitter=jitter, pace=SHORT_PACE)


def vector(length: int, start: Array | None = None) -> Latent:
    """One number for each item, or for each descriptor."""
    return Latent((length,), start=start, pace=SHORT_PACE)


def log_scale(start: float, deviation: float = 1.0) -> Latent:
    """The logarithm of a positive number."""
    return Latent((), mean=float(np.log(start)), deviation=deviation, pace=SHORT_PACE)


Latents = dict[str, Latent]
