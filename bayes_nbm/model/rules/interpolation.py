"""The rule of gp-nbm: S is the covariance of one user's ratings.

likelihood   r_O ~ N(m_O, K),  K = S_OO + D_O,  for the rated items O
weights      w = K⁻¹ S_Oi
prediction   m_i + w · (r_O − m_O),  with variance S_ii − w · S_Oi + D_i
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from pydantic import Field

from bayes_nbm.errors import naming
from bayes_nbm.model.arrays import Array, Arrays, gather, per_item
from bayes_nbm.model.batches import Batch, Epoch, apart, cut_blocks
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.gaussian import log_det_and_solve
from bayes_nbm.model.likelihoods import Likelihood
from bayes_nbm.model.rules.base import Conditional, Query, Rule, batch_residuals

if TYPE_CHECKING:
    from bayes_nbm.model.model import Model

# Relative to S_ii. It keeps K positive definite in float32 when items are duplicates and users
# constant, which drives the noise toward zero.
JITTER = 1e-4


class Interpolation(Rule):
    """Training reads blocks of at most `block` ratings, so its cost is linear in the ratings.

    A user divided between blocks makes the likelihood a composite one. Prediction always
    conditions on the whole history.
    """

    kind = "interpolation"
    usual_steps = 16
    block: int = Field(128, ge=2, le=2048)
    whole_users: bool = False  # start a new block for each user: exact if all fit in one

    def check(self, model: Model) -> None:
        if type(model.likelihood).response is not Likelihood.response:
            raise ValueError(f"the {model.likelihood.kind} likelihood needs the weighted-mean rule")
        for layer in model.layers:
            if layer.weight < 0:
                raise ValueError(f"layer {layer.name!r}: a covariance has no negative weight")

    def features(self, model: Model, evidence: Evidence, known: Arrays) -> Arrays:
        features: Arrays = {}
        for layer in model.layers:
            with naming(f"layer {layer.name!r}"):
                features |= layer.constraint.features(evidence, known | features)
        return features

    def fewest_steps(self, counts: np.ndarray, features: Arrays) -> int:
        # A step touches every item's latents, so it should read several ratings for each.
        most = min(max(32_768, 4 * len(features["item/count"])), 262_144)
        return -(-int(counts.sum()) // most)

    def epoch(
        self, counts: np.ndarray, random: np.random.Generator, *, steps: int, shards: int
    ) -> Epoch:
        # Where histories are short, wide blocks would hold little but zeros.
        typical = (counts.astype(float) ** 2).sum() / counts.sum()
        enough = counts.max() if self.whole_users else 4 * typical
        width = min(self.block, 2 ** max(4, int(np.ceil(np.log2(enough)))))
        return cut_blocks(
            counts, random, steps=steps, shards=shards, width=width, whole_users=self.whole_users
        )

    def log_likelihood(
        self, model: Model, tables: Arrays, batch: Batch, *, authors_gradient: bool = False
    ) -> Array:
        return block_log_likelihood(model, gather(tables, batch.items), batch)

    def similarities(self, model: Model, tables: Arrays, rows: Array, columns: Array) -> Array:
        a = gather(tables, rows) | {"time": jnp.full(len(rows), -1e12)}
        b = gather(tables, columns) | {"time": jnp.full(len(columns), 1e12)}
        return _layers(model, a, b)

    def condition(self, model: Model, tables: Arrays, query: Query, rated: bool) -> Conditional:
        history = gather(tables, query.items) | {"time": apart(query.times)}
        k = covariance(model, history, _both(query.valid), query.valid)
        # LAPACK reads columns; the transpose is the same matrix, and spares a slow copy.
        factor = jnp.linalg.cholesky(k.T, symmetrize_input=False)
        targets = gather(tables, query.targets) | {"time": apart(query.target_times, -1)}
        residuals, baseline = query.centred(model, history, targets, rated)
        own = query.valid & (query.items == query.targets[:, None])
        # Leaving rating j out needs no new factorisation, only column j of K⁻¹.
        columns = own * 1.0 if rated else query.valid * similarity(model, targets, history)
        columns = jnp.broadcast_to(columns, own.shape)  # constant layers give a scalar S
        residuals = jnp.where(own, 0, residuals) if rated else residuals
        whitened = solve_triangular(factor, jnp.vstack([columns, residuals]).T, lower=True)
        left, right = jnp.split(whitened, [len(columns)], axis=1)
        explained, shift, distance = (left**2).sum(0), (left * right).sum(0), (right**2).sum(0)
        weights, duals = jnp.split(
            solve_triangular(factor, whitened, lower=True, trans="T").T, [len(columns)]
        )
        count, noise = query.valid.sum(), targets["item/noise"]
        prior_variance = _diagonal(model, targets)
        if rated:
            distance, count = distance - shift**2 / explained, count - 1
            duals -= weights * (shift / explained)[:, None]
            weights, shift = jnp.where(own, 0, -weights / explained[:, None]), -shift / explained
            variance = 1 / explained - noise - JITTER * prior_variance
            targets["time"] = (own * history["time"]).sum(-1)
        else:
            variance = prior_variance - explained
        spread = model.likelihood.variance_factor(distance, count)
        return Conditional(
            mean=baseline + shift,
            mean_variance=spread * jnp.maximum(variance, 0),
            noise=spread * noise,
            baseline=baseline,
            weights=weights,
            residuals=residuals,
            layer_parts=(_layers(model, targets, history) * duals).sum(-1),
        )


def similarity(model: Model, a: Arrays, b: Arrays) -> Array:
    """S = Σ_t φ_t (Ω_t ∘ Γ_t) between two sets of gathered items."""
    return sum(layer.between(a, b) for layer in model.layers)


def block_log_likelihood(model: Model, rows: Arrays, batch: Batch) -> Array:
    """The log-likelihood of each block [...], from the tables gathered for its ratings."""
    same_user = (batch.seats[..., :, None] == batch.seats[..., None, :]) & _both(batch.valid)
    k = covariance(model, rows | {"time": batch.times}, same_user, batch.valid)
    residuals = batch_residuals(model, rows, batch)
    log_det, solved = log_det_and_solve(k, residuals)

    def by_user(entries: Array) -> Array:
        total = jnp.vectorize(
            lambda x, seats: jnp.zeros(batch.n_seats, x.dtype).at[seats].add(x),
            signature="(n),(n)->(s)",
        )
        return total(entries, batch.seats)

    users = model.likelihood.log_density(by_user(residuals * solved), by_user(batch.valid * 1.0))
    return users.sum(-1) - 0.5 * log_det


def _both(mask: Array) -> Array:
    return mask[..., :, None] & mask[..., None, :]


def covariance(model: Model, rows: Arrays, linked: Array, valid: Array) -> Array:
    """K, with ones on the diagonal of the padding."""
    shared = jnp.where(linked, similarity(model, rows, rows), 0)
    return shared + noise_matrix(shared, rows, valid)


def noise_matrix(shared: Array, rows: Arrays, valid: Array) -> Array:
    """D, with the jitter for S = `shared`."""
    noise = jnp.where(valid, rows["item/noise"], 1)[..., None, :]
    return jnp.where(jnp.eye(valid.shape[-1], dtype=bool), JITTER * shared + noise, 0)


def _layers(model: Model, a: Arrays, b: Arrays) -> Array:
    shape = len(a["time"]), len(b["time"])
    return jnp.stack([jnp.broadcast_to(layer.between(a, b), shape) for layer in model.layers])


def _diagonal(model: Model, rows: Arrays) -> Array:
    alone = {
        name: array[:, None] if per_item(name) or name == "time" else array
        for name, array in rows.items()
    }
    return jnp.broadcast_to(similarity(model, alone, alone), (len(rows["time"]), 1, 1))[:, 0, 0]
