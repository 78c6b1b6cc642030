"""The terms of the similarity S = Σ_t φ_t (Ω_t ∘ Γ_t), and their latent side Γ."""

from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.errors import InputError
from bayes_nbm.model.constraints import Constraint, Ones
from bayes_nbm.model.latents import Latent, Latents, Normal, Prior, coefficients, log_scale
from bayes_nbm.model.settings import Part, Releasable
from bayes_nbm.model.tables import ITEM, PAIR, SHARED, Array, Tables


def omega_key(layer: str) -> str:
    return PAIR.key(layer, "omega")


def own_key(layer: str) -> str:
    return ITEM.key(layer, "own")


def vectors_key(layer: str) -> str:
    return ITEM.key(layer, "vectors")


class Basis(Part, Releasable):
    """Each method takes the name of the layer, under which the basis keeps its arrays."""

    def latents(self, name: str, features: Tables) -> Latents:
        return {}

    def tables(self, name: str, values: Tables) -> Tables:
        """What `between` reads, from features and latents. Each item's row needs only its own."""
        return Tables()

    def between(self, name: str, a: Tables, b: Tables) -> Array | float:
        """Γ [..., n, m] from the tables gathered for n items and for m items."""
        raise NotImplementedError

    def laplace_variance(self, weight: Array | float, information: Array) -> Array | float:
        """The variance that a point estimate of this basis hides, for each item.

        `information` is the item's count of ratings over their noise.
        """
        return 0.0

    def on_pairs(self, name: str, tables: Tables) -> Array | float:
        """Γ for each pair of items that the weighted-mean rule keeps."""
        a, b = (tables.gather(side[:, None]) for side in (tables.left, tables.right))
        return jnp.ravel(self.between(name, a, b))


class Constant(Basis):
    """Γ = 1: the constraint as it is."""

    kind = "constant"

    def between(self, name: str, a: Tables, b: Tables) -> Array | float:
        return 1.0

    def on_pairs(self, name: str, tables: Tables) -> Array | float:
        return 1.0


class Offsets(Basis):
    """Γ_ij = b_i b_j for the mean's item offsets b: users agree more or less with the crowd.

    It has no latents, so a private release gets it without spending anything.
    """

    kind = "offsets"

    def between(self, name: str, a: Tables, b: Tables) -> Array | float:
        return a.offset[..., :, None] * b.offset[..., None, :]

    def on_pairs(self, name: str, tables: Tables) -> Array | float:
        raise InputError(f"layer {name!r}: the offsets basis needs the interpolation rule")


class Learned(Basis):
    """A basis with latents.

    distribution: the shape of their prior: "normal", "laplace", or a `Prior` of your own.
    precision_spread: above zero, log α_t has a normal prior of this deviation.
    """

    distribution: Prior = Field(default_factory=Normal)
    precision_spread: float = Field(0.0, ge=0)

    def _with_precision(self, name: str, key: str, **latent: Any) -> Latents:
        factor = SHARED.key(name, "log_precision") if self.precision_spread else None
        own = {key: Latent(**latent, prior=self.distribution, log_precision=factor)}
        return own if factor is None else {factor: log_scale(1.0, self.precision_spread)} | own


class Full(Learned):
    """One free value for each pair of items, as in the paper. With α the precision, the prior is

    zero-mean   Ω∘Γ ~ N(0, 1/α)       the paper's; a posterior draw then knows nothing of Ω
    centred     Γ ~ N(start, 1/α)
    """

    kind = "full"
    prior: Literal["centred", "zero-mean"] = "centred"
    precision: float = Field(2.5, gt=0)
    start: float = 0.5

    def latents(self, name: str, features: Tables) -> Latents:
        if omega_key(name) not in features:
            raise InputError(
                f"layer {name!r}: a full basis is not positive semi-definite, so the "
                "interpolation rule cannot use it; choose constant, low-rank or radial"
            )
        omega: Any = features[omega_key(name)]
        mean: Any = self.start
        deviation: Any = self.precision**-0.5
        if self.prior == "zero-mean":
            # Where Ω = 0, Γ has no effect; the centred prior keeps the posterior proper there.
            mean = (omega == 0) * np.float32(self.start)
            deviation = deviation / (abs(omega) + (omega == 0))
        return self._with_precision(
            name,
            PAIR.key(name, "gamma"),
            shape=omega.shape,
            mean=mean,
            deviation=deviation,
            start=self.start,
        )

    def on_pairs(self, name: str, tables: Tables) -> Array | float:
        return tables[PAIR.key(name, "gamma")]


class LowRank(Learned):
    """Γ = P Pᵀ with P = own · P̃ + shared · F Ã.

    P̃ and Ã are standard normal and F holds the items' descriptors, so an item with few ratings
    borrows its vector from items like it. `own` is that of an item of popularity l = 1, and grows
    by exp(own_slope · (l − 1)): few ratings would only fit their own noise.
    """

    kind = "low-rank"
    rank: int = Field(32, ge=1, le=1024)
    own: float = Field(0.03, ge=0)
    shared: float = Field(0.04, ge=0)
    own_slope: float = 0.0

    def lean(self) -> Self:
        return self.replace(rank=max(self.rank // 2, 1))

    def in_release(self, epsilon: float) -> Any:
        form = super().in_release(epsilon)
        if form["rank"] == "affordable":
            # Each further column spreads the users' norm thinner, which only a large ε affords.
            form["rank"] = min(self.rank, 3 if epsilon < 6 else 4 if epsilon < 25 else 6)
        return form

    def latents(self, name: str, features: Tables) -> Latents:
        n_items, n_descriptors = features.descriptors.shape
        own = self._with_precision(name, own_key(name), shape=(n_items, self.rank), jitter=0.3)
        if not (self.shared and n_descriptors):
            return own
        return own | {SHARED.key(name, "shared"): coefficients(n_descriptors, self.rank, 0.3)}

    def tables(self, name: str, values: Tables) -> Tables:
        own = self.own * jnp.exp(self.own_slope * (values.popularity - 1))
        vectors = own[..., None] * values[own_key(name)]
        if self.shared and values.descriptors.shape[-1]:
            vectors += self.shared * values.descriptors @ values[SHARED.key(name, "shared")]
        return Tables({vectors_key(name): vectors})

    def laplace_variance(self, weight: Array | float, information: Array) -> Array | float:
        prior = weight * self.own**2
        return self.rank * prior / (1 + prior * information)

    def between(self, name: str, a: Tables, b: Tables) -> Array | float:
        return a[vectors_key(name)] @ b[vectors_key(name)].mT


class Radial(LowRank):
    """Γ_ij = exp(−‖p_i − p_j‖² / 2): items are learned points, and tastes vary smoothly there.

    decay: "slow" is 1 / (1 + ‖p_i − p_j‖²) instead, so that far items still say a little.
    """

    kind = "radial"
    rank: int = Field(16, ge=1, le=1024)
    own: float = Field(0.15, ge=0)
    shared: float = Field(0.15, ge=0)
    decay: Literal["gaussian", "slow"] = "gaussian"

    def tables(self, name: str, values: Tables) -> Tables:
        points = super().tables(name, values)[vectors_key(name)]
        half_square = -0.5 * (points**2).sum(-1, keepdims=True)
        return Tables({vectors_key(name): jnp.concatenate([points, half_square], -1)})

    def between(self, name: str, a: Tables, b: Tables) -> Array | float:
        # (p, −‖p‖²/2, 1)·(q, 1, −‖q‖²/2) gives −‖p − q‖²/2 in one matrix product.
        p, q = a[vectors_key(name)], b[vectors_key(name)]
        left = jnp.concatenate([p, jnp.ones_like(p[..., :1])], -1)
        right = jnp.concatenate([q[..., :-1], jnp.ones_like(q[..., :1]), q[..., -1:]], -1)
        exponent = left @ right.mT
        return jnp.exp(exponent) if self.decay == "gaussian" else 1 / (1 - 2 * exponent)


class Layer(Releasable):
    """One term φ (Ω ∘ Γ) of the similarity.

    name: what tables, plots and configuration files call it.
    constraint: Ω, which is observed. A `Constraint`, or its kind.
    basis: Γ, which is latent. A `Basis`, or its kind.
    weight: φ or, with `learn_weight`, the median of its log-normal prior.
    optional: leave the layer out, and do not refuse the model, if the data for Ω are missing.
    """

    name: str = Field(pattern=r"^[\w-]+$")
    constraint: Constraint = Field(default_factory=Ones)
    basis: Basis = Field(default_factory=Constant)
    weight: float = 1.0
    learn_weight: bool = False
    optional: bool = False

    @property
    def weight_key(self) -> str:
        return SHARED.key(self.name, "log_weight")

    def latents(self, features: Tables) -> Latents:
        latents = self.basis.latents(self.name, features)
        if not self.learn_weight:
            return latents
        if self.weight <= 0:
            raise InputError(f"layer {self.name!r}: a learned weight must start above zero")
        return latents | {self.weight_key: log_scale(self.weight)}

    def phi(self, tables: Tables) -> Array | float:
        return jnp.exp(tables[self.weight_key]) if self.learn_weight else self.weight

    def between(self, a: Tables, b: Tables) -> Array | float:
        """φ (Ω∘Γ) for a block of items, or a scalar where it is the same for all of them."""
        return self.phi(a) * self.constraint.between(a, b) * self.basis.between(self.name, a, b)

    def on_pairs(self, tables: Tables) -> Array:
        """φ (Ω∘Γ) for each pair of items that the weighted-mean rule keeps."""
        omega = tables[omega_key(self.name)]
        return self.phi(tables) * omega * self.basis.on_pairs(self.name, tables)
