"""Fitting and scoring on several splits."""

import time
from typing import Any

import pandas as pd

from bayes_nbm.data import Ratings, folds, read_items, read_ratings, split
from bayes_nbm.evaluation.baselines import fixed_cosine, fixed_pearson
from bayes_nbm.evaluation.scoring import baseline_scores, evaluate
from bayes_nbm.inference.map import fit
from bayes_nbm.model import Model, presets
from bayes_nbm.progress import tracked, without_notices


def cross_validate(
    model: Model | str,
    ratings: Any,
    items: Any = None,
    *,
    k: int = 5,
    by: str = "rating",
    n: int | None = None,
    relevant: float | None = None,
    baselines: bool = False,
    seed: int = 0,
    progress: bool | None = None,
    **training: Any,
) -> pd.DataFrame:
    """A row of `evaluate`'s scores for each fold and model. Other keywords go to `fit`.

    By "user", the model has never seen the users it is tested on: half of their ratings are
    their history, and the other half is predicted.
    """
    model, ratings = presets.resolve(model), read_ratings(ratings)
    if n is None and model.rated and ratings.kind == "ratings":
        model = model.replace(choice=None)  # No list is scored.
    side = None if items is None else read_items(items)
    rows: list[dict[str, Any]] = []
    splits = tracked(folds(ratings, k=k, seed=seed, by=by), "Cross-validating", progress, k)
    for fold, (train, held) in enumerate(splits, 1):
        history, test = given_and_asked(held, seed) if by == "user" else (train, held)
        models = [(model, training)]
        if baselines and ratings.kind == "ratings":
            simple = baseline_scores(train, test, history)
            rows += [{"model": name, "fold": fold} | scores for name, scores in simple.items()]
            models = [(fixed_pearson(), {}), (fixed_cosine(), {}), *models]
        for one, keywords in models:
            start = time.perf_counter()
            fitted = fit(one, train, side, seed=seed, progress=False, **keywords)
            seconds = time.perf_counter() - start
            with without_notices():
                scores = evaluate(fitted, test, history, n=n, relevant=relevant)
            rows.append({"model": one.name, "fold": fold} | scores | {"fit_seconds": seconds})
    return pd.DataFrame(rows)


def given_and_asked(newcomers: Ratings, seed: int) -> tuple[Ratings, Ratings]:
    """The ratings of held-out users, as their history and as their test."""
    return split(newcomers, test_size=0.5, seed=seed)
