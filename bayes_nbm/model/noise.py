"""The variance of a rating around its expected value."""

import jax.numpy as jnp
from pydantic import Field

from bayes_nbm.model.arrays import Arrays
from bayes_nbm.model.latent import Latent, Latents, log_scale
from bayes_nbm.model.settings import Settings


class Noise(Settings):
    """log D_i = s₀ + s₁ l_i + item_spread · ñ_i, with l the item's popularity.

    Each spread is the deviation of a prior; at zero its term is fixed, and D = 1/α_R.
    """

    precision: float = Field(1.25, gt=0)  # α_R, on standardised ratings
    precision_spread: float = Field(0.0, ge=0)  # of s₀ around −log α_R
    popularity_spread: float = Field(0.0, ge=0)  # of s₁
    item_spread: float = Field(0.0, ge=0)

    def latents(self, features: Arrays) -> Latents:
        latents = {}
        if self.precision_spread:
            latents["noise.log_precision"] = log_scale(1.0, self.precision_spread)
        if self.popularity_spread:
            latents["noise.slope"] = log_scale(1.0, self.popularity_spread)
        if self.item_spread:
            latents["item/noise.own"] = Latent(features["item/count"].shape)
        return latents

    def tables(self, values: Arrays) -> Arrays:
        log_factor = (
            values.get("noise.slope", 0.0) * values["item/popularity"]
            + self.item_spread * values.get("item/noise.own", 0.0)
            - values.get("noise.log_precision", 0.0)
        )
        return {"item/noise": jnp.exp(log_factor) / self.precision}
