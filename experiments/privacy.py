"""How free is the privacy of a posterior draw? Accuracy against ε, and stated against audited ε.

Releases use the system's entropy, as published ones do, so no two runs give the same figures.
"""

import resource
import sys
import time
from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import bayes_nbm as nbm
from bayes_nbm.data import Items, Ratings
from bayes_nbm.metrics import rating_scores
from bayes_nbm.model import Model
from bayes_nbm.model.presets import PRESETS
from bayes_nbm.privacy import audit
from bayes_nbm.privacy.forms import private_offsets
from experiments.common import Study

DELTA = 1e-5
EPSILONS = (1, 3, 10)
MECHANISMS = ("private-map", "private-sgld", "one-sample")
NEARLY_NO_NOISE = 1e4
COLOURS = dict(zip([*PRESETS, "offsets"], ["C0", "C1", "C2", "C3", "0.4"], strict=True))


def accuracy(study: Study) -> None:
    """Test error of each preset and mechanism, with the seconds and memory of a release."""
    rows = []
    for name in study.available("ml-100k", "ml-1m"):
        train, test = study.split(name)
        for preset, mechanism, epsilon, runs in _plan(name, study.quick):
            model = private_offsets() if preset == "offsets" else preset
            found = pd.DataFrame(
                _measured(model, train, test, epsilon=epsilon, mechanism=mechanism)
                for _ in range(runs)
            )
            rows.append(
                {"data": name, "model": preset, "mechanism": mechanism, "epsilon": epsilon}
                | {"runs": runs, "rmse": found["rmse"].mean(), "rmse_sd": found["rmse"].std()}
                | {"coverage": found["coverage"].mean(), "seconds": found["seconds"].max()}
                | {"process_peak_gb": _peak_gb()}
            )
            print(rows[-1], file=sys.stderr)
    study.save("privacy_accuracy", rows)


def baselines(study: Study) -> None:
    """The same presets without privacy."""
    rows = []
    for name in study.available("ml-100k", "ml-1m"):
        train, test = study.split(name)
        error = _measured(private_offsets(), train, test, epsilon=NEARLY_NO_NOISE)["rmse"]
        rows.append({"data": name, "model": "offsets", "rmse": error})
        for preset in PRESETS if name == "ml-100k" else ["gp-nbm"]:
            predicted = nbm.fit(preset, train).predict(test, train)
            error = rating_scores(test.values, predicted)["rmse"]
            rows.append({"data": name, "model": preset, "rmse": error})
    study.save("privacy_baselines", rows)


def audits(study: Study) -> None:
    """Both attacks on ml-100k, against gp-nbm and the paper's basic model."""
    train, _ = study.split("ml-100k")

    def too_little_noise(model: Model, ratings: Ratings, items: Items, epsilon: float) -> Any:
        public = {"delta": DELTA, "scale": ratings.scale, "catalog": items}
        return nbm.release(model, ratings, epsilon=NEARLY_NO_NOISE, **public)

    set_ups: list[tuple[str, Any, dict[str, Any]]] = [
        *(("gp-nbm", "private-map", {"epsilon": epsilon}) for epsilon in (1, 10)),
        ("gp-nbm", "private-sgld", {"epsilon": 3}),
        *(("pnbm", "one-sample", {"epsilon": epsilon}) for epsilon in (1, 10)),
        ("pnbm", too_little_noise, {"epsilon": 1}),
        ("pnbm", "map", {}),
        ("pnbm", "posterior", {"temperature": 1}),
        ("gp-nbm", "map", {}),
    ]
    rows, curves = [], []
    for preset, method, settings in set_ups[::4] if study.quick else set_ups:
        result = audit(preset, train, method=method, delta=DELTA, **settings)
        name = method if isinstance(method, str) else "broken"
        label: dict[str, Any] = {"model": preset, "method": name}
        label |= {"temperature": settings.get("temperature"), "epsilon": settings.get("epsilon")}
        rows += [label | row for row in result.summary().to_dict("records")]
        curves.append((_name(label), result.roc()))
        study.save("privacy_audit", rows)  # each time, as the last set-ups take longest
        study.save_figure("privacy_roc", _roc_figure(curves))


def figures(study: Study) -> None:
    """Drawn from the tables that the other parts wrote."""
    private, plain, audited = (
        pd.read_csv(study.output / f"privacy_{table}.csv")
        for table in ("accuracy", "baselines", "audit")
    )
    study.save_figure("privacy_accuracy", _accuracy_figure(private, plain))
    study.save_figure("privacy_audit", _audit_figure(audited))


def _plan(name: str, quick: bool) -> Iterator[tuple[str, str, float, int]]:
    """The default three times at each ε. On ml-1m the other set-ups get one run at one ε."""
    small = name == "ml-100k"
    epsilons = (10,) if quick else EPSILONS
    for epsilon in (0.3, *epsilons, 30) if small and not quick else epsilons:
        for preset in ("offsets", "gp-nbm"):
            repeated = not quick and (small or preset == "gp-nbm")
            yield preset, "private-map", epsilon, 3 if repeated else 1
    for preset in PRESETS if small and not quick else ("gp-nbm", "tanh-mpnbm"):
        for mechanism in MECHANISMS[preset == "gp-nbm" :]:
            for epsilon in epsilons if small else (10,):
                yield preset, mechanism, epsilon, 1


def _measured(model: Model | str, train: Ratings, test: Ratings, **options: Any) -> dict[str, Any]:
    # MovieLens numbers its films from one, and publishes their list.
    catalog = list(range(1, 3953 if train.n_items > 1682 else 1683))
    start = time.perf_counter()
    released = nbm.release(model, train, delta=DELTA, scale=(1, 5), catalog=catalog, **options)
    seconds = time.perf_counter() - start
    return rating_scores(test.values, released.predict(test, train)) | {"seconds": seconds}


def _peak_gb() -> float:
    """Of everything so far, predictions too: an upper bound for the latest release."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def _name(row: Any) -> str:
    setting = "".join(
        f", {symbol} = {row[key]:g}"
        for key, symbol in [("temperature", "T"), ("epsilon", "ε")]
        if pd.notna(row[key])
    )
    return f"{row['model']} {row['method']}{setting}"


def _accuracy_figure(private: pd.DataFrame, plain: pd.DataFrame) -> Figure:
    names = private["data"].unique()
    figure = Figure(figsize=(12, 3.6 * len(names) + 0.4), layout="constrained")
    grid = figure.subplots(len(names), 3, sharey="row", sharex="row", squeeze=False)
    for name, panels in zip(names, grid, strict=True):
        rows = private[private["data"] == name]
        for mechanism, axes in zip(MECHANISMS, panels, strict=True):
            shown = rows[(rows["mechanism"] == mechanism) | (rows["model"] == "offsets")]
            for model, line in shown.groupby("model", sort=False):
                axes.plot(line["epsilon"], line["rmse"], "o-", color=COLOURS[model], label=model)
            for row in plain[plain["data"] == name].itertuples():
                axes.axhline(row.rmse, color=COLOURS[row.model], linestyle=":")
            label = "nominal ε" if mechanism == "one-sample" else "ε"
            axes.set(xscale="log", xlabel=label, title=f"{name}, {mechanism}")
            axes.set_xticks(ticks := rows["epsilon"].unique(), [f"{tick:g}" for tick in ticks])
            axes.minorticks_off()
        panels[0].set_ylabel("test RMSE")
    title = "solid: private; dotted: without privacy"
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.suptitle(f"One user as the unit, δ = {DELTA:g} ({title})")
    return figure


def _audit_figure(audited: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for shift, (attack, rows) in zip((-0.2, 0.2), audited.groupby("attack"), strict=True):
        places = pd.RangeIndex(len(rows))
        axes.barh(places + shift, rows["epsilon_lower"], 0.4, label=f"audited: {attack}")
    axes.plot(rows["epsilon"], places, "k|", markersize=18, label="stated or nominal")
    axes.set_yticks(places, [_name(row) for _, row in rows.iterrows()])
    axes.set(xlabel="ε (audited: a 95% lower bound)", title="ml-100k")
    axes.invert_yaxis()
    axes.legend()
    return figure


def _roc_figure(curves: list[tuple[str, pd.DataFrame]]) -> Figure:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for attack, axes in zip(("membership", "canary"), figure.subplots(1, 2), strict=True):
        for number, (name, roc) in enumerate(curves):
            curve = roc[roc["attack"] == attack]
            style = "--" if "private" in name or "one-sample" in name else "-"
            rates = curve["false_positive_rate"], curve["true_positive_rate"]
            axes.plot(*rates, style, color=f"C{number}", label=name)
        axes.plot([0, 1], [0, 1], ":", color="0.6")
        axes.set(title=f"ml-100k, {attack}", xlabel="false positives", ylabel="true positives")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    Study.from_command_line("privacy", __doc__).run(accuracy, baselines, audits, figures)
