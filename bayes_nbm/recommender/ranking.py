"""Choosing each user's top items."""

from collections.abc import Iterator
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.model import Interpolation, Model
from bayes_nbm.model.arrays import Array, Arrays, compiled, gather
from bayes_nbm.recommender import padding, prediction, tiling
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior

Order = Literal["expected", "lower", "thompson"]

CELLS_PER_BATCH = 1 << 23  # users × items scored at once
TILE = 512
LOWER_DEVIATIONS = 1.645  # the expected rating exceeds this bound with probability 95%


def usual_support(counts: np.ndarray) -> float:
    """The ratings that an item needs to be ranked on merit: 25, or less if that leaves few."""
    return float(min(25, np.quantile(counts[counts > 0], 0.9) if counts.any() else 0))


def top_items(
    posterior: Posterior,
    histories: Histories,
    candidates: np.ndarray,
    *,
    n: int,
    by: Order,
    min_ratings: float,
    random: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Users, ranks, table rows and scores, for a batch of users at a time.

    Items with fewer than `min_ratings` come after all others. Ties go to the earlier item.
    """
    n_users, n_items = len(histories.user_ids), len(posterior.item_ids)
    obscure = posterior.features["item/count"][candidates] < min_ratings
    place = np.full(n_items, -1)
    place[candidates] = np.arange(len(candidates))
    ratings = histories.ratings
    tiled = by == "expected" and isinstance(posterior.model.rule, Interpolation)
    tiled &= len(ratings) > 4 * n_items
    size = max(1, CELLS_PER_BATCH // (n_items if tiled else 8 * n_items * posterior.n_draws))
    duals = _dual_weights(posterior, histories) if tiled else None
    for start in range(0, n_users, size):
        users = np.arange(start, min(start + size, n_users))
        rows = slice(*np.searchsorted(ratings.users, [start, start + size]))
        unseen = np.ones((len(users), len(candidates) + 1), bool)
        unseen[ratings.users[rows] - start, place[ratings.items[rows]]] = False
        unseen = unseen[:, :-1]
        if duals is None:
            scores = np.zeros(unseen.shape)
            user, column = np.nonzero(unseen)
            scores[unseen] = _scores(
                posterior, histories, users[user], candidates[column], by, random
            )
        else:
            scores = _expected_by_tiles(posterior, histories, duals, users, min(size, n_users))
            scores = scores[:, candidates]
        span = 1 + np.ptp(scores) if scores.size else 0
        user, rank, column = _best(np.where(unseen, scores - span * obscure, -np.inf), n)
        yield users[user], rank, candidates[column], scores[user, column]


def _best(merit: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, rank from one and column of the n largest finite entries of each row."""
    worst = np.partition(merit, -n)[:, -n, None] if n < merit.shape[1] else -np.inf
    row, column = np.nonzero((merit >= worst) & np.isfinite(merit))
    column = column[np.lexsort((column, -merit[row, column], row))]
    rank = 1 + np.arange(len(row)) - np.searchsorted(row, row)
    return row[rank <= n], rank[rank <= n], column[rank <= n]


def _scores(
    posterior: Posterior,
    histories: Histories,
    users: np.ndarray,
    items: np.ndarray,
    by: Order,
    random: np.random.Generator,
) -> np.ndarray:
    result = prediction.predictive(posterior, histories, users, items)
    if by == "expected":
        return result.mean
    steps = -LOWER_DEVIATIONS if by == "lower" else random.standard_normal(len(users))
    return result.mean + steps * np.sqrt(result.expected_variance)


def _dual_weights(posterior: Posterior, histories: Histories) -> np.ndarray:
    """t for every rating of every history: [draws, ratings]."""
    observed, tables = histories.observed, posterior.tables
    duals = np.zeros((posterior.n_draws, len(observed.items)), np.float32)

    def run(runs: tiling.Runs) -> None:
        layout = runs.laid_out(histories, np.zeros(0), np.zeros(0))
        given = layout.ratings >= 0
        for draw, table in enumerate(tables):
            solved = layout.conditioned(posterior.model, table, duals=True)[0]
            duals[draw, layout.ratings[given]] = solved[given]

    prediction.in_parallel(run, list(tiling.runs_for_histories(histories)))
    return duals


def _expected_by_tiles(
    posterior: Posterior, histories: Histories, duals: np.ndarray, users: np.ndarray, size: int
) -> np.ndarray:
    """m + t S for many users, so that each tile of S is computed once for all of them."""
    observed, n_rows = histories.observed, len(posterior.item_ids) + 1
    seats = np.repeat(np.arange(len(users)), observed.counts[users])
    rows = observed.first[users[0]] + np.arange(len(seats))
    padded = padding.in_batches(users, size)[0]
    pooled, counts = observed.pooled[padded], histories.ratings.user_counts[padded]
    tiles = padding.in_batches(np.arange(n_rows), min(TILE, n_rows))
    total = np.zeros((size, tiles.size))
    for tables, dual in zip(posterior.tables, duals, strict=True):
        weights = np.zeros((size, n_rows), np.float32)
        weights[seats, observed.items[rows]] = dual[rows]
        total += _tiles(posterior.model, tables, weights, pooled, counts, tiles)
    return posterior.centre + posterior.unit / posterior.n_draws * total[: len(users)]


def _tiles_of(
    model: Model, tables: Arrays, weights: Array, pooled: Array, counts: Array, tiles: Array
) -> Array:
    def scores(tile: Array) -> Array:
        layers = model.rule.similarities(model, tables, jnp.arange(weights.shape[1]), tile)
        baseline = model.mean.baseline(gather(tables, tile), pooled[:, None], counts[:, None])
        return baseline + weights @ sum(layers)

    return jnp.hstack(jax.lax.map(scores, tiles))


_tiles = compiled(_tiles_of, static_argnums=0)
