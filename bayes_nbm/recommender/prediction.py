"""The predictive distribution of any (user, item) pairs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_nbm.errors import InputError
from bayes_nbm.model.predictive import Predictive, Stars, nearest
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior
from bayes_nbm.recommender.storage import roomy


class Prediction(NamedTuple):
    """Of some ratings, on the user's scale."""

    rating: Predictive
    draws: np.ndarray  # [draws, pairs], the rule's unclipped estimate under each
    expected_sd: np.ndarray

    def take(self, rows: np.ndarray) -> Prediction:
        return Prediction(self.rating.take(rows), self.draws[:, rows], self.expected_sd[rows])

    def columns(self, scale: tuple[float, float], level: float) -> dict[str, np.ndarray]:
        lower, upper = (np.clip(self.rating.bound(end), *scale) for end in central(level))
        spreads = {"rating_sd": self.rating.deviation, "expected_sd": self.expected_sd}
        return {
            "prediction": np.clip(self.rating.mean, *scale),
            "lower": lower,
            "upper": upper,
        } | spreads

    def probabilities(self) -> dict[str, np.ndarray]:
        """A column for each value of the scale, such as ``p_4`` and ``p_4.5``."""
        assert isinstance(self.rating, Stars)
        names = (f"p_{value:.7g}" for value in self.rating.values + 0.0)
        return dict(zip(names, self.rating.probabilities.T.astype(float), strict=True))


def central(level: float) -> tuple[float, float]:
    """The probabilities below the two ends of a central interval."""
    if not 0 < level < 1:
        raise InputError(f"the level of an interval must lie between 0 and 1, not {level}")
    return (1 - level) / 2, (1 + level) / 2


def prediction(
    posterior: Posterior,
    histories: Histories,
    users: np.ndarray,
    items: np.ndarray,
    times: np.ndarray | None = None,
) -> Prediction:
    """For `users` numbered as in `histories`, and table rows `items`."""
    found, habits = estimate(posterior, histories, users, items, times), posterior.habits
    if habits is None:
        return found
    # A user has one habit for new items, and one without each value that a pair itself was given.
    width, places = len(habits.values) + 1, histories.places(users, items)
    own = np.full(len(users), width - 1)
    own[places >= 0] = nearest(habits.values, histories.ratings.values[places[places >= 0]])
    rows, cases = pd.factorize(users * np.int64(width) + own)
    counts = histories.value_counts[cases // width]
    counts -= cases[:, None] % width == np.arange(width - 1)
    raters = np.asarray(posterior.features.count)[items]
    rating = habits.predictive(found.rating, counts, rows, items, raters, posterior.scale)
    narrowing = rating.deviation / found.rating.deviation
    return Prediction(rating, found.draws, narrowing * found.expected_sd)


def estimate(
    posterior: Posterior,
    histories: Histories,
    users: np.ndarray,
    items: np.ndarray,
    times: np.ndarray | None = None,
) -> Prediction:
    """The same by the rule and the likelihood alone: unbounded, and without the users' habits."""
    when = (np.nan if times is None else times) - histories.origins[users]
    means, variances = roomy((posterior.n_draws, len(users)), float), np.empty((2, len(users)))
    held, solver = histories.holds(users, items), posterior.solver
    cases = 2 * np.isfinite(when) + held
    for case in np.unique(cases).tolist():
        timed, rated = divmod(case, 2)
        pairs = np.flatnonzero(cases == case)
        pairs = pairs[np.argsort(users[pairs], kind="stable")]
        history = histories.observed if timed else histories.untimed
        asked = history.asking(users[pairs], items[pairs], when[pairs])
        moments = solver.moments(history, asked, bool(rated))
        means[:, pairs], variances[:, pairs] = moments[0], moments[1:].mean(axis=1)
    mean, spread = means.mean(axis=0), np.zeros(len(users))
    for draw in means:  # row by row and in place, as the whole may not fit in memory
        spread += (draw - mean) ** 2 / len(means)
        draw[:] = posterior.centre + posterior.unit * draw
    factor = posterior.unit**2 * posterior.calibration
    expected = factor * (variances[0] + spread + posterior.unsampled_variance[items])
    count = solver.evidence_on_scale(histories.observed.counts[users] - held)
    deviation = np.sqrt(expected + factor * variances[1])
    rating = posterior.model.likelihood.predictive(
        posterior.centre + posterior.unit * mean, deviation, count
    )
    return Prediction(rating, means, np.sqrt(expected))
