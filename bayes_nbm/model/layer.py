"""One term of the similarity S = Σ_t φ_t (Ω_t ∘ Γ_t)."""

import jax.numpy as jnp
from pydantic import Field

from bayes_nbm.errors import InputError
from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.bases import Basis, Constant
from bayes_nbm.model.constraints import Constraint, Ones
from bayes_nbm.model.latent import Latents, log_scale
from bayes_nbm.model.settings import Settings


class Layer(Settings):
    name: str = Field(pattern=r"^[\w-]+$")
    constraint: Constraint = Field(default_factory=Ones)  # Ω
    basis: Basis = Field(default_factory=Constant)  # Γ
    weight: float = 1.0  # φ, or the median of its prior
    learn_weight: bool = False
    optional: bool = False  # left out, not refused, when the data for its constraint are missing

    def latents(self, features: Arrays) -> Latents:
        latents = self.basis.latents(self.name, features)
        if not self.learn_weight:
            return latents
        if self.weight <= 0:
            raise InputError(f"layer {self.name!r}: a learned weight must start above zero")
        return latents | {f"{self.name}.log_weight": log_scale(self.weight)}

    def phi(self, tables: Arrays) -> Array:
        return jnp.exp(tables[f"{self.name}.log_weight"]) if self.learn_weight else self.weight

    def between(self, a: Arrays, b: Arrays) -> Array:
        """φ (Ω∘Γ) for a block of items, or a scalar where it is the same for all of them."""
        return self.phi(a) * self.constraint.between(a, b) * self.basis.between(self.name, a, b)

    def on_pairs(self, tables: Arrays) -> Array:
        """φ (Ω∘Γ) for each pair of items that the weighted-mean rule keeps."""
        omega = tables[f"pair/{self.name}.omega"]
        return self.phi(tables) * omega * self.basis.on_pairs(self.name, tables)
