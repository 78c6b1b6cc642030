"""Errors, coverage and density of predicted ratings, and the quality of ranked lists."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm.data import Ratings
from bayes_nbm.model.predictive import Predictive, Stars

THRESHOLDS = 40  # at which a continuous scale is scored


def rmse(ratings: Any, predictions: Any) -> float:
    return float(np.sqrt(np.mean((np.asarray(ratings) - np.asarray(predictions)) ** 2)))


def mae(ratings: Any, predictions: Any) -> float:
    return float(np.mean(np.abs(np.asarray(ratings) - np.asarray(predictions))))


def covered(ratings: Any, predicted: pd.DataFrame) -> np.ndarray:
    """Whether each rating lies inside its interval."""
    truth = np.asarray(ratings)
    return (predicted["lower"].to_numpy() <= truth) & (truth <= predicted["upper"].to_numpy())


def rating_scores(ratings: Any, predicted: pd.DataFrame) -> dict[str, float]:
    """Scores of the output of `Recommender.predict` against the true `ratings`.

    The log density is that of a normal distribution with each prediction's mean and deviation.
    """
    truth = np.asarray(ratings)
    errors = truth - predicted["prediction"].to_numpy()
    deviation = predicted["rating_sd"].to_numpy()
    log_density = -0.5 * (errors / deviation) ** 2 - np.log(deviation * np.sqrt(2 * np.pi))
    return {
        "rmse": rmse(truth, predicted["prediction"]),
        "mae": mae(truth, predicted["prediction"]),
        "log_density": float(log_density.mean()),
        "coverage": float(covered(truth, predicted).mean()),
        "below": float(np.mean(truth < predicted["lower"].to_numpy())),
        "above": float(np.mean(truth > predicted["upper"].to_numpy())),
        "ratings": len(truth),
        "unknown_users": int((~predicted["known_user"]).sum()),
        "unknown_items": int((~predicted["known_item"]).sum()),
    }


def probability_scores(
    ratings: np.ndarray, predictive: Predictive, scale: tuple[float, float]
) -> dict[str, float]:
    """The mean log probability, which on a continuous scale is a density, and the ranked
    probability score: (P(r > t) − [r > t])², averaged over the thresholds t between values."""
    discrete = isinstance(predictive, Stars)
    values = predictive.values if discrete else np.linspace(*scale, THRESHOLDS + 1)  # type: ignore[attr-defined]
    thresholds = (values[1:] + values[:-1]) / 2
    errors = [np.mean((predictive.above(t) - (ratings > t)) ** 2) for t in thresholds]
    return {
        "log_probability": float(predictive.log_density(ratings).mean()),
        "ranked_probability_score": float(np.mean(errors)),
    }


def ranking_scores(lists: pd.DataFrame, relevant: Ratings, n: int) -> dict[str, float]:
    """Scores of `lists` (user, rank from 1, item) at `n`, averaged over the users of `relevant`.

    A hit at rank k gains 1 / log₂(1 + k), and nDCG divides by the gain of a perfect list. Recall
    divides the hits by all the user's relevant items, and precision by `n`.
    """
    users, items = relevant.user_ids.codes(lists["user"]), relevant.item_ids.codes(lists["item"])
    ranks, span = lists["rank"].to_numpy(), np.int64(relevant.n_items)
    hit = np.isin(users * span + items, relevant.users * span + relevant.items)
    hit &= (users >= 0) & (items >= 0) & (ranks <= n)
    hits = np.bincount(users[hit], minlength=relevant.n_users)
    gains = np.bincount(users[hit], 1 / np.log2(1 + ranks[hit]), relevant.n_users)
    judged = relevant.user_counts > 0
    wanted = relevant.user_counts[judged]
    perfect = np.cumsum(1 / np.log2(2 + np.arange(min(n, wanted.max()))))
    return {
        "ndcg": float(np.mean(gains[judged] / perfect[np.minimum(wanted, n) - 1])),
        "recall": float(np.mean(hits[judged] / wanted)),
        "precision": float(np.mean(hits[judged] / n)),
    }
