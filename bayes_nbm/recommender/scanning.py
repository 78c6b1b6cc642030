"""The interpolation rule's expected rating of every item, as m + t S with t = K⁻¹ (r − m).

Without variances this is one matrix product, and users share each tile of S.
"""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.model import Model
from bayes_nbm.model.arrays import Array, Arrays, compiled
from bayes_nbm.recommender import padding, prediction, tiling
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior


def dual_weights(posterior: Posterior, histories: Histories) -> np.ndarray:
    """t for every rating of every history: [draws, ratings]."""
    observed, tables = histories.observed, posterior.tables
    duals = np.zeros((posterior.n_draws, len(observed.items)), np.float32)

    def run(runs: tiling.Runs) -> None:
        layout = runs.laid_out(histories, np.zeros(0), np.zeros(0))
        given = layout.ratings >= 0
        for draw, table in enumerate(tables):
            solved = layout.conditioned(posterior.model, table, duals=True)[0]
            duals[draw, layout.ratings[given]] = solved[given]

    prediction.in_parallel(run, list(tiling.runs_for_histories(observed.counts)))
    return duals


def expected_ratings(
    posterior: Posterior, histories: Histories, duals: np.ndarray, users: np.ndarray, size: int
) -> np.ndarray:
    """[users, table rows] for consecutive `users`, who are padded to `size`."""
    observed, n_rows = histories.observed, len(posterior.item_ids) + 1
    seats = np.repeat(np.arange(len(users)), observed.counts[users])
    rows = observed.first[users[0]] + np.arange(len(seats))
    rated, place = np.unique(observed.items[rows], return_inverse=True)
    tiles = np.zeros((-(-n_rows // tiling.WIDTH), tiling.WIDTH), np.int32)
    tiles.flat[: len(rated)] = rated
    padded = padding.in_batches(users, size)[0]
    profiles = observed.pooled[padded], histories.ratings.user_counts[padded]
    total = np.zeros((len(users), n_rows), np.float32)
    for tables, dual in zip(posterior.tables, duals, strict=True):
        weights = np.zeros((len(tiles), size, tiling.WIDTH), np.float32)
        weights[place // tiling.WIDTH, seats, place % tiling.WIDTH] = dual[rows]
        used = -(-len(rated) // tiling.WIDTH)
        total += np.asarray(_scan(posterior.model, tables, *profiles, tiles, weights, used))[
            : len(users)
        ]
    return posterior.centre + np.float64(posterior.unit / posterior.n_draws) * total


def _scanned(
    model: Model,
    tables: Arrays,
    pooled: Array,
    counts: Array,
    tiles: Array,
    weights: Array,
    used: int,
) -> Array:
    everything = jnp.arange(len(tables["item/count"]))

    def add(tile: Array, total: Array) -> Array:
        layers = model.rule.similarities(model, tables, tiles[tile], everything)
        return total + weights[tile] @ sum(layers)

    baseline = model.mean.baseline(tables, pooled[:, None], counts[:, None])
    return jax.lax.fori_loop(
        0, used, add, jnp.broadcast_to(baseline, (len(counts), len(everything)))
    )


_scan = compiled(_scanned, static_argnums=0)
