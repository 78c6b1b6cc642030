"""Which of the paper's claims hold? Means and deviations are over ml-100k's five folds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayes_nbm as nbm
from bayes_nbm.data import Items, Ratings
from bayes_nbm.evaluation.baselines import fixed_cosine, fixed_pearson
from bayes_nbm.inference.devices import Devices
from bayes_nbm.inference.map import descend
from bayes_nbm.inference.training import Training
from bayes_nbm.metrics import rmse
from bayes_nbm.model import Full, Layer, Model, Problem, Tanh, WeightedMean, presets
from bayes_nbm.model.constraints import Jaccard, Ones, Pearson, Text
from experiments.common import Study

RATING_LAYERS = ("ones", "cosine", "jaccard", "agreement")


def as_in_the_paper() -> list[Model]:
    """Zero-mean priors with λ = 0.005, κ = 0, and ones, Pearson and Jaccard as the layers."""
    basis = Full(prior="zero-mean", precision=2 * 0.005 * presets.pnbm().noise.precision)
    weights = {Ones(): 3, Pearson(): 1, Jaccard(): 1}
    layers = [Layer(name=c.kind, constraint=c, basis=basis, weight=w) for c, w in weights.items()]
    several = Model(name="mpnbm, paper's", layers=layers, rule=WeightedMean(kappa=0))
    return [
        several.replace(name="pnbm, paper's", layers=[layers[0].replace(weight=1)]),
        several,
        several.replace(name="tanh-mpnbm, paper's", likelihood=Tanh(centre="midpoint")),
    ]


def models(study: Study) -> None:
    """Every model, and then each with fewer and more neighbours."""
    rows, by_count = [], []
    named = [_preset(name) for name in presets.PRESETS]
    for train, test in _folds(study):
        for model in [fixed_pearson(), fixed_cosine(), *as_in_the_paper(), *named]:
            fitted = nbm.fit(model, train, _catalogue(study))
            rows.append({"model": model.name, "rmse": _error(fitted, train, test)})
            if model.name in ("fixed pearson", "fixed cosine", "pnbm", "mpnbm"):
                for k in (5, 20, 200) if study.quick else (5, 10, 20, 30, 50, 100, 200):
                    rule = model.rule.replace(neighbours=k)
                    limited = replace(fitted, model=fitted.model.replace(rule=rule))
                    error = _error(limited, train, test)
                    by_count.append({"model": model.name, "neighbours": k, "rmse": error})
    study.save("paper_models", _summary(rows))
    _curves(study, "paper_neighbours", _summary(by_count), "neighbours", log=True)


def layers(study: Study) -> None:
    """What ratings, genres, text (the titles) and time each add."""
    items, rows = study.items("ml-100k"), []
    text = Text(rank=32)

    def only(model: Model, *names: str) -> Model:
        chosen = [layer for layer in model.layers if layer.name in names]
        chosen = [one.replace(constraint=text) if one.name == "text" else one for one in chosen]
        kept = [d for d in model.descriptors if d.kind in ("audience", "popularity", *names)]
        kept = [text if kernel.kind == "text" else kernel for kernel in kept]
        return model.replace(layers=chosen, descriptors=kept)

    multi, process = _preset("mpnbm"), _preset("gp-nbm")
    extras = {"genres": ["tags"], "titles": ["text"], "release year": ["year"]}
    times = ["minute", "session", "days", "drift"]
    plain = [one.name for one in process.layers if one.name not in ["tags", "text", "year", *times]]
    cases = [("ones", only(multi, "ones")), ("ratings", only(multi, *RATING_LAYERS))]
    cases += [(f"+ {k}", only(multi, *RATING_LAYERS, *names)) for k, names in extras.items()]
    cases += [("ratings", only(process, *plain))]
    extras["rating times"] = times
    cases += [(f"+ {k}", only(process, *plain, *names)) for k, names in extras.items()]
    for train, test in _folds(study, timed=True):
        for label, model in cases:
            error = _error(nbm.fit(model, train, items), train, test)
            rows.append({"model": model.name, "layers": label, "rmse": error})
    study.save("paper_layers", _summary(rows))


def stability(study: Study) -> None:
    """Test error by epoch, well past the best one."""
    rows, epochs = [], 3 if study.quick else 50
    for train, test in _folds(study):
        for model in [*as_in_the_paper(), _preset("mpnbm")]:
            problem = Problem.of(model, train)
            settings = Training(epochs=epochs).completed(model, problem.evidence)
            trail = descend(problem, settings, np.random.default_rng(0), Devices.of(1))
            for epoch, (values, _) in enumerate(trail):
                if epoch in (0, 1, 2, 3, 5, 10, 20, 35, 50):
                    draws = {name: np.array(value)[None] for name, value in values.items()}
                    error = _error(nbm.Recommender.of(problem, draws, {}), train, test)
                    rows.append({"model": model.name, "epoch": epoch, "rmse": error})
    _curves(study, "paper_stability", _summary(rows), "epoch")


def density(study: Study) -> None:
    """Test error with a random share of the training ratings."""
    rows, catalogue = [], _catalogue(study)
    for train, test in _folds(study):
        order = np.random.default_rng(0).permutation(len(train))
        for share in (0.5,) if study.quick else (0.1, 0.3, 1.0):
            thinned = train.take(order[: round(share * len(train))])
            for model in fixed_cosine(), *map(_preset, ("pnbm", "mpnbm", "gp-nbm")):
                error = _error(nbm.fit(model, thinned, catalogue), thinned, test)
                rows.append({"model": model.name, "share": share, "rmse": error})
    _curves(study, "paper_density", _summary(rows), "share", log=True)


def _preset(name: str) -> Model:
    return presets.resolve(name).replace(choice=None)  # It has no part in a rating.


def _folds(study: Study, timed: bool = False) -> Iterator[tuple[Ratings, Ratings]]:
    for number in range(1, 2 if study.quick else 6):
        train, test = study.fold(number)
        yield (train, test) if timed else (train.without_times(), test.without_times())


def _catalogue(study: Study) -> Items:
    """Ids alone. With the same items in every fold, compiled code can be reused."""
    return Items(study.items("ml-100k").ids)


def _error(fitted: Any, train: Ratings, test: Ratings) -> float:
    return rmse(test.values, fitted.predict(test, train)["prediction"])


def _summary(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    groups = table.groupby(list(table.columns.drop("rmse")), sort=False)["rmse"]
    return groups.agg(rmse="mean", deviation="std").reset_index()


def _curves(study: Study, name: str, table: pd.DataFrame, x: str, log: bool = False) -> None:
    study.save(name, table)
    figure = Figure(figsize=(6, 3.8))
    axes = figure.subplots()
    for model, rows in table.groupby("model", sort=False):
        axes.errorbar(rows[x], rows["rmse"], rows["deviation"], marker="o", ms=3, label=model)
    axes.set(xlabel=x, ylabel="test RMSE on ml-100k", xscale="log" if log else "linear")
    axes.legend(frameon=False)
    study.save_figure(name, figure)


if __name__ == "__main__":
    Study.from_command_line("paper", __doc__).run(models, layers, stability, density)
