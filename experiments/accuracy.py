"""How accurate are the defaults, and do their intervals cover?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import bayes_nbm as nbm
from bayes_nbm.data import Ratings
from bayes_nbm.evaluation.baselines import fixed_cosine, fixed_pearson
from bayes_nbm.evaluation.cross_validation import given_and_asked
from bayes_nbm.evaluation.scoring import baseline_scores, coverage_by_quartile
from bayes_nbm.metrics import probability_scores, rmse
from bayes_nbm.model import presets
from bayes_nbm.model.predictive import Stars
from bayes_nbm.recommender.prediction import central
from experiments import contestants
from experiments.common import SPLITS, Study

PROBIT_SWEEPS = 200


def splits(study: Study) -> None:
    """Every preset and baseline on every split, and gp-nbm's coverage by quartile."""
    rows, quartiles, stars = [], [], []
    models = [fixed_pearson(), fixed_cosine(), *map(presets.resolve, presets.PRESETS)]
    for name in study.available(*SPLITS):
        train, test = study.split(name)
        rows += [{"data": name, "model": k} | v for k, v in baseline_scores(train, test).items()]
        for model in models:
            fitted = nbm.fit(model.replace(choice=None), train)  # it has no part in a rating
            rows.append({"data": name, "model": model.name} | nbm.evaluate(fitted, test, train))
            if model.name == "gp-nbm":
                quartiles.append(coverage_by_quartile(fitted, test, train).assign(data=name))
                stars.append({"data": name} | _calibration(fitted, test, train))
    train, test = study.fold(1)
    fitted = nbm.fit("gp-nbm", train, study.items("ml-100k"))
    name = "u1 with times and genres"
    rows.append({"data": name, "model": "gp-nbm"} | nbm.evaluate(fitted, test, train))
    quartiles.append(coverage_by_quartile(fitted, test, train).assign(data=name))
    study.save("accuracy", rows)
    study.save("calibration", stars)
    study.save("coverage_by_quartile", pd.concat(quartiles))


def _calibration(fitted: nbm.Recommender, test: Ratings, train: Ratings) -> dict[str, float]:
    """The worst error in a value's share, and the coverage of intervals of several levels."""
    law = fitted.predictive(test, train)
    assert isinstance(law, Stars)
    errors = law.probabilities.mean(axis=0) - (test.values[:, None] == law.values).mean(axis=0)
    row = {"share_error": float(np.abs(errors).max())}
    for level in 0.5, 0.8, 0.9, 0.99:
        lower, upper = (law.bound(end) for end in central(level))
        row[f"inside_{level:g}"] = float(np.mean((lower <= test.values) & (test.values <= upper)))
    return row


def ordered_probit(study: Study) -> None:
    """myFM's SVD++ with an ordered probit likelihood, at rank 10. Needs myFM."""
    rows = []
    for name in study.available(*SPLITS):
        train, test = study.split(name)
        values, sweeps = np.unique(train.values), 10 if study.quick else PROBIT_SWEEPS
        p = contestants.myfm(train.to_frame(), test.to_frame(), 10, sweeps, True, ordered=True)
        law = Stars(p @ values, np.zeros(len(p)), values, p)
        scores = probability_scores(test.values, law, train.scale)
        rows.append({"data": name, "rmse": rmse(test.values, law.mean)} | scores)
    study.save("ordered_probit", rows)


def harder_splits(study: Study) -> None:
    """Each user's latest ratings, and users the model has never seen. Needs LensKit."""
    rows = []
    for name in study.available("ml-100k", "ml-latest-small"):
        ratings = study.whole(name)
        for by in "time", "user":
            train, held = nbm.split(ratings, test_size=0.2, by=by)
            history, test = given_and_asked(held, 0) if by == "user" else (train, held)
            case: dict[str, Any] = {"data": name, "split": by}
            for label, shown in ("gp-nbm", _as_is), ("gp-nbm, no times", Ratings.without_times):
                fitted = nbm.fit("gp-nbm", shown(train))
                scores = nbm.evaluate(fitted, shown(test), shown(history), n=10)
                rows.append(case | {"model": label} | scores)
                if shown is _as_is:
                    scores = nbm.evaluate(fitted, test.without_times(), history)
                    rows.append(case | {"model": "gp-nbm, times of history only"} | scores)
            offsets = baseline_scores(train, test, history)["offsets"]
            rows.append(case | {"model": "offsets"} | offsets)
            frames = train.to_frame(), test.to_frame(), history.to_frame() if by == "user" else None
            knn = contestants.lenskit(*frames, scorer="knn", max_nbrs=20).clip(*train.scale)
            rows.append(case | {"model": "LensKit item k-NN", "rmse": rmse(test.values, knn)})
    study.save("harder_splits", rows)


def extremes(study: Study) -> None:
    """The same defaults on very sparse, very dense and rescaled ratings."""
    whole = study.split(study.available("ml-1m")[0])[0]
    random = np.random.default_rng(0)
    order = np.argsort(whole.users + random.random(len(whole)))
    place = np.empty(len(whole), int)
    place[order] = np.arange(len(whole)) - np.searchsorted(whole.users, whole.users)
    few = whole.users < 2500
    size = 20_000 if study.quick else 2_000_000
    frame = study.split("ml-100k")[0].to_frame()
    steady = nbm.synthetic_ratings(1000, 300, 40_000, seed=1)
    when = random.random(len(steady))
    rising = replace(steady, times=3e7 * when, values=steady.values + 6 * when, scale=(1, 11))
    cases = {
        "a strong trend, latest ratings": nbm.split(rising, test_size=0.2, by="time"),
        "two ratings a user": (whole.take(few & (place < 2)), whole.take(few & (place // 4 == 1))),
        "synthetic, 100 items": nbm.split(nbm.synthetic_ratings(size // 40, 100, size)),
        "ml-100k, 1 to 5": nbm.split(nbm.read_ratings(frame)),
        "ml-100k, -100 to 100": nbm.split(
            nbm.read_ratings(frame.eval("rating = 50 * rating - 150"))
        ),
    }
    rows = []
    for name, (train, test) in cases.items():
        scores = nbm.evaluate(nbm.fit(presets.gp_nbm().replace(choice=None), train), test, train)
        offsets = baseline_scores(train, test)["offsets"]["rmse"]
        rows.append({"data": name, "training": len(train), "offsets_rmse": offsets} | scores)
    study.save("extremes", rows)


def _as_is(ratings: Ratings) -> Ratings:
    return ratings


if __name__ == "__main__":
    Study.from_command_line("accuracy", __doc__).run(
        splits, ordered_probit, harder_splits, extremes
    )
