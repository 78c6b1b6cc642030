"""A latent variable: its Gaussian prior and where a search for it begins."""

from dataclasses import dataclass

import numpy as np

from bayes_nbm.model.arrays import Array


@dataclass(frozen=True)
class Latent:
    shape: tuple[int, ...]
    mean: Array = 0.0
    deviation: Array = 1.0
    start: Array | None = None  # the prior mean unless given
    jitter: float = 0.0  # a product such as P Pᵀ has no gradient at zero
    pace: float = 1.0  # its share of the optimiser's step
    log_precision: str | None = None  # a latent whose exponential multiplies the prior's precision

    def initial(self, random: np.random.Generator) -> np.ndarray:
        value = np.full(self.shape, self.mean if self.start is None else self.start, np.float32)
        if self.jitter:
            value += self.jitter * random.standard_normal(self.shape, np.float32)
        return value


def log_scale(start: float, deviation: float = 1.0) -> Latent:
    """The logarithm of a positive number. Every rating bears on it, so it takes short steps."""
    return Latent((), mean=float(np.log(start)), deviation=deviation, pace=0.4)


Latents = dict[str, Latent]
