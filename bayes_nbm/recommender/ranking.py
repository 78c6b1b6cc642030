"""Choosing each user's top items."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from bayes_nbm.model import Interpolation
from bayes_nbm.recommender import prediction, scanning
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior

Order = Literal["expected", "lower", "thompson"]

CELLS_PER_BATCH = 1 << 23  # users × items scored at once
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
    scanned = by == "expected" and isinstance(posterior.model.rule, Interpolation)
    size = max(1, CELLS_PER_BATCH // (n_items if scanned else 8 * n_items * posterior.n_draws))
    duals = scanning.dual_weights(posterior, histories.untimed()) if scanned else None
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
            scores = scanning.expected_ratings(
                posterior, histories, duals, users, min(size, n_users)
            )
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
