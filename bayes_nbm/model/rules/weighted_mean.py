"""The paper's rule: r̂_ui = Σ_j s_ij r_uj / (κ + Σ_j |s_ij|), over the user's other items j."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field, PositiveInt

from bayes_nbm.errors import naming
from bayes_nbm.model.batches import Batch, Epoch, deal_users
from bayes_nbm.model.constraints import Kernel, Ones
from bayes_nbm.model.evidence import Evidence, Source
from bayes_nbm.model.layers import Constant, Full, Layer, omega_key
from bayes_nbm.model.rules import pairs
from bayes_nbm.model.rules.base import Parts, Rule, Size
from bayes_nbm.model.rules.explicit import ExplicitRule, item_spreads
from bayes_nbm.model.tables import Array, Tables

MOST_ITEMS_IN_FULL = 6_000  # about 2 GB in training, for three layers
MOST_ITEMS_INDEXED = 46_000  # more pairs than this many items have overflow 32 bits
DEFAULT_CANDIDATES = 200
# From this many ratings, a sliver of them is enough to validate on.
MANY_RATINGS = 500_000
CELLS_PER_STEP = 1 << 26


class WeightedMean(ExplicitRule):
    """The mean of a user's other ratings, weighted by their similarity.

    kappa: κ. At the paper's zero, the likelihood ignores the scale of S, and no MAP exists.
    neighbours: how many of the most similar ratings a prediction uses. Training uses all.
    candidates: how many of its strongest pairs each item keeps; "auto" is all on a small catalogue.
        Other pairs keep the starting value of the layers whose Ω is all ones.
    max_cells: the most work that is begun, counted as items × (layers × items + users).
    """

    kind = "weighted-mean"
    indices = pairs.INDICES
    usual_steps = 4
    large_products = True
    private_passes = 6
    kappa: float = Field(1.5, ge=0)
    neighbours: PositiveInt | Literal["all"] = 30
    candidates: PositiveInt | Literal["all", "auto"] = "auto"
    max_cells: float = Field(2e11, gt=0)
    hold_denominator: bool = Field(False, exclude=True, repr=False)  # see `with_gradient`

    def estimate(self, weighted_sum: Array, total_weight: Array) -> Array:
        denominator = self.kappa + total_weight
        if self.hold_denominator:
            denominator = jax.lax.stop_gradient(denominator)
        return weighted_sum / jnp.where(denominator > 0, denominator, 1)

    def estimates(self, model: Parts, tables: Tables, batch: Batch, residuals: Array) -> Array:
        return self.estimate(*neighbour_sums(tables, batch, residuals))

    def gains(self, similarity: Array, usable: Array) -> Array:
        if self.neighbours != "all" and self.neighbours < usable.shape[-1]:
            ranked = jnp.where(usable, similarity, -jnp.inf)
            # All that tie for the last place count, so the order of a history does not matter.
            usable &= ranked >= jax.lax.top_k(ranked, self.neighbours)[0].min(-1, keepdims=True)
        return self.estimate(usable, (usable * jnp.abs(similarity)).sum(-1, keepdims=True))

    def similarity(self, model: Parts, tables: Tables, rows: Array, columns: Array) -> Array:
        other = tables.get(Tables.background, 0)
        return pairs.look_up(tables.similarity, tables, rows, columns, other)

    def factors(self, layer: Layer, tables: Tables, rows: Array, columns: Array) -> Array:
        both = jnp.broadcast_arrays(
            tables[omega_key(layer.name)], layer.basis.on_pairs(layer.name, tables)
        )
        gamma = _usual_gamma(layer) * (Tables.background in tables)
        others = zip(both, (gamma != 0, gamma), strict=True)
        return jnp.stack([pairs.look_up(x, tables, rows, columns, other) for x, other in others])

    def cost(self, model: Parts, size: Size) -> tuple[float, str | None]:
        n_items, n_layers = size.items + 1, len(model.layers)
        count = self._kept(n_items)
        n_pairs = n_items * (n_items // 2 if count == "all" else min(count, n_items))
        memory = 4 * n_pairs * (8 + 7 * n_layers)
        # Choosing candidates looks at every pair, and an epoch at every user and item.
        cells = n_items * (n_layers * n_items + size.users)
        if count == "all" and n_items > MOST_ITEMS_INDEXED:
            return memory, f"has too many pairs to index ({memory / 1e9:,.1f} GB)"
        work = (
            f"would compute {cells:.1e} cells, where the rule's max_cells is {self.max_cells:.1e}"
        )
        return memory, work if cells > self.max_cells else None

    def alternatives(self) -> list[tuple[str, Rule]]:
        ways: list[tuple[str, Rule]] = [
            (f"set the rule's candidates to {count}", self.replace(candidates=count))
            for count in (DEFAULT_CANDIDATES, 50)
        ]
        return [*ways, ("raise max_cells and wait", self.replace(max_cells=1e30))]

    def _kept(self, n_items: int) -> int | Literal["all"]:
        if self.candidates != "auto":
            return self.candidates
        return "all" if n_items <= MOST_ITEMS_IN_FULL else DEFAULT_CANDIDATES

    def features(self, model: Parts, evidence: Evidence, known: Tables) -> Tables:
        n_items, count = evidence.n_items, self._kept(evidence.n_items)
        constraints, vectors = [], Tables()
        for layer in model.layers:
            with naming(f"layer {layer.name!r}"):
                constraints.append(layer.constraint.shared_rows(evidence))
                for factor in layer.constraint.factors:  # An update keeps the items' vectors.
                    if isinstance(factor, Kernel) and factor.reads is Source.ITEM_DATA:
                        vectors |= factor.features(evidence, known | vectors)
        evidence.rows_in_use.clear()
        if count == "all":
            index, omegas = pairs.all_pairs(constraints, n_items)
            if not all(isinstance(layer.basis, Constant | Full) for layer in model.layers):
                index = pairs.ends(n_items)
        else:
            weights = [layer.weight for layer in model.layers]
            index, omegas = pairs.strongest_pairs(
                constraints, weights, evidence.popularity, min(count, n_items - 1)
            )
            # Few of a user's items are candidates. Without the others, their level would be lost.
            index |= Tables.of(background=sum(t.weight * _usual_gamma(t) for t in model.layers))
        omegas[np.abs(omegas) < 1e-6] = 0  # rounding errors, which a zero-mean prior would invert
        names = [omega_key(layer.name) for layer in model.layers]
        return vectors | index | item_spreads(evidence) | dict(zip(names, omegas, strict=True))

    def tables(self, model: Parts, tables: Tables) -> Tables:
        return Tables.of(similarity=sum(layer.on_pairs(tables) for layer in model.layers))

    def fewest_steps(self, counts: np.ndarray, features: Tables) -> int:
        cells = len(counts) * len(features.count)
        if Tables.candidates in features:
            cells += int(counts.sum()) * features.candidates.shape[1]
        return -(-cells // CELLS_PER_STEP)

    def epoch(
        self, counts: np.ndarray, random: np.random.Generator, *, steps: int, shards: int
    ) -> Epoch:
        return deal_users(counts, random, steps=steps, shards=shards)

    def training_steps(self, size: Size) -> int:
        return self.usual_steps

    def training(self, model: Parts, size: Size, asked: Mapping[str, Any]) -> dict[str, Any]:
        many = size.ratings >= MANY_RATINGS
        adam = {
            "optimiser": "adam",
            "learning_rate": 0.02,
            "epochs": 1 if asked["fast"] else 30,
            "validation": min(0.1, (4_000 if many else 10_000) / size.ratings),
            "patience": 1 if many else 2,
        }
        sgd = adam | {"optimiser": "sgd", "learning_rate": 0.3, "gradient": "authors"}
        sgd["batch_size"] = "largest" if many else None  # one step on few ratings overshoots
        full = any(isinstance(layer.basis, Full) for layer in model.layers)
        return sgd if (asked["optimiser"] or ("sgd" if full else "adam")) == "sgd" else adam

    def curvatures(self, model: Parts, features: Tables, counts: np.ndarray) -> Array | float:
        """Σ_u (∂r̂_ui / ∂Γ_ij)² over the users who share each pair, as popularity predicts."""
        c, sizes = np.asarray(features.count), counts[counts > 1].astype(float)
        ends = features if Tables.left in features else pairs.ends(len(c))
        both = c[ends.left] * c[ends.right]
        similarity, gain = np.zeros_like(both), np.zeros_like(both)
        for layer in model.layers:
            slope = np.float32(layer.weight) * features[omega_key(layer.name)]
            similarity += slope * getattr(layer.basis, "start", 1)
            gain += slope**2 * isinstance(layer.basis, Full)
        all_pairs, other = (
            max(float(c.sum()) ** 2 - float(c @ c), 1) / 2,
            abs(features.get(Tables.background, 0)),
        )
        usual = other + both @ (np.abs(similarity) - other) / all_pairs
        shared = np.sum((sizes / np.maximum(self.kappa + usual * (sizes - 1), 1e-6)) ** 2)
        return gain * both * np.float32(shared / all_pairs / 2)

    def with_gradient(self, gradient: str | None) -> Self:
        """The authors differentiate as if the denominator were constant."""
        return self.replace(hold_denominator=gradient == "authors")

    def tuning(self, model: Parts) -> dict[str, tuple[Any, Any]]:
        weights = {f"layers.{t.name}.weight": (t.weight / 3, t.weight * 3) for t in model.layers}
        kappa = self.kappa / 10, self.kappa * 10
        return {"rule.neighbours": (10, 100), "rule.kappa": kappa} | weights


def _usual_gamma(layer: Layer) -> float:
    """The Γ that a pair has without a value of its own, if that pair's Ω is known to be one."""
    if not isinstance(layer.constraint, Ones) or layer.learn_weight:
        return 0.0
    return (
        layer.basis.start
        if isinstance(layer.basis, Full)
        else isinstance(layer.basis, Constant) * 1.0
    )


def neighbour_sums(tables: Tables, batch: Batch, residuals: Array) -> tuple[Array, Array]:
    """Σ_j s_ij r_uj and Σ_j |s_ij| for each rating: R S and I |S|, with S zero on its diagonal."""
    n_items, sparse = len(tables.count), Tables.candidates in tables
    weights = (
        tables.similarity[tables.slots] if sparse else pairs.square(tables.similarity, n_items)
    )

    def sums(users: Array, items: Array, entries: Array, weights: Array, other: Any) -> Array:
        by_user = jnp.zeros((batch.n_segments, n_items)).at[users, items].add(entries)
        if not sparse:
            return (by_user @ weights)[users, items]
        near = by_user[users[:, None], tables.candidates[items]] * (weights[items] - other)
        rest = jax.ops.segment_sum(entries, users, batch.n_segments)[users] - entries
        return near.sum(-1) + other * rest

    over_blocks, other = jax.vmap(sums, (0, 0, 0, None, None)), tables.get(Tables.background, 0.0)
    rated = batch.valid.astype(weights.dtype)
    return (
        over_blocks(batch.segments, batch.items, residuals, weights, other),
        over_blocks(batch.segments, batch.items, rated, abs(weights), abs(other)),
    )
