"""The paper's rule: r̂_ui = Σ_j s_ij r_uj / (κ + Σ_j |s_ij|), over the user's other items j."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field, PositiveInt

from bayes_nbm.errors import naming
from bayes_nbm.memory import require_memory
from bayes_nbm.model import pairs
from bayes_nbm.model.arrays import Array, Arrays, gather
from bayes_nbm.model.bases import LowRank
from bayes_nbm.model.batches import Batch, Epoch, deal_users
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.rules.base import Conditional, Query, Rule, batch_residuals

if TYPE_CHECKING:
    from bayes_nbm.model.model import Model

MOST_ITEMS_IN_FULL = 6_000  # about 2 GB in training, for three layers
MOST_ITEMS_INDEXED = 46_000  # more pairs than this many items have overflow 32 bits
DEFAULT_CANDIDATES = 200
CELLS_PER_STEP = 1 << 26
# A user's own spread of ratings counts as much as the model's once they have this many.
PRIOR_RATINGS = 10


class WeightedMean(Rule):
    """Training uses all rated neighbours, and prediction the `neighbours` most similar of them.

    Each rating is conditioned on the user's others, so their product is a pseudo-likelihood.
    """

    kind = "weighted-mean"
    indices = pairs.INDICES
    usual_steps = 4
    # κ is zero in the paper. The likelihood then ignores the scale of S, and no MAP exists.
    kappa: float = Field(1.5, ge=0)
    neighbours: PositiveInt | Literal["all"] = 30
    # How many of its strongest pairs each item keeps; "auto" is all on a small catalogue.
    candidates: PositiveInt | Literal["all", "auto"] = "auto"

    def estimate(self, weighted_sum: Array, total_weight: Array) -> Array:
        denominator = self.kappa + total_weight
        return weighted_sum / jnp.where(denominator > 0, denominator, 1)

    def features(self, model: Model, evidence: Evidence, known: Arrays) -> Arrays:
        n_items, count = evidence.n_items, self.candidates
        if count == "auto":
            count = "all" if n_items <= MOST_ITEMS_IN_FULL else DEFAULT_CANDIDATES
        n_pairs = n_items * (n_items // 2 if count == "all" else min(count, n_items))
        require_memory(
            4 * n_pairs * (8 + 7 * len(model.layers)),
            f"a similarity on {n_pairs:,} pairs of {len(evidence.ids):,} items",
            "set the rule's candidates to a number such as 200, or use gp-nbm",
            possible=count != "all" or n_items <= MOST_ITEMS_INDEXED,
        )
        constraints = []
        for layer in model.layers:
            with naming(f"layer {layer.name!r}"):
                constraints.append(layer.constraint.shared_rows(evidence))
        evidence.rows_in_use.clear()
        if count == "all":
            index, omegas = pairs.all_pairs(constraints, n_items)
            if any(isinstance(layer.basis, LowRank) for layer in model.layers):
                index = pairs.ends(n_items)
        else:
            weights = [layer.weight for layer in model.layers]
            index, omegas = pairs.strongest_pairs(
                constraints, weights, evidence.popularity, min(count, n_items - 1)
            )
        omegas[np.abs(omegas) < 1e-6] = 0  # rounding errors, which a zero-mean prior would invert
        names = [f"pair/{layer.name}.omega" for layer in model.layers]
        return index | dict(zip(names, omegas, strict=True))

    def tables(self, model: Model, tables: Arrays) -> Arrays:
        return {"pair/similarity": sum(layer.on_pairs(tables) for layer in model.layers)}

    def fewest_steps(self, counts: np.ndarray, features: Arrays) -> int:
        cells = len(counts) * len(features["item/count"])
        if "item/candidates" in features:
            cells += int(counts.sum()) * features["item/candidates"].shape[1]
        return -(-cells // CELLS_PER_STEP)

    def epoch(
        self, counts: np.ndarray, random: np.random.Generator, *, steps: int, shards: int
    ) -> Epoch:
        return deal_users(counts, random, steps=steps, shards=shards)

    def log_likelihood(
        self, model: Model, tables: Arrays, batch: Batch, *, authors_gradient: bool = False
    ) -> Array:
        rows = gather(tables, batch.items)
        residuals = batch_residuals(model, rows, batch)
        weighted_sum, total_weight = neighbour_sums(tables, batch, residuals)
        if authors_gradient:
            total_weight = jax.lax.stop_gradient(total_weight)
        return self.rating_log_likelihoods(
            model, rows, batch, residuals, weighted_sum, total_weight
        ).sum(-1)

    def rating_log_likelihoods(
        self,
        model: Model,
        rows: Arrays,
        batch: Batch,
        residuals: Array,
        weighted_sum: Array,
        total_weight: Array,
    ) -> Array:
        """log N(r_ui | r̂_ui, 1/α_R) for each rating, from the two sums over its neighbours."""
        expected = model.likelihood.response(self.estimate(weighted_sum, total_weight), rows)
        noise = rows["item/noise"]
        log_density = model.likelihood.log_density((residuals - expected) ** 2 / noise, 1)
        return jnp.where(batch.valid, log_density - 0.5 * jnp.log(noise), 0)

    def similarities(self, model: Model, tables: Arrays, rows: Array, columns: Array) -> Array:
        layers = [layer.on_pairs(tables) for layer in model.layers]
        return jnp.stack([pairs.look_up(layer, tables, rows, columns) for layer in layers])

    def condition(self, model: Model, tables: Arrays, query: Query, rated: bool) -> Conditional:
        targets = gather(tables, query.targets)
        residuals, baseline = query.centred(model, gather(tables, query.items), targets, rated)
        usable = query.valid & (query.items != query.targets[:, None])
        similarity = pairs.look_up(tables["pair/similarity"], tables, query.targets, query.items)
        chosen = usable
        if self.neighbours != "all" and self.neighbours < len(query.items):
            ranked = jnp.where(usable, similarity, -jnp.inf)
            # All that tie for the last place count, so the order of a history does not matter.
            chosen &= ranked >= jax.lax.top_k(ranked, self.neighbours)[0].min(-1, keepdims=True)
        share = self.estimate(chosen, (chosen * jnp.abs(similarity)).sum(-1, keepdims=True))
        weights = share * similarity
        layers = self.similarities(model, tables, query.targets, query.items)
        noise = targets["item/noise"] * _relative_spread(residuals, usable, targets["item/noise"])
        return Conditional(
            mean=baseline + model.likelihood.response((weights * residuals).sum(-1), tables),
            # A weighted mean of noisy ratings has this sampling variance.
            mean_variance=noise * (weights**2).sum(-1),
            noise=noise,
            baseline=baseline,
            weights=weights,
            residuals=residuals,
            layer_parts=(layers * share * residuals).sum(-1),
        )


def neighbour_sums(tables: Arrays, batch: Batch, residuals: Array) -> tuple[Array, Array]:
    """Σ_j s_ij r_uj and Σ_j |s_ij| for each rating: R S and I |S|, with S zero on its diagonal."""
    n_items, similarity = len(tables["item/count"]), tables["pair/similarity"]

    def sums(seats: Array, items: Array, entries: Array, weights: Array) -> Array:
        by_user = jnp.zeros((batch.n_seats, n_items)).at[seats, items].add(entries)
        if "item/candidates" not in tables:
            return (by_user @ weights)[seats, items]
        return (by_user[seats[:, None], tables["item/candidates"][items]] * weights[items]).sum(-1)

    if "item/candidates" in tables:
        weights = similarity[tables["item/slots"]]
    else:
        weights = pairs.square(similarity, n_items)
    over_blocks = jax.vmap(sums, (0, 0, 0, None))
    return (
        over_blocks(batch.seats, batch.items, residuals, weights),
        over_blocks(batch.seats, batch.items, batch.valid.astype(weights.dtype), jnp.abs(weights)),
    )


def _relative_spread(residuals: Array, usable: Array, noise: Array) -> Array:
    """How much more than most this user's ratings scatter around their own level."""
    count = usable.sum(-1)
    level = (usable * residuals).sum(-1, keepdims=True) / (count[:, None] + 1)
    squares = (usable * (residuals - level) ** 2).sum(-1)
    return (PRIOR_RATINGS + squares / noise) / (PRIOR_RATINGS + count)
