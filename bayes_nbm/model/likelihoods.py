"""How ratings scatter around the rule's estimate."""

import jax.numpy as jnp
from jax.scipy.special import gammaln
from pydantic import Field

from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.settings import Part


class Likelihood(Part):
    """An elliptical density for residuals x with scale matrix K, less the term −½ log |K|."""

    def response(self, estimate: Array, tables: Arrays) -> Array:
        """The expected centred rating, given the rule's estimate r̂."""
        return estimate

    def log_density(self, distance: Array, count: Array) -> Array:
        """For `count` residuals with `distance` = xᵀ K⁻¹ x."""
        return -0.5 * (distance + count * jnp.log(2 * jnp.pi))

    def variance_factor(self, distance: Array, count: Array) -> Array:
        """What such residuals say of the variance of the same user's next one."""
        return jnp.ones_like(distance)


class Gaussian(Likelihood):
    """r ~ N(r̂, 1/α_R)."""

    kind = "gaussian"


class Tanh(Likelihood):
    """t(r) ~ N(tanh(t(r̂)), ·), where t maps the range of the centred ratings onto [−1, 1].

    As t is linear, this is r ~ N(t⁻¹(tanh(t(r̂))), 1/α_R), and α_R keeps its meaning: the
    precision in the paper's units is α_R times the square of half the range.
    """

    kind = "tanh"

    def response(self, estimate: Array, tables: Arrays) -> Array:
        low, high = tables["centred_range"]
        middle, half = (high + low) / 2, (high - low) / 2
        return middle + half * jnp.tanh((estimate - middle) / half)


class StudentT(Likelihood):
    """Multivariate Student t: a Gaussian whose variance each user scales in their own way."""

    kind = "student-t"
    degrees: float = Field(10.0, gt=2)

    def log_density(self, distance: Array, count: Array) -> Array:
        power = (self.degrees + count) / 2
        constant = gammaln(power) - gammaln(self.degrees / 2)
        constant -= count / 2 * jnp.log(self.degrees * jnp.pi)
        return constant - power * jnp.log1p(distance / self.degrees)

    def variance_factor(self, distance: Array, count: Array) -> Array:
        return (self.degrees + distance) / (self.degrees + count - 2)
