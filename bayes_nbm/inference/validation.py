"""Early stopping on a part of the training data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from bayes_nbm.data import Ratings
from bayes_nbm.metrics import rmse
from bayes_nbm.model import Problem
from bayes_nbm.model.evidence import Evidence, rows_of
from bayes_nbm.model.tables import Values
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior
from bayes_nbm.recommender.prediction import estimate

FEWEST_RATINGS = 20
LEAST_GAIN = 0.002  # of the squared error, and so a thousandth of the RMSE

Trail = Iterable[tuple[Values, float | None]]  # the latents and the loss, from epoch zero
Follower = Callable[[dict[str, Any], Values], None]  # told each point of the curve, and its latents


class Best(NamedTuple):
    epoch: int
    values: Values
    calibration: float  # the factor that makes the variances fit the held-out errors
    curve: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Validation:
    evidence: Evidence  # of the other ratings only, so that no mean or Ω has seen the held ones
    held: Ratings

    @classmethod
    def hold_out(cls, evidence: Evidence, share: float, random: np.random.Generator) -> Self | None:
        """None if `share` of the ratings is too few to judge by."""
        ratings = evidence.ratings
        count = min(round(share * len(ratings)), len(ratings) - 1)
        if count < FEWEST_RATINGS:
            return None
        held = np.zeros(len(ratings), bool)
        held[random.choice(len(ratings), count, replace=False)] = True
        return cls(evidence.of_ratings(rows_of(ratings, ~held)), rows_of(ratings, held))

    def stop_early(self, problem: Problem, trail: Trail, patience: int, follow: Follower) -> Best:
        """The epoch of the lowest error, once `patience` epochs have brought no clear gain."""
        held, lowest, histories = self.held, np.inf, None
        gained, to_beat = 0, None
        features = jax.device_put(problem.features)  # once, and not for each epoch's tables
        curve: list[dict[str, Any]] = []
        for epoch, (values, loss) in enumerate(trail):
            values = {name: np.array(value) for name, value in values.items()}
            posterior = Posterior.of(problem, {name: a[None] for name, a in values.items()}, {})
            histories = histories or Histories.of(posterior, self.evidence.ratings, held.user_ids)
            posterior = replace(posterior, features=features)
            items = posterior.rows(held.item_ids)[held.items]
            result = estimate(posterior, histories, held.users, items, held.times).rating
            expected = np.clip(result.mean, *posterior.scale)
            error = rmse(held.values, expected)
            curve.append({"epoch": epoch, "loss": loss, "validation_rmse": error})
            follow(curve[-1], values)
            squares = (held.values - expected) ** 2
            if error < lowest:
                ratios = squares / result.deviation**2
                # Shrunk toward one, as a few ratings say little about a variance.
                calibration = float(ratios.sum() + FEWEST_RATINGS) / (len(held) + FEWEST_RATINGS)
                lowest, best = error, Best(epoch, values, calibration, curve)
            if to_beat is None or is_clear(to_beat, squares):
                gained, to_beat = epoch, squares
            elif epoch - gained >= patience:
                break
        return best


def is_clear(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether squared errors fell by more than their standard error, and by enough to matter."""
    gains = before - after
    return bool(gains.mean() > max(gains.std() / np.sqrt(len(gains)), LEAST_GAIN * before.mean()))
