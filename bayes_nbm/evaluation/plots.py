"""Figures of a fitted model. Each function returns a Matplotlib `Figure`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayes_nbm.data import read_ratings
from bayes_nbm.errors import InputError
from bayes_nbm.evaluation.scoring import coverage_by_quartile
from bayes_nbm.files import StrPath, replacing
from bayes_nbm.model.predictive import Stars, nearest
from bayes_nbm.progress import without_notices
from bayes_nbm.recommender.explanation import Explanation
from bayes_nbm.recommender.history_reading import read_history
from bayes_nbm.recommender.intervals import caption
from bayes_nbm.recommender.naming import find_items, item_columns
from bayes_nbm.recommender.recommender import Recommender
from bayes_nbm.text import printable

BLUE, ORANGE, GREY = "#2b6cb0", "#dd6b20", "#718096"
FORMATS = (".png", ".svg", ".pdf")
TAILS = (0.005, 0.025, 0.05, 0.1, 0.25)
LONGEST_LABEL = 48
MOST_BARS = 100


def learning_curve(fitted: Recommender) -> Figure:
    """The loss in each epoch and, after early stopping, the validation error."""
    curve = pd.DataFrame(fitted.report.get("curve") or []).dropna(axis=1, how="all")
    names = {"loss": "loss for each rating", "validation_rmse": "validation RMSE"}
    shown = [name for name in names if name in curve]
    if not shown or "epoch" not in curve:
        raise InputError("this model holds no learning curve; only a trained MAP fit does")
    figure, panels = _figure(f"Training of {fitted.model.name}", len(shown))
    for axes, name in zip(panels, shown, strict=True):
        axes.plot(curve["epoch"], curve[name], "o-", color=BLUE, markersize=4)
        axes.set(xlabel="epoch", ylabel=names[name])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if "best_epoch" in fitted.report:
            axes.axvline(fitted.report["best_epoch"], color=GREY, linestyle=":", label="chosen")
            axes.legend(frameon=False)
    return figure


def calibration(fitted: Recommender, test: Any, history: Any) -> Figure:
    """Predictions against ratings, each value's share, each tail, and coverage by quartile."""
    test, history = read_ratings(test), read_history(fitted, history)
    quartiles = coverage_by_quartile(fitted, test, history)
    with without_notices():
        law = fitted.predictive(test, history)
    figure, (means, shares, levels, groups) = _figure(f"Calibration of {fitted.model.name}", 4)

    expected = np.clip(law.mean, *fitted.scale)
    tenths = np.array_split(np.argsort(expected), min(10, len(test)))
    points = np.array([(expected[rows].mean(), test.values[rows].mean()) for rows in tenths])
    means.plot(*points.T, "o-", color=BLUE)
    means.axline((expected.mean(),) * 2, slope=1, color=GREY, linestyle=":")
    means.set(xlabel="prediction, by tenths", ylabel="mean rating")

    values = law.values if isinstance(law, Stars) else np.linspace(*fitted.scale, 11)
    higher = [law.above(middle).mean() for middle in (values[1:] + values[:-1]) / 2]
    seen = np.bincount(nearest(values, test.values), minlength=len(values)) / len(test)
    shares.bar(values, seen, 0.8 * np.diff(values).min(), color=BLUE, label="observed")
    shares.plot(values, -np.diff([1, *higher, 0]), "o", color=ORANGE, label="predicted")
    shares.set(xlabel="rating", ylabel="share of the ratings")
    shares.legend(frameon=False)

    below = [np.mean(test.values < np.clip(law.bound(tail), *fitted.scale)) for tail in TAILS]
    above = [np.mean(test.values > np.clip(law.bound(1 - tail), *fitted.scale)) for tail in TAILS]
    levels.plot(TAILS, below, "o-", color=BLUE, label="below the interval")
    levels.plot(TAILS, above, "o-", color=ORANGE, label="above it")
    levels.axline((0, 0), slope=1, color=GREY, linestyle=":")
    levels.set(xlabel="probability of each tail", ylabel="ratings in it")
    levels.legend(frameon=False)

    for (by, part), colour in zip(quartiles.groupby("by"), (BLUE, ORANGE), strict=True):
        groups.plot(part["quartile"], part["coverage"], "o-", color=colour, label=by)
    groups.axhline(0.9, color=GREY, linestyle=":")
    groups.set(xlabel="quartile, from fewest ratings", ylabel="ratings inside the 90% interval")
    groups.set(xticks=[1, 2, 3, 4], ylim=(min(0.8, quartiles["coverage"].min() - 0.01), 1))
    groups.legend(frameon=False)
    for axis in shares.yaxis, levels.xaxis, levels.yaxis, groups.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def layer_weights(fitted: Recommender) -> Figure:
    """Each layer's share of the similarity, with 90% credible intervals if there are draws."""
    shares = fitted.layer_shares().sort_values("share", ascending=False)
    figure, (axes,) = _figure(f"Layers of {fitted.model.name}", bars=len(shares))
    _bars(axes, shares["layer"], shares["share"], intervals=shares)
    axes.set_xlabel("share of the similarity among the most rated items")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def neighbourhood(fitted: Recommender, item: Any, *, n: int = 15) -> Figure:
    """The `n` items most similar to `item`, an id or a title."""
    similar = fitted.similar_items(item, n=n)
    (name,) = _names(pd.DataFrame(item_columns(fitted, find_items(fitted, [item]))))
    figure, (axes,) = _figure(f"Nearest to {name}", bars=len(similar))
    _bars(axes, _names(similar), similar["similarity"], intervals=similar)
    axes.set_xlabel("similarity")
    return figure


def explanation(explained: Explanation) -> Figure:
    """The steps from the baseline to the prediction: by neighbour, and by layer."""
    neighbours, layers = explained.neighbours, explained.layers
    rated = zip(_names(neighbours), neighbours["rating"], strict=True)
    steps = {
        "by neighbour": (
            [*(name if np.isnan(r) else f"{name}, rated {r:g}" for name, r in rated), "all others"],
            np.append(neighbours["contribution"], explained.remainder),
        ),
        "by layer": (list(layers["layer"]), layers["contribution"].to_numpy()),
    }
    if abs(explained.link) > 1e-3 * np.abs(layers["contribution"]).sum() > 0:
        steps["by layer"] = [*layers["layer"], "link"], [*layers["contribution"], explained.link]
    title = (
        f"{_label(explained.title or explained.item)} for user {_label(explained.user)}: "
        f"from a baseline of {explained.baseline:.2f} to {explained.prediction:.2f}"
    )
    figure, panels = _figure(title, 2, bars=max(len(names) for names, _ in steps.values()))
    for axes, (heading, (names, sizes)) in zip(panels, steps.items(), strict=True):
        axes.use_sticky_edges = False
        _bars(axes, names, sizes, left=explained.baseline + np.cumsum(sizes) - sizes)
        axes.axvline(explained.baseline, color=GREY, linestyle=":")
        axes.axvline(explained.prediction, color="black", linewidth=1)
        axes.set(xlabel=f"{'score' if explained.p_liked is None else 'rating'}, {heading}")
    return figure


def require_format(path: StrPath) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"the name of a figure must end in {', '.join(FORMATS)}, unlike {path}")


def save(figure: Figure, path: StrPath) -> None:
    """Write PNG, SVG or PDF, by the name's ending, atomically."""
    require_format(path)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130, format=Path(path).suffix[1:].lower())


def _figure(title: str, panels: int = 1, bars: int | None = None) -> tuple[Figure, list[Axes]]:
    if bars is not None and bars > MOST_BARS:
        raise InputError(f"a figure holds {MOST_BARS} bars at most, not {bars:,}; lower n")
    size = (1 + 4 * panels, 3.8) if bars is None else (4 + 4 * panels, 1.4 + 0.28 * bars)
    figure = Figure(size, layout="constrained")
    figure.suptitle(printable(title), parse_math=False)
    all_axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, all_axes


def _bars(
    axes: Axes, names: Iterable[str], sizes: Any, left: Any = 0, intervals: Any = None
) -> None:
    places = np.arange(len(sizes))
    axes.barh(
        places, sizes, left=left, color=np.where(np.asarray(sizes) < 0, ORANGE, BLUE).tolist()
    )
    if intervals is not None:
        axes.hlines(places, intervals["lower"], intervals["upper"], color="black")
        axes.set_title(caption(intervals["note"]), loc="left", fontsize="small", color=GREY)
    axes.set_yticks(places, list(names), parse_math=False)
    axes.set_ylim(len(sizes) - 0.4, -0.6)


def _names(table: pd.DataFrame) -> list[str]:
    """Titles, and ids where there are none."""
    titles = table.get("title", table["item"])
    return [_label(b if pd.isna(a) else a) for a, b in zip(titles, table["item"], strict=True)]


def _label(value: Any) -> str:
    text = printable(value)
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"
