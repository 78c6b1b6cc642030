"""What a model's own arrays show of made-up users, each of whom rated two items of their own."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm.model.tables import ITEM, Axis
from bayes_nbm.progress import without_notices
from bayes_nbm.recommender.recommender import Recommender
from bayes_nbm.recommender.similarity import layer_draws


def canary_scores(fitted: Recommender, items: Any) -> dict[str, Any]:
    """By attack, a score for each canary. `items` are theirs in turn: the low one, the high one."""
    rows = fitted.rows(items)
    low, high = rows.reshape(-1, 2).T
    scores = {"counts": fitted.features.count[low] + fitted.features.count[high]}
    known = np.maximum(low, high) < len(fitted.item_ids)
    if fitted.chooser is not None:
        layers = fitted.chooser.similarities(low * known, high * known)
        scores["co-occurrence"] = known * np.diagonal(sum(layers.values()))
    if not fitted.model.rated:
        return scores
    with without_notices():  # With no history, as the other rating would only add noise.
        baselines = fitted.predict_draws(pd.DataFrame({"user": 0, "item": items}), None)
    scores = {"canary": np.diff(baselines.mean(axis=0))[::2]} | scores
    latents = [a.mean(axis=0)[rows] for k, a in fitted.draws.items() if Axis.of(k) is ITEM]
    if latents:  # Only a gradient moves them away from what all unrated items have.
        moves = np.column_stack([a - np.median(a, axis=0) for a in latents])
        scores["gradient"] = np.sum(moves.reshape(len(low), -1) ** 2, axis=1)
    elif fitted.draws:
        between = np.diagonal(layer_draws(fitted, low, high).mean(axis=0).sum(axis=0))
        scores["gradient"] = -between  # The two ratings disagree.
    return scores
