"""Errors, coverage and density of predicted ratings."""

from typing import Any

import numpy as np
import pandas as pd


def rmse(ratings: Any, predictions: Any) -> float:
    return float(np.sqrt(np.mean((np.asarray(ratings) - np.asarray(predictions)) ** 2)))


def rating_scores(ratings: Any, predicted: pd.DataFrame) -> dict[str, float]:
    """Scores of the output of `Recommender.predict` against the true `ratings`.

    The log density is that of a normal distribution with each prediction's mean and deviation.
    """
    truth = np.asarray(ratings)
    errors = truth - predicted["prediction"].to_numpy()
    deviation = predicted["rating_sd"].to_numpy()
    inside = (predicted["lower"].to_numpy() <= truth) & (truth <= predicted["upper"].to_numpy())
    log_density = -0.5 * (errors / deviation) ** 2 - np.log(deviation * np.sqrt(2 * np.pi))
    return {
        "rmse": rmse(truth, predicted["prediction"]),
        "mae": float(np.abs(errors).mean()),
        "log_density": float(log_density.mean()),
        "coverage": float(inside.mean()),
        "ratings": len(truth),
        "unknown_users": int((~predicted["known_user"]).sum()),
        "unknown_items": int((~predicted["known_item"]).sum()),
    }
