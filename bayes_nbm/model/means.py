"""The baseline from which a user's ratings deviate."""

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.model.batches import Batch
from bayes_nbm.model.constraints import Audience
from bayes_nbm.model.constraints.behaviour import PROFILE_POWER
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.latents import Latent, Latents, coefficients, vector
from bayes_nbm.model.layers import own_key, vectors_key
from bayes_nbm.model.settings import Part, Releasable
from bayes_nbm.model.tables import ITEM, SHARED, Array, Tables

# The latents b̃, β̃, W̃, Ũ, Ỹ and Ṽ of `LearnedMean`, and its W.
OWN, REGRESSION = own_key("mean"), SHARED.key("mean", "shared")
IMPLICIT_OWN, IMPLICIT_REGRESSION = own_key("implicit"), SHARED.key("implicit", "shared")
IMPLICIT_TASTE, IMPLICIT = SHARED.key("implicit", "taste"), ITEM.key("implicit")
IMPLICIT_NEAR = SHARED.key("implicit", "near")
# W_i times the mean profile, and times the item's own loadings.
USUAL, ITSELF = ITEM.key("implicit", "usual"), ITEM.key("implicit", "itself")
USUAL_SHRINKAGE = 10  # up to here, `LearnedMean.own` stands as it is


class Mean(Part, Releasable):
    """adaptive: shrink offsets further where items differ little, as one rating would mislead."""

    adaptive: bool = False

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        measured = self.adaptive and evidence.raw is not None
        return Tables.of(shrinkage=evidence.shrinkage()) if measured else Tables()

    def latents(self, features: Tables, of_layers: Latents) -> Latents:
        return {}

    def tables(self, values: Tables) -> Tables:
        """At least the `offset` and the `offset_variance` that is left in it."""
        raise NotImplementedError

    def loadings(self, tables: Tables) -> Array:
        """What each item adds to the profile of a user who rated it: [..., items, k]."""
        return tables.count[..., None][..., :0]

    def baseline(self, rows: Tables, pooled: Array, count: Array, own: Array | int = 0) -> Array:
        """m for gathered items, from the summed loadings and the count of a user's. Where `own` is
        one, these include the item itself, which is then left out."""
        return rows.offset

    def residuals(self, rows: Tables, batch: Batch) -> Array:
        """Each rating less its baseline, and zero for padding. `rows` are gathered for it."""
        baseline = self.baseline(rows, batch.pooled, batch.totals, own=1)
        return jnp.where(batch.valid, batch.values - baseline, 0)


class ItemMean(Mean):
    """r̄_i, the item's mean in the training data, as in the paper.

    shrinkage: so many ratings at the overall mean are added to each item's.
    """

    kind = "item-mean"
    shrinkage: float = Field(0.0, ge=0)

    def tables(self, values: Tables) -> Tables:
        more = jnp.maximum(self.shrinkage, values.get(Tables.shrinkage, 0.0))
        offset = values.mean * jnp.where(more > 0, values.count / (values.count + more), 1)
        variance = values.noise / (values.count + jnp.maximum(more, 2))
        return Tables.of(offset=offset, offset_variance=variance)


class LearnedMean(Mean):
    """m_ui = own · b̃_i + shared · F_i β̃ + z_u · W_i,  with
    W_i = implicit_own · W̃_i + implicit_shared · F_i Ũ + implicit_taste · P_i Ỹ
        + implicit_near · Q_i Ṽ.

    P and Q are the bases of the layers named `taste` and `near`: what users rate foretells tastes.
    z_u is the user's implicit profile (see `Audience`). It leaves out item i itself, so that a
    rating looks the same in training as when it is predicted. Tildes are standard normal.
    """

    kind = "learned"
    own: float = Field(0.35, gt=0)
    shared: float = Field(0.3, ge=0)
    implicit: Audience | None = None
    implicit_own: float = Field(0.1, ge=0)
    implicit_shared: float = Field(0.1, ge=0)
    taste: str | None = None
    implicit_taste: float = Field(0.5, ge=0)
    near: str | None = None
    implicit_near: float = Field(0.1, ge=0)

    @property
    def _tastes(self) -> list[tuple[str, str, float]]:
        """Each layer that W reads, the key of its coefficients, and their scale."""
        both = (
            (self.taste, IMPLICIT_TASTE, self.implicit_taste),
            (self.near, IMPLICIT_NEAR, self.implicit_near),
        )
        return [(layer, key, scale) for layer, key, scale in both if layer is not None]

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        implicit = Tables()
        if self.implicit is not None and self.implicit.loadings_key not in known:
            implicit = self.implicit.features(evidence, Tables())
        return super().features(evidence, known) | implicit

    def latents(self, features: Tables, of_layers: Latents) -> Latents:
        n_items, n_descriptors = features.descriptors.shape
        shrunk = features.mean * features.count / (features.count + 10)
        latents = {OWN: vector(n_items, shrunk / np.float32(self.own))}
        if self.shared:
            # The extra coefficient is an intercept: busy users pull the plain average their way.
            latents[REGRESSION] = vector(n_descriptors + 1)
        if self.implicit is not None:
            if self.implicit_own:
                latents[IMPLICIT_OWN] = Latent((n_items, self.implicit.rank))
            latents[IMPLICIT_REGRESSION] = coefficients(n_descriptors + 1, self.implicit.rank)
            for layer, key, _ in self._tastes:
                latents[key] = coefficients(of_layers[own_key(layer)].shape[1], self.implicit.rank)
        return latents

    def tables(self, values: Tables) -> Tables:
        def regression(betas: Array, slope: Array | float = 1.0) -> Array:
            return slope * (values.descriptors @ betas[1:]) + 0.5 * betas[0]

        narrowing = jnp.maximum(values.get(Tables.shrinkage, 0.0) / USUAL_SHRINKAGE, 1) ** -0.5
        offset = narrowing * self.own * values[OWN]
        if self.shared:
            # The intercept stays free, or a rare item would stand at a level that no other has.
            offset += self.shared * regression(values[REGRESSION], narrowing)
        precision = (narrowing * self.own) ** -2 + values.count / values.noise
        tables = Tables.of(offset=offset, offset_variance=1 / precision)
        if self.implicit is not None:
            weights = self.implicit_own * values.get(IMPLICIT_OWN, 0.0)
            weights += self.implicit_shared * regression(values[IMPLICIT_REGRESSION])
            for layer, key, scale in self._tastes:
                weights += scale * values[vectors_key(layer)][..., : len(values[key])] @ values[key]
            tables[IMPLICIT] = weights
            tables[USUAL] = weights @ values[self.implicit.mean_profile_key]
            tables[ITSELF] = (weights * self.loadings(values)).sum(-1)
        return tables

    def offsets_given(
        self, regressors: np.ndarray, readings: np.ndarray, variances: np.ndarray
    ) -> np.ndarray:
        """The posterior mean of own · b̃ + shared · F β̃, after a noisy reading for each item."""
        weights = 1 / (variances + self.own**2)
        normal = (regressors.T * weights) @ regressors + np.eye(
            regressors.shape[1]
        ) / self.shared**2
        line = regressors @ np.linalg.solve(normal, regressors.T @ (weights * readings))
        return line + self.own**2 * weights * (readings - line)

    def loadings(self, tables: Tables) -> Array:
        if self.implicit is None:
            return super().loadings(tables)
        return tables[self.implicit.loadings_key]

    def baseline(self, rows: Tables, pooled: Array, count: Array, own: Array | int = 0) -> Array:
        if self.implicit is None:
            return rows.offset
        # z_u · W_i, multiplied out: only one product then needs a vector for each rating.
        summed, others = (pooled * rows[IMPLICIT]).sum(-1) - own * rows[ITSELF], count - own
        mean = summed / jnp.maximum(others, 1) ** PROFILE_POWER
        return rows.offset + (others > 0) * (mean - rows[USUAL])
