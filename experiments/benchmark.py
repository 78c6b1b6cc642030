"""Accuracy against whole-process time, beside Surprise, LensKit and myFM. Needs the peers extra."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayes_nbm as nbm
from bayes_nbm.metrics import rmse
from experiments.common import Study
from experiments.processes import measure

BASELINE_PEARSON = {"name": "pearson_baseline", "user_based": False}
SVD_PLUS = {"rank": 32, "implicit": True}
Entry = tuple[str, str, str, dict[str, Any]]  # library, setting, function, options
ENTRIES: list[Entry] = [
    ("bayes-nbm", "gp-nbm", "ours", {"model": "gp-nbm"}),
    ("bayes-nbm", "gp-nbm, fast", "ours", {"model": "gp-nbm", "fast": True}),
    ("bayes-nbm", "untrained", "ours", {"model": str(Path(__file__).with_name("untrained.toml"))}),
    ("bayes-nbm", "mpnbm", "ours", {"model": "mpnbm"}),
    ("bayes-nbm", "mpnbm, fast", "ours", {"model": "mpnbm", "fast": True}),
    (
        "Surprise",
        "KNNBaseline",
        "surprise",
        {"algorithm": "KNNBaseline", "sim_options": BASELINE_PEARSON},
    ),
    ("Surprise", "SVD", "surprise", {"algorithm": "SVD", "random_state": 0}),
    (
        "Surprise",
        "SVD, tuned",
        "surprise",
        {"algorithm": "SVD", "random_state": 0, "n_epochs": 40, "lr_all": 0.007, "reg_all": 0.05},
    ),
    ("LensKit", "item k-NN", "lenskit", {"scorer": "knn", "max_nbrs": 20}),
    ("LensKit", "ALS", "lenskit", {"scorer": "als"}),
    ("myFM", "MF rank 10, 20 sweeps", "myfm", {"rank": 10, "implicit": False, "iterations": 20}),
    ("myFM", "MF rank 32, 50 sweeps", "myfm", {"rank": 32, "implicit": False, "iterations": 50}),
    ("myFM", "SVD++, 30 sweeps", "myfm", SVD_PLUS | {"iterations": 30}),
    ("myFM", "SVD++, 200 sweeps", "myfm", SVD_PLUS | {"iterations": 200}),
]
CLOSE = [entry for entry in ENTRIES if entry[1] in ("untrained", "SVD, tuned")]


def peers(study: Study) -> None:
    """Each entry reads the same CSV files, fits and predicts, with nothing compiled beforehand."""
    name = study.available("ml-1m")[0]
    train, test = study.split(name)
    rows = []

    def record(library: str, setting: str, predictions: Any, *costs: Any) -> None:
        rows.append(
            {"library": library, "setting": setting}
            | {"rmse": rmse(test.values, np.clip(predictions, *train.scale))}
            | {
                "seconds": sum(c.seconds for c in costs),
                "gigabytes": max(c.gigabytes for c in costs),
            }
        )

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files, output = (folder / "train.csv", folder / "test.csv"), folder / "predictions.npy"
        for ratings, path in zip((train, test), files, strict=True):
            nbm.write_table(ratings.to_frame(), path)
        # The closest contests are run in rounds, so that a slow spell does not fall on one side.
        for entries in [ENTRIES] if study.quick else [CLOSE, ENTRIES, CLOSE]:
            for library, setting, function, options in entries:
                arguments = function, json.dumps(options), *files, output
                cost = measure("experiments.contestants", *arguments)
                record(library, setting, np.load(output), cost)
        for setting, flags in (
            ("gp-nbm", []),
            ("gp-nbm, fast", ["--fast"]),
            ("mpnbm", ["--model", "mpnbm"]),
        ):
            model, table, cache = folder / "model.nbm", folder / "out.csv", folder / setting
            for run in "first run", "second run":
                fit = measure("bayes_nbm", "fit", files[0], "-o", model, *flags, cache=cache)
                asked = model, files[1], "--history", files[0], "-o", table
                predict = measure("bayes_nbm", "predict", *asked, cache=cache)
                predictions = pd.read_csv(table)["prediction"]
                record("bayes-nbm commands", f"{setting}, {run}", predictions, fit, predict)
    runs = pd.DataFrame(rows).groupby(["library", "setting"], sort=False)
    spread = runs["seconds"].agg(runs="size", least_seconds="min", most_seconds="max")
    table = runs.median().join(spread).reset_index()
    table["myfm_ratio"] = table.query("library == 'myFM'")["seconds"].max() / table["seconds"]
    study.save_figure("benchmark", plot(study.save("benchmark", table), name))


def plot(table: pd.DataFrame, name: str) -> Figure:
    """A line joins each library's frontier: its settings that no quicker one matches."""
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.subplots()
    table = table.query("library != 'bayes-nbm commands'").reset_index(drop=True)
    for colour, (library, rows) in enumerate(table.groupby("library", sort=False)):
        rows = rows.sort_values("seconds")
        frontier = rows[rows["rmse"] <= rows["rmse"].cummin()]
        axes.plot(frontier["seconds"], frontier["rmse"], color=f"C{colour}")
        for letter, row in zip("abcdefgh", rows.itertuples(), strict=False):
            label = f"{letter}  {library}: {row.setting}"
            axes.plot(row.seconds, row.rmse, "o", color=f"C{colour}", markersize=11, label=label)
            axes.text(
                row.seconds, row.rmse, letter, color="white", ha="center", va="center", size=8
            )
    axes.set(xscale="log", xlabel="seconds to fit and predict, whole process")
    axes.set(ylabel=f"test RMSE on {name}")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center", frameon=False, fontsize="small", markerscale=0.7)
    return figure


if __name__ == "__main__":
    Study.from_command_line("benchmark", __doc__).run(peers)
