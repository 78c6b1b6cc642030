"""Γ, the latent side of a layer, and its Gaussian prior."""

from typing import Literal

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.errors import InputError
from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.latent import Latent, Latents, log_scale
from bayes_nbm.model.settings import Part


class Basis(Part):
    """Each method takes the name of the layer, under which the basis keeps its arrays."""

    def latents(self, name: str, features: Arrays) -> Latents:
        return {}

    def tables(self, name: str, values: Arrays) -> Arrays:
        """What `between` reads, from features and latents. Each item's row needs only its own."""
        return {}

    def between(self, name: str, a: Arrays, b: Arrays) -> Array:
        """Γ [..., n, m] from the tables gathered for n items and for m items."""
        raise NotImplementedError

    def doubt(self, weight: Array, information: Array) -> Array:
        """The variance that a point estimate of this basis hides, for each item.

        `information` is the item's count of ratings over their noise.
        """
        return 0.0

    def on_pairs(self, name: str, tables: Arrays) -> Array:
        """Γ for each pair of items that the weighted-mean rule keeps."""
        key = f"item/{name}.vectors"
        a, b = ({key: tables[key][tables[side], None]} for side in ("pair/left", "pair/right"))
        return self.between(name, a, b)[:, 0, 0]


class Constant(Basis):
    """Γ = 1: the constraint as it is."""

    kind = "constant"

    def between(self, name: str, a: Arrays, b: Arrays) -> Array:
        return 1.0

    def on_pairs(self, name: str, tables: Arrays) -> Array:
        return 1.0


class Offsets(Basis):
    """Γ_ij = b_i b_j for the mean's item offsets b: users agree more or less with the crowd.

    It has no latents, so a private release gets it without spending anything.
    """

    kind = "offsets"

    def between(self, name: str, a: Arrays, b: Arrays) -> Array:
        return a["item/offset"][..., :, None] * b["item/offset"][..., None, :]

    def on_pairs(self, name: str, tables: Arrays) -> Array:
        raise InputError(f"layer {name!r}: the offsets basis needs the interpolation rule")


class Learned(Basis):
    precision_spread: float = Field(0.0, ge=0)  # above zero, log α_t has a prior of this deviation

    def _with_precision(self, name: str, key: str, **latent: Array) -> Latents:
        if not self.precision_spread:
            return {key: Latent(**latent)}
        factor = f"{name}.log_precision"
        return {
            factor: log_scale(1.0, self.precision_spread),
            key: Latent(**latent, log_precision=factor),
        }


class Full(Learned):
    """One free value for each pair of items, as in the paper. With α the precision, the prior is

    zero-mean   Ω∘Γ ~ N(0, 1/α)       the paper's; a posterior draw then knows nothing of Ω
    centred     Γ ~ N(start, 1/α)
    """

    kind = "full"
    prior: Literal["centred", "zero-mean"] = "centred"
    precision: float = Field(2.5, gt=0)
    start: float = 0.5

    def latents(self, name: str, features: Arrays) -> Latents:
        if f"pair/{name}.omega" not in features:
            raise InputError(
                f"layer {name!r}: a full basis is not positive semi-definite, so the "
                "interpolation rule cannot use it; choose constant, low-rank or radial"
            )
        omega = features[f"pair/{name}.omega"]
        mean, deviation = self.start, self.precision**-0.5
        if self.prior == "zero-mean":
            # Where Ω = 0, Γ has no effect; the centred prior keeps the posterior proper there.
            mean = (omega == 0) * np.float32(self.start)
            deviation = deviation / (abs(omega) + (omega == 0))
        return self._with_precision(
            name,
            f"pair/{name}.gamma",
            shape=omega.shape,
            mean=mean,
            deviation=deviation,
            start=self.start,
        )

    def on_pairs(self, name: str, tables: Arrays) -> Array:
        return tables[f"pair/{name}.gamma"]


class LowRank(Learned):
    """Γ = P Pᵀ with P = own · P̃ + shared · F Ã.

    P̃ and Ã are standard normal and F holds the items' descriptors, so an item with few ratings
    borrows its vector from items like it.
    """

    kind = "low-rank"
    rank: int = Field(32, ge=1, le=1024)
    own: float = Field(0.03, ge=0)
    shared: float = Field(0.04, ge=0)

    def latents(self, name: str, features: Arrays) -> Latents:
        n_items, n_descriptors = features["item/descriptors"].shape
        own = self._with_precision(name, f"item/{name}.own", shape=(n_items, self.rank), jitter=0.3)
        if not (self.shared and n_descriptors):
            return own
        return own | {f"{name}.shared": Latent((n_descriptors, self.rank), jitter=0.3)}

    def tables(self, name: str, values: Arrays) -> Arrays:
        vectors = self.own * values[f"item/{name}.own"]
        if f"{name}.shared" in values:
            vectors += self.shared * values["item/descriptors"] @ values[f"{name}.shared"]
        return {f"item/{name}.vectors": vectors}

    def doubt(self, weight: Array, information: Array) -> Array:
        # The Laplace approximation, for each of the vector's entries.
        prior = weight * self.own**2
        return self.rank * prior / (1 + prior * information)

    def between(self, name: str, a: Arrays, b: Arrays) -> Array:
        return a[f"item/{name}.vectors"] @ b[f"item/{name}.vectors"].mT


class Radial(LowRank):
    """Γ_ij = exp(−‖p_i − p_j‖² / 2): items are learned points, and tastes vary smoothly there."""

    kind = "radial"
    rank: int = Field(16, ge=1, le=1024)
    own: float = Field(0.15, ge=0)
    shared: float = Field(0.15, ge=0)

    def tables(self, name: str, values: Arrays) -> Arrays:
        points = super().tables(name, values)[f"item/{name}.vectors"]
        half_square = -0.5 * (points**2).sum(-1, keepdims=True)
        return {f"item/{name}.vectors": jnp.concatenate([points, half_square], -1)}

    def between(self, name: str, a: Arrays, b: Arrays) -> Array:
        # (p, −‖p‖²/2, 1)·(q, 1, −‖q‖²/2) gives the whole exponent in one matrix product.
        p, q = a[f"item/{name}.vectors"], b[f"item/{name}.vectors"]
        left = jnp.concatenate([p, jnp.ones_like(p[..., :1])], -1)
        right = jnp.concatenate([q[..., :-1], jnp.ones_like(q[..., :1]), q[..., -1:]], -1)
        return jnp.exp(left @ right.mT)
