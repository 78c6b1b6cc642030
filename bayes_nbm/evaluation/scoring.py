"""A fitted model against held-out ratings."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm import metrics
from bayes_nbm.data import Ratings, read_pairs, read_ratings
from bayes_nbm.errors import InputError
from bayes_nbm.evaluation.baselines import item_knn, item_mean, most_popular, offsets
from bayes_nbm.model.batches import time_origins
from bayes_nbm.model.choice.output import liked_threshold
from bayes_nbm.progress import without_notices
from bayes_nbm.recommender.history_reading import read_history
from bayes_nbm.recommender.ranking import Order
from bayes_nbm.recommender.recommender import Recommender

USUAL_LENGTH = 10

logger = logging.getLogger("bayes_nbm")


def evaluate(
    fitted: Recommender,
    test: Any,
    history: Any,
    *,
    level: float = 0.9,
    n: int | None = None,
    relevant: float | None = None,
    by: Order | None = None,
    baselines: bool = True,
) -> dict[str, float]:
    """Errors, scores of the probabilities, coverage at `level`, and counts of unknowns.

    test, history: ratings that the model has not seen, and the same users' others.
    n: also score each user's top `n`, ranked `by` that order. Without ratings, that is all.
    relevant: the lowest test rating that is a hit; by default three quarters up the scale.
    baselines: also score the lists of popularity and of item k-NN, both made from the history.
    """
    test, history = read_ratings(test), read_history(fitted, history)
    if repeated := _in_both(test, history):
        logger.warning(
            f"{repeated:,} of {len(test):,} test ratings are also in the history; if the model "
            "was fitted on them, these scores flatter it"
        )
    scores, rated = {}, fitted.model.rated and test.kind == "ratings"
    if rated:
        found, known = fitted.predicted(read_pairs(test), history)
        table = pd.DataFrame(found.columns(fitted.scale, level) | known)
        scores = metrics.rating_scores(test.values, table)
        scores |= metrics.probability_scores(test.values, found.rating, fitted.scale)
        if n is None:
            return scores
    if relevant is None and test.kind == "ratings":
        relevant = liked_threshold(fitted.scale if rated else test.scale)
    hits, n = test if relevant is None else test.take(test.values >= relevant), n or USUAL_LENGTH
    if not len(hits):
        raise InputError(f"no test rating reaches {relevant:g}, so no list can hit; lower relevant")
    if by is None and not rated and fitted.model.rated:
        by = "chosen"
    history = history if _follows(test, history) else history.without_times()
    with without_notices():
        lists = fitted.recommend(history, user=hits.user_ids.labels, n=n, by=by, seed=0)
    scores |= metrics.ranking_scores(lists, hits, n)
    scores["catalogue_coverage"] = lists["item"].nunique() / len(fitted.item_ids)
    if baselines and len(history):
        chosen = history.choices()
        for name, listing in {"popularity": most_popular, "knn": item_knn}.items():
            theirs = metrics.ranking_scores(listing(chosen, hits.user_ids, n), hits, n)
            scores |= {f"{name}_{measure}": value for measure, value in theirs.items()}
    return scores | {"ranked_users": hits.n_users}


def baseline_scores(
    train: Ratings, test: Ratings, history: Ratings | None = None
) -> dict[str, dict[str, float]]:
    """RMSE and MAE of the item mean, and of user and item offsets. Clicks and counts have none."""
    if train.kind != "ratings":
        return {}
    predictions = {
        "item mean": item_mean(train, test),
        "offsets": offsets(train, test, history),
    }
    return {
        name: {"rmse": metrics.rmse(test.values, values), "mae": metrics.mae(test.values, values)}
        for name, values in predictions.items()
    }


def coverage_by_quartile(
    fitted: Recommender, test: Any, history: Any, *, level: float = 0.9
) -> pd.DataFrame:
    """Coverage and RMSE by the number of ratings in `history` of the user, and of the item.

    Each quartile holds a quarter of the test ratings, as far as ties allow.
    """
    test, history = read_ratings(test), read_history(fitted, history)
    test.require_rated("coverage")
    predicted = fitted.predict(test, history, level=level)
    users, items = _codes_in(history, test)
    rows = []
    for by, counts in (
        ("user activity", np.append(history.user_counts, 0)[users]),
        ("item popularity", np.append(history.item_counts, 0)[items]),
    ):
        quartiles = 1 + np.searchsorted(np.quantile(counts, [0.25, 0.5, 0.75]), counts)
        for quartile in np.unique(quartiles):
            part = quartiles == quartile
            scores = metrics.rating_scores(test.values[part], predicted[part])
            rows.append(
                {"by": by, "quartile": quartile}
                | {"fewest": counts[part].min(), "most": counts[part].max()}
                | {name: scores[name] for name in ("ratings", "coverage", "rmse")}
            )
    return pd.DataFrame(rows)


def _codes_in(history: Ratings, test: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """The history's code for the user and the item of each test rating, or −1."""
    users, items = history.user_ids.codes(test.user_ids), history.item_ids.codes(test.item_ids)
    return users[test.users], items[test.items]


def _follows(test: Ratings, history: Ratings) -> bool:
    """Whether the test asks what users choose next, as nine tenths of it follow their histories."""
    if test.times is None or history.times is None:
        return False
    latest = np.append(time_origins(history), np.nan)[_codes_in(history, test)[0]]
    return bool(np.mean(test.times < latest) <= 0.1)


def _in_both(test: Ratings, history: Ratings) -> int:
    users, items = _codes_in(history, test)
    span = np.int64(history.n_items + 1)
    return int(np.isin(users * span + items, history.users * span + history.items).sum())
