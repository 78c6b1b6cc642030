"""Small data and models that many tests share, so that each is compiled once."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import bayes_nbm as nbm
from bayes_nbm.model import presets

N_ITEMS = 40


@cache
def ratings():
    """150 users with about 13 timed ratings each."""
    plain = nbm.synthetic_ratings(150, N_ITEMS, 2000, seed=1)
    times = 1.5e9 + np.random.default_rng(0).integers(0, 20_000, len(plain))
    return replace(plain, times=times.astype(float))


@cache
def items():
    """Side data for the rated items and for one more, 999, that nobody rated."""
    ids = [*ratings().item_ids.labels, 999]
    genres = ["Drama", "Comedy", "Drama|War", "Comedy|Romance"]
    return pd.DataFrame(
        {
            "item": ids,
            "title": [f"Film {item}, The ({1960 + k})" for k, item in enumerate(ids)],
            "genres": [genres[k % 4] for k in range(len(ids))],
        }
    )


def model(name, **rule):
    if name == "gp-nbm":
        return presets.gp_nbm(**{"rank": 2, "audience_rank": 4, "block": 16} | rule)
    return presets.PRESETS[name](**{"neighbours": 5} | rule)


@cache
def fitted(name):
    return nbm.fit(model(name), ratings(), items(), epochs=3)


def random_values(problem, seed=0, spread=0.5):
    """A point away from the start, so that no term of an equation vanishes."""
    random = np.random.default_rng(seed)
    return {
        name: (value + spread * random.standard_normal(value.shape)).astype(np.float32)
        for name, value in problem.start(random).items()
    }


def at(problem, *points):
    """The recommender whose draws are these values of the latents."""
    draws = {name: np.stack([values[name] for values in points]) for name in points[0]}
    return nbm.Recommender.of(problem, draws, {})


def without_habits(fitted):
    """The same model, predicting by its rule and likelihood alone."""
    features = {key: array for key, array in fitted.features.items() if "habits" not in key}
    return replace(fitted, features=type(fitted.features)(features))
