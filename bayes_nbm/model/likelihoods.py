"""How ratings scatter around the rule's estimate: how widely, and in what shape."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from pydantic import Field

from bayes_nbm.model.latents import Latents, log_scale, vector
from bayes_nbm.model.predictive import Predictive, StudentPredictive
from bayes_nbm.model.settings import Part, Releasable
from bayes_nbm.model.tables import ITEM, SHARED, Array, Tables

LOG_PRECISION, SLOPE = SHARED.key("noise", "log_precision"), SHARED.key("noise", "slope")
OWN_NOISE, OWN_AMPLITUDE = ITEM.key("noise", "own"), ITEM.key("noise", "amplitude")


class Noise(Releasable):
    """log D_i = s₀ + s₁ l_i + item_spread · ñ_i, with l the item's popularity.

    Each spread is the deviation of a prior; at zero its term is fixed, and D = 1/α_R.
    Under the interpolation rule, log a_i = amplitude_spread · ã_i says how far tastes move item i.
    """

    precision: float = Field(1.25, gt=0)  # α_R, on standardised ratings
    precision_spread: float = Field(0.0, ge=0)  # of s₀ around −log α_R
    popularity_spread: float = Field(0.0, ge=0)  # of s₁
    item_spread: float = Field(0.0, ge=0)
    amplitude_spread: float = Field(0.0, ge=0)

    def latents(self, features: Tables) -> Latents:
        spreads = {LOG_PRECISION: self.precision_spread, SLOPE: self.popularity_spread}
        latents = {key: log_scale(1.0, spread) for key, spread in spreads.items() if spread}
        spreads = {OWN_NOISE: self.item_spread, OWN_AMPLITUDE: self.amplitude_spread}
        return latents | {key: vector(len(features.count)) for key in spreads if spreads[key]}

    def tables(self, values: Tables) -> Tables:
        log_factor = (
            values.get(SLOPE, 0.0) * values.popularity
            + self.item_spread * values.get(OWN_NOISE, 0.0)
            - values.get(LOG_PRECISION, 0.0)
        )
        tables = Tables.of(noise=jnp.exp(log_factor) / self.precision)
        if self.amplitude_spread:
            tables |= Tables.of(amplitude=jnp.exp(self.amplitude_spread * values[OWN_AMPLITUDE]))
        return tables


class Likelihood(Part):
    """An elliptical density for residuals x with scale matrix K, less the term −½ log |K|."""

    def response(self, estimate: Array, tables: Tables) -> Array:
        """The expected centred rating, given the rule's estimate r̂."""
        return estimate

    def slope(self, estimate: Array, tables: Tables) -> Array:
        """How much of the estimate's uncertainty reaches the response."""
        return jax.grad(lambda x: self.response(x, tables).sum())(estimate)

    def log_density(self, distance: Array, count: Array | int) -> Array:
        """For `count` residuals with `distance` = xᵀ K⁻¹ x."""
        return -0.5 * (distance + count * jnp.log(2 * jnp.pi))

    def variance_factor(self, distance: Array, count: Array) -> Array:
        """What such residuals say of the variance of the same user's next one."""
        return jnp.ones_like(distance)

    def stretch(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Random factors that turn normal residuals into this likelihood's."""
        return jnp.ones(shape)

    def predictive(self, mean: np.ndarray, deviation: np.ndarray, count: np.ndarray) -> Predictive:
        """The distribution with these moments, after `count` residuals of the same user."""
        return Predictive(mean, deviation)


class Gaussian(Likelihood):
    """r ~ N(r̂, 1/α_R)."""

    kind = "gaussian"


class Tanh(Likelihood):
    """t(r) ~ N(tanh(t(r̂)), ·), where t maps the range of the centred ratings onto [−1, 1].

    As t is linear, this is r ~ N(t⁻¹(tanh(t(r̂))), 1/α_R), and α_R keeps its meaning: the
    precision in the paper's units is α_R times the square of half the range.

    centre: what t maps to zero. The paper's "midpoint" of the range draws every estimate toward
        itself, and on skewed ratings is far from any usual one. With "zero", each side is squashed
        into its own part of the range.
    """

    kind = "tanh"
    centre: Literal["zero", "midpoint"] = "zero"

    def response(self, estimate: Array, tables: Tables) -> Array:
        low, high = tables.centred_range
        middle = (low + high) / 2 if self.centre == "midpoint" else 0
        reach = jnp.maximum(jnp.where(estimate < middle, middle - low, high - middle), 1e-3)
        return middle + reach * jnp.tanh((estimate - middle) / reach)

    def slope(self, estimate: Array, tables: Tables) -> Array:
        # Far from the midpoint, tanh's slope would claim a certainty that its bias belies.
        return super().slope(estimate, tables) if self.centre == "zero" else jnp.ones(())


class StudentT(Likelihood):
    """Multivariate Student t: a Gaussian whose variance each user scales in their own way.

    degrees: ν; the fewer, the more users differ.
    tails: "normal" predicts with the normal distribution of the same mean and variance.
    """

    kind = "student-t"
    degrees: float = Field(10.0, gt=2)
    tails: Literal["student", "normal"] = "student"

    def log_density(self, distance: Array, count: Array | int) -> Array:
        power = (self.degrees + count) / 2
        constant = gammaln(power) - gammaln(self.degrees / 2)
        constant -= count / 2 * jnp.log(self.degrees * jnp.pi)
        return constant - power * jnp.log1p(distance / self.degrees)

    def variance_factor(self, distance: Array, count: Array) -> Array:
        return (self.degrees + distance) / (self.degrees + count - 2)

    def stretch(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.sqrt(self.degrees / jax.random.chisquare(key, self.degrees, shape))

    def predictive(self, mean: np.ndarray, deviation: np.ndarray, count: np.ndarray) -> Predictive:
        if self.tails == "normal":
            return Predictive(mean, deviation)
        return StudentPredictive(mean, deviation, self.degrees + count)
