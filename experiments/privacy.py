"""How free is the privacy of a posterior draw? Accuracy against ε, and stated against audited ε.

Releases use the system's entropy, as published ones do, so no two runs give the same figures.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import pandas as pd
from matplotlib.figure import Figure

import bayes_nbm as nbm
from bayes_nbm.data import Items, Ratings
from bayes_nbm.model import Model
from bayes_nbm.model.presets import PRESETS
from bayes_nbm.privacy import Curator, audit
from bayes_nbm.privacy.forms import private_offsets
from experiments.common import Study

DELTA = 1e-5
EPSILONS = (1, 3, 10)
MECHANISMS = ("private-map", "private-sgld", "one-sample")
PURPOSES = ("moments", "counts", "co-occurrence", "offsets", "training")
NEARLY_NO_NOISE = 1e4
COLOURS = dict(zip([*PRESETS, "offsets"], ["C0", "C1", "C2", "C3", "0.4"], strict=True))


def accuracy(study: Study) -> None:
    """Test error and lists of each preset and mechanism."""
    rows = []
    for name in study.available("ml-100k", "ml-1m", "gowalla"):
        train, test = study.split(name)
        for preset, settings, runs in _plan(name, study.quick):
            model = private_offsets() if preset == "offsets" else preset
            lists = preset == "gp-nbm" and settings.get("mechanism") is None
            found = pd.DataFrame(
                _measured(model, train, test, lists, settings) for _ in range(runs)
            )
            row = {"data": name, "model": preset, "mechanism": "private-map", "lists": 0.5}
            spreads = found.filter(["rmse", "ndcg"]).std().add_suffix("_sd")
            rows.append(row | settings | {"runs": runs} | dict(found.mean()) | dict(spreads))
            print(rows[-1], file=sys.stderr)
    study.save("privacy_accuracy", rows)


def baselines(study: Study) -> None:
    """The same presets without privacy."""
    rows = []
    for name in study.available("ml-100k", "ml-1m"):
        train, test = study.split(name)
        error = _measured(private_offsets(), train, test, False, {"epsilon": NEARLY_NO_NOISE})
        rows.append({"data": name, "model": "offsets", "rmse": error["rmse"]})
        for preset in ("gp-nbm", "pnbm", "tanh-mpnbm") if name == "ml-100k" else ["gp-nbm"]:
            scores = nbm.evaluate(nbm.fit(preset, train), test, train)
            rows.append({"data": name, "model": preset, "rmse": scores["rmse"]})
    study.save("privacy_baselines", rows)


def audits(study: Study) -> None:
    """All attacks on ml-100k, against gp-nbm and the paper's basic model."""
    train, _ = study.split("ml-100k")

    def too_little_noise(model: Model, ratings: Ratings, items: Items, epsilon: float) -> Any:
        public = {"delta": DELTA, "scale": ratings.scale, "catalog": items}
        return nbm.release(model, ratings, epsilon=NEARLY_NO_NOISE, **public)

    set_ups: list[tuple[str, Any, dict[str, Any]]] = [
        *(("gp-nbm", "private-map", {"epsilon": epsilon}) for epsilon in (1, 10)),
        ("gp-nbm", "private-sgld", {"epsilon": 3}),
        ("pnbm", "one-sample", {"epsilon": 3}),
        ("gp-nbm", too_little_noise, {"epsilon": 1}),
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


def faults(study: Study) -> None:
    """The default release at ε = 3, with the noise of one kind of query taken out."""
    train, rows, noised = study.split("ml-100k")[0], [], Curator._noised
    for purpose in ["training"] if study.quick else PURPOSES:

        def faulty(self: Curator, asked: str, sums: Any, purpose: str = purpose) -> Any:
            return sums if asked == purpose else noised(self, asked, sums)

        with patch.object(Curator, "_noised", faulty):
            summary = audit("gp-nbm", train, method="private-map", epsilon=3).summary()
        rows += [{"without_noise": purpose} | row for row in summary.to_dict("records")]
    study.save("privacy_faults", rows)


def figures(study: Study) -> None:
    """Drawn from the tables that the other parts wrote."""
    private, plain, audited = (
        pd.read_csv(study.output / f"privacy_{table}.csv")
        for table in ("accuracy", "baselines", "audit")
    )
    study.save_figure("privacy_accuracy", _accuracy_figure(private, plain))
    study.save_figure("privacy_audit", _audit_figure(audited))


def _plan(name: str, quick: bool) -> Iterator[tuple[str, dict[str, Any], int]]:
    """The default three times at each ε, and likewise with all on ratings; the others once."""
    for epsilon in (10,) if quick else EPSILONS:
        budget: dict[str, Any] = {"epsilon": epsilon}
        yield "gp-nbm", budget, 1 if quick else 3
        if name == "gowalla":
            continue
        yield "gp-nbm", budget | {"lists": 0}, 1 if quick else 3
        yield "gp-nbm", budget | {"lists": 1}, 1
        yield "offsets", budget, 1
        for preset in ("gp-nbm", "pnbm", "tanh-mpnbm") if name == "ml-100k" else ():
            for mechanism in MECHANISMS[preset == "gp-nbm" :]:
                yield preset, budget | {"mechanism": mechanism, "lists": 0}, 1


def _measured(
    model: Model | str, train: Ratings, test: Ratings, lists: bool, settings: dict[str, Any]
) -> dict[str, Any]:
    # The makers number their items without gaps, and publish the list.
    last, rated = (
        max(int(item) for part in (train, test) for item in part.item_ids.text),
        train.kind == "ratings",
    )
    public = {
        "delta": DELTA,
        "scale": (1, 5) if rated else None,
        "catalog": [*range(int(rated), last + 1)],
    }
    released = nbm.release(model, train, **public | settings)
    n = (10 if rated else 20) if lists else None
    scores = nbm.evaluate(released, test, train, n=n, baselines=False)
    if lists:  # The same release, with its noised counts in place of its choice output.
        popular = nbm.evaluate(replace(released, chooser=None), test, train, n=n, baselines=False)
        scores["popularity_ndcg"] = popular["ndcg"]
    kept = "rmse", "log_probability", "coverage", "ndcg", "popularity_ndcg"
    return {name: scores[name] for name in kept if name in scores}


def _name(row: Any) -> str:
    setting = "".join(
        f", {symbol} = {row[key]:g}"
        for key, symbol in [("temperature", "T"), ("epsilon", "ε")]
        if pd.notna(row[key])
    )
    return f"{row['model']} {row['method']}{setting}"


def _accuracy_figure(private: pd.DataFrame, plain: pd.DataFrame) -> Figure:
    """Above, each mechanism's ratings on ml-100k; below, the default's lists on each data set."""
    figure = Figure(figsize=(12, 7.6), layout="constrained")
    errors, lists = figure.subplots(2, 3)
    rows = private.query("data == 'ml-100k' and (lists == 0 or model == 'offsets')")
    for mechanism, axes in zip(MECHANISMS, errors, strict=True):
        shown = rows[(rows["mechanism"] == mechanism) | (rows["model"] == "offsets")]
        for model, line in shown.groupby("model", sort=False):
            axes.plot(line["epsilon"], line["rmse"], "o-", color=COLOURS[model], label=model)
        for row in plain[plain["data"] == "ml-100k"].itertuples():
            axes.axhline(row.rmse, color=COLOURS[row.model], linestyle=":")
        axes.set(title=f"ml-100k, {mechanism}", ylabel="test RMSE; dotted without privacy")
    usual = private.query("lists == 0.5").dropna(subset="ndcg").groupby("data", sort=False)
    for (name, line), axes in zip(usual, lists, strict=False):
        axes.plot(line["epsilon"], line["ndcg"], "o-", label="default release")
        axes.plot(line["epsilon"], line["popularity_ndcg"], "o-", color="0.4", label="popularity")
        axes.set(title=f"{name}, lists", ylabel="nDCG", ylim=0)
    for axes in figure.axes:
        axes.set(xscale="log", xlabel="ε")
        axes.set_xticks(EPSILONS, map(str, EPSILONS))
        axes.minorticks_off()
    for axes in errors[0], lists[0]:
        axes.legend(frameon=False)
    figure.suptitle(f"One user as the unit, δ = {DELTA:g}")
    return figure


def _audit_figure(audited: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    named = audited.assign(name=[_name(row) for _, row in audited.iterrows()])
    rows = named.loc[named.groupby("name", sort=False)["epsilon_lower"].idxmax()]
    places = pd.RangeIndex(len(rows))
    axes.barh(places, rows["epsilon_lower"], 0.6, label="audited, by the strongest attack")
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
    Study.from_command_line("privacy", __doc__).run(accuracy, baselines, audits, faults, figures)
