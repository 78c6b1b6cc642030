"""Choosing each user's top items."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from bayes_nbm.model.batches import Observations
from bayes_nbm.model.choice.choices import Choices
from bayes_nbm.model.choice.weights import slices
from bayes_nbm.model.compilation import in_parallel
from bayes_nbm.model.linalg import largest
from bayes_nbm.model.tables import Array
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior
from bayes_nbm.recommender.prediction import Prediction, prediction

Order = Literal["liked", "chosen", "expected", "lower", "thompson"]
Columns = dict[str, np.ndarray]

CELLS_PER_BATCH = 1 << 23  # users × items scored at once
LOWER_DEVIATIONS = 1.645  # the expected rating exceeds this bound with probability 95%
SHORT_LIST = 64  # of the likeliest choices, whose ratings are then predicted


def usual_support(counts: Array) -> float:
    """The ratings that format 1 asked of an item: 25, or less if that leaves few."""
    return float(min(25, np.quantile(counts[counts > 0], 0.9) if counts.any() else 0))


def top_unseen(
    scores: np.ndarray, history: Choices, barred: np.ndarray, late: np.ndarray, n: int
) -> Columns:
    """Each user's `n` best items that are not `barred`, the `late` ones after all others.

    Ties go to the earlier item. `scores` [users, items] are overwritten.
    """
    scores[history.users, history.items] = scores[:, barred] = -np.inf
    merit = scores
    if late.any():
        merit = scores - (
            1 + 2 * np.abs(scores).max(initial=0, where=np.isfinite(scores))
        ) * late.astype(float)
    user, rank, item = largest(merit, n)
    return {"user": user, "rank": rank, "item": item, "score": scores[user, item].astype(float)}


def likeliest(
    score: Callable[[Choices], np.ndarray],
    history: Choices,
    barred: np.ndarray,
    late: np.ndarray,
    n: int,
) -> Columns:
    """`top_unseen` by a `score` of choices, for any number of users."""

    def top(users: slice) -> Columns:
        part = history.of_users(users.start, users.stop)
        found = top_unseen(score(part), part, barred, late, n)
        return found | {"user": found["user"] + users.start}

    return _joined(in_parallel(top, slices(max(history.shape[0], 1), 2 * history.shape[1])))


@dataclass(frozen=True)
class Ranking:
    posterior: Posterior
    histories: Histories
    barred: np.ndarray  # masks of the items, as in `top_unseen`
    late: np.ndarray
    n: int
    level: float

    def lists(self, by: Order, random: np.random.Generator) -> Columns:
        """Users, ranks, table rows and scores, and all that is predicted of each."""
        n_users, n_items = self.histories.choices.shape
        by_choice = by in ("liked", "chosen")
        # Each draw's rating is held for these items, beside some columns of results.
        predicted = n_items if by == "lower" else min(self._short_list, n_items)
        values = len(self.posterior.habits.values) if self.posterior.habits else 0
        cells = predicted * max(self.posterior.n_draws, values // 2, 1 if by == "lower" else 8)
        most = max(1, CELLS_PER_BATCH // (cells if by_choice else max(cells, n_items)))
        # Batches of one size, the last filled up with copies, need only one compilation.
        size = -(-n_users // -(-n_users // most)) if n_users else 1
        rank: Any = self._by_choice if by_choice else partial(self._by_rating, random=random)
        return _joined([rank(by, start, size) for start in range(0, max(n_users, 1), size)])

    def _by_choice(self, by: Order, start: int, size: int) -> Columns:
        chooser, rated = self.posterior.choosing, self.posterior.model.rated
        length = self._short_list if rated and by == "liked" else self.n
        history = self.histories.choices.of_users(start, start + size)
        found = likeliest(chooser.logits, history, self.barred, self.late, length)
        found |= {"user": found["user"] + start, "score": expit(found["score"])}
        if not rated:
            return found
        predicted = prediction(self.posterior, self.histories, found["user"], found["item"])
        chances = {
            "p_chosen": found["score"],
            "p_liked": predicted.rating.above(chooser.liked_from),
        }
        score = found["score"] * (chances["p_liked"] if by == "liked" else 1)
        return self._best(found | {"score": score}, predicted, chances)

    def _by_rating(self, by: Order, start: int, size: int, random: np.random.Generator) -> Columns:
        posterior, histories, items = self.posterior, self.histories, np.flatnonzero(~self.barred)
        history = histories.choices.of_users(start, start + size)
        scores, count = np.zeros(history.shape), history.shape[0]
        if by == "lower":
            wanted = np.tile(~self.barred, (count, 1))
            wanted[history.users, history.items] = False
            user, item = np.nonzero(wanted)
            each = prediction(posterior, histories, start + user, item)
            scores[wanted] = each.rating.mean - LOWER_DEVIATIONS * each.expected_sd
        elif count and len(items):
            given = histories.untimed.take(start + np.minimum(np.arange(size), count - 1))
            means = (
                partial(_drawn, posterior, random) if by == "thompson" else posterior.solver.means
            )
            scores[:, items] = (
                posterior.centre + np.float64(posterior.unit) * means(given, items)[:count]
            )
        # Habits reorder items whose estimates are close.
        again = by == "expected" and posterior.habits is not None
        length = self._short_list if again else self.n
        found = top_unseen(scores, history, self.barred, self.late, length)
        found["user"] += start
        predicted = prediction(posterior, histories, found["user"], found["item"])
        return self._best(
            found | ({"score": predicted.rating.mean} if again else {}), predicted, {}
        )

    @property
    def _short_list(self) -> int:
        return max(SHORT_LIST, 2 * self.n)

    def _best(self, found: Columns, predicted: Prediction, more: Columns) -> Columns:
        """The `n` of each user's short list that have the highest score, with their columns."""
        kept, late = found["rank"] <= self.n, self.late[found["item"]]
        rows = np.lexsort((found["item"], -found["score"], late, found["user"]))[kept]
        listed = {name: a[kept if name == "rank" else rows] for name, a in found.items()}
        listed |= predicted.take(rows).columns(self.posterior.scale, self.level)
        return listed | {name: column[rows] for name, column in more.items()}


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _drawn(
    posterior: Posterior, random: np.random.Generator, history: Observations, items: np.ndarray
) -> np.ndarray:
    """One joint draw of each user's expected ratings, so that items alike rise and fall together.

    By Matheron's rule, that is tastes f from the prior, plus the prediction from r − f − noise.
    """
    draw, users = random.integers(posterior.n_draws), np.arange(len(history.counts))
    model, tables = posterior.model, posterior.tables[draw]
    solver = posterior.solver if posterior.n_draws == 1 else model.rule.solver(model, [tables])
    noise = solver.noise()
    # The noise predicted for an unknown item shows how widely each user's ratings scatter.
    unknown = history.asking(users, np.full(len(users), len(noise) - 1), np.nan * users)
    spread = np.sqrt(
        posterior.calibration * solver.moments(history, unknown, False)[2, 0] / noise[-1]
    )
    tastes = spread[:, None] * solver.tastes(len(users), random)
    errors = spread[history.users] * random.normal(0, np.sqrt(noise[history.items]))
    values = (history.values - tastes[history.users, history.items] - errors).astype(np.float32)
    own = np.sqrt(posterior.calibration * posterior.unsampled_variance[items])
    drawn = tastes[:, items] + solver.means(history._replace(values=values), items)
    return drawn + own * random.standard_normal(drawn.shape)
