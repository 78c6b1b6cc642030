"""A fitted model, brought up to date with the ratings as they are now."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_nbm.data import Items, Ratings, read_items, read_ratings
from bayes_nbm.data.table import notice
from bayes_nbm.errors import InputError
from bayes_nbm.inference.devices import DeviceChoice, Devices
from bayes_nbm.inference.map import generator, train
from bayes_nbm.inference.training import Training
from bayes_nbm.model.evidence import Evidence, Source
from bayes_nbm.recommender import transfer
from bayes_nbm.recommender.recommender import Recommender

GENTLE_RATE = 0.5  # of the usual learning rate
LEAST_EPOCHS = 0.2  # as a share of a whole training's; new items need so many
# Each short update leaves the fit a little further from a new one's. So once this share of the
# ratings has changed since the last whole training, there is another.
MOST_CHANGED = 0.2
REVALIDATED = 1.5  # once the ratings have grown so much, the number of epochs is chosen again


def update(
    fitted: Recommender,
    ratings: Any = None,
    items: Any = None,
    *,
    seed: int = 0,
    progress: bool | None = None,
    devices: DeviceChoice = None,
    **training: Any,
) -> Recommender:
    """Go on from a MAP fit. Other keywords are those of `Training`.

    ratings: all of them as they are now, old and new. Without any, `items` are only added.
    items: item data that are new or have changed. What the model knew of the others stays.
    """
    if not isinstance(fitted, Recommender):
        raise InputError(f"update takes a fitted model, such as one from load, not {fitted!r}")
    if ratings is None:
        if items is None:
            raise InputError("give the ratings as they are now, or item data, or both")
        return fitted.with_items(items)
    _require_map_fit(fitted)
    ratings, side = _on_scale_of(fitted, read_ratings(ratings)), items
    if side is not None:
        side = read_items(side)
        side.require_matching(ratings.item_ids.extended(fitted.item_ids))
    known = fitted.item_ids if side is None else fitted.item_ids.extended(side.ids)
    evidence = Evidence.exact(ratings, Items(known) if side is None else side.reindex(known))
    evidence = transfer.continuing(fitted, evidence)
    evidence = replace(evidence, given=transfer.item_vectors(fitted, evidence.items, revise=True))
    model = fitted.model.adapted(evidence)
    if lost := [layer.name for layer in fitted.model.layers if layer not in model.layers]:
        raise InputError(
            f"the layers {', '.join(lost)} need their data again, such as the ratings' times; "
            "to do without them, use fit"
        )
    if side is not None and not any(k.reads is Source.ITEM_DATA for k in model.kernels):
        notice("the model has no layer of item data, and keeps only titles and tags; see fit")
    settings, changed = _training(fitted, evidence)
    attempt = Training(**settings | training).completed(model, evidence)
    start, on = None if changed is None else fitted, Devices.of(devices)
    new = train(model, evidence, attempt, generator(seed), on, start=start, progress=progress)
    report = new.report | {"seed": int(seed), "updates": fitted.report.get("updates", 0) + 1}
    report["changed_since_training"] = changed or 0.0
    report |= {} if attempt.validation else {"first_training": _trained(fitted)}
    titles, tags = transfer.names(fitted, evidence.items, revise=True)
    calibration = new.calibration if attempt.validation else fitted.calibration
    return replace(new, report=report, titles=titles, tags=tags, calibration=calibration)


def _require_map_fit(fitted: Recommender) -> None:
    if "privacy" in fitted.report:
        raise InputError(
            "a private release cannot be updated: reading the ratings again would spend privacy "
            "that its statement does not count; make a new release, and add the two with budget"
        )
    if fitted.report.get("method") != "map":
        raise InputError(
            "only a MAP fit can be updated; to go on from draws, use sample(..., start=fitted)"
        )


def _on_scale_of(fitted: Recommender, ratings: Ratings) -> Ratings:
    if ratings.kind != fitted.choosing.kind:
        raise InputError(
            f"the model was fitted on {fitted.choosing.kind}, but these are {ratings.kind}; use fit"
        )
    if ratings.scale_declared or not fitted.model.rated:
        return ratings
    ends = (*fitted.scale, *ratings.scale)
    if max(ends) - min(ends) > 1.5 * np.ptp(fitted.scale) > 0:
        raise InputError(
            "the ratings run from {:g} to {:g}, ".format(*ratings.scale)
            + "but the model's scale is {:g} to {:g}; give --scale, or use fit".format(
                *fitted.scale
            )
        )
    if (scale := (min(ends), max(ends))) != fitted.scale:
        notice("the scale now runs from {:g} to {:g}; to refuse that, give --scale".format(*scale))
    return replace(ratings, scale=scale)


def _trained(fitted: Recommender) -> dict[str, Any]:
    """The settings with which the model was first fitted."""
    if "first_training" in fitted.report:
        return dict(fitted.report["first_training"])
    settings = dict(fitted.report.get("training", {}))
    if settings.get("optimiser") == "optax":  # A file cannot keep it.
        del settings["optimiser"], settings["gradient"]
    if "best_epoch" in fitted.report:
        settings["epochs"] = fitted.report["best_epoch"]
    return settings | {
        "stopped_early": "best_epoch" in fitted.report,
        "n_ratings": fitted.report.get("n_ratings", 0),
    }


def _training(fitted: Recommender, evidence: Evidence) -> tuple[dict[str, Any], float | None]:
    """The settings of an update and, unless it starts anew, the share changed since one did."""
    settings = _trained(fitted) | {"validation": 0, "fast": False}  # its parts are lean already
    before = np.r_[fitted.features.count[:-1].astype(float), 0][fitted.rows(evidence.ids)]
    counts = evidence.counts[:-1]
    if 2 * counts.sum() < before.sum():
        raise InputError(
            f"these are {counts.sum():,} {evidence.ratings.kind}, and the model was fitted on "
            f"{before.sum():,.0f}; give all of them, old and new, or use fit"
        )
    grown = counts.sum() > REVALIDATED * settings.pop("n_ratings")
    if settings["stopped_early"] and (grown or not settings["epochs"]):
        settings |= {"epochs": None, "validation": None}
    # Where stopping early is what holds the fit back, each further epoch would overfit it.
    if settings.pop("stopped_early") or not (settings.get("epochs") and settings["learning_rate"]):
        return settings, None
    changed = float(np.abs(counts - before).sum() / counts.sum())
    if (in_all := changed + fitted.report.get("changed_since_training", 0)) > MOST_CHANGED:
        return settings, None
    settings["epochs"] = max(round(max(2 * changed, LEAST_EPOCHS) * settings["epochs"]), 1)
    settings["learning_rate"] *= GENTLE_RATE
    return settings, in_all
