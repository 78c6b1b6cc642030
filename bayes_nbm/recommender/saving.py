"""A fitted model to and from the header and arrays of a file, of this format or an earlier one."""

from typing import Any

import jax
import numpy as np

from bayes_nbm.data import Ids
from bayes_nbm.errors import InputError
from bayes_nbm.files import StrPath
from bayes_nbm.model import Model
from bayes_nbm.model.choice.chooser import Chooser
from bayes_nbm.model.means import IMPLICIT_OWN
from bayes_nbm.model.tables import ITEM, PAIR, Tables
from bayes_nbm.recommender import storage
from bayes_nbm.recommender.posterior import Posterior

NUMBERS = ("centre", "unit", "unsampled", "calibration")


def save(posterior: Posterior, path: StrPath) -> None:
    ids, titles = posterior.item_ids, posterior.titles
    header: dict[str, Any] = {"model": posterior.model.to_config(), "n_items": len(ids)}
    header |= {name: getattr(posterior, name) for name in ("n_draws", "scale", "report", *NUMBERS)}
    texts: dict[str, Any] = {
        "ids": (ids.labels if ids.labels.dtype.kind in "iu" else ids.text).tolist(),
        "titles": None if titles is None else titles.tolist(),
    }
    texts["tags"], header["order"] = posterior.tags, posterior.order
    choice: dict[str, np.ndarray] = {}
    if posterior.chooser is not None:
        header["choice"], choice = posterior.chooser.stored()
    arrays = {k: v for k, v in posterior.transforms.items() if isinstance(v, np.ndarray)}
    others = {k: v for k, v in posterior.transforms.items() if k not in arrays}
    groups: dict[str, Any] = {"features": posterior.features, "draws": posterior.draws}
    groups |= {"items": storage.encoded(texts), "transforms": arrays, "choice": choice}
    storage.write(path, header, groups | {"vocabularies": storage.encoded(others)})


def load[P: Posterior](kind: type[P], path: StrPath) -> P:
    header, groups = storage.read(path)
    try:
        if header["format"] == 1:
            _from_format_1(header["model"], groups)
        texts = storage.decoded(groups["items"])
        posterior = kind(
            model=Model(**header["model"]),
            item_ids=Ids(texts["ids"]),
            titles=None if texts["titles"] is None else np.array(texts["titles"], object),
            scale=(header["scale"][0], header["scale"][1]),
            features=Tables(groups["features"]),
            draws=groups.get("draws", {}),
            report=header["report"],
            transforms=groups.get("transforms", {})
            | storage.decoded(groups.get("vocabularies", {})),
            tags=texts.get("tags", {}),
            chooser=Chooser.restored(header["choice"], groups["choice"])
            if "choice" in header
            else None,
            order=header.get("order", "expected"),
            **{name: header[name] for name in NUMBERS},
        )
        if header["format"] == 1:  # It has no checksum.
            _require_sound(posterior, header)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise InputError(f"{path} does not hold a model that can be used: {cause}") from None
    return posterior


def _from_format_1(model: dict[str, Any], groups: storage.Groups) -> None:
    features = groups["features"]
    groups["features"] = {key.replace(".footprint", ".loadings"): a for key, a in features.items()}
    earlier = {"student-t": {"tails": "normal"}, "tanh": {"centre": "midpoint"}}
    model["likelihood"] |= earlier.get(model["likelihood"]["kind"], {})
    if f"item/{model['mean'].get('taste')}.own" not in groups.get("draws", {}):
        model["mean"].pop("taste", None)  # A name that fitted no layer was ignored.
    if model["mean"].get("implicit_own") == 0:
        groups["draws"].pop(IMPLICIT_OWN, None)  # It had no effect.


def _require_sound(posterior: Posterior, header: dict[str, Any]) -> None:
    """Raise unless the arrays are all that the model needs, and could have come from a fit."""
    model, features, n_items = posterior.model, posterior.features, len(posterior.item_ids.text)
    if n_items != header["n_items"] or (
        posterior.titles is not None and len(posterior.titles) != n_items
    ):
        raise ValueError("its ids, titles and header disagree on the number of items")
    shapes = {k: (header["n_draws"], *one.shape) for k, one in model.latents(features).items()}
    for key in shapes.keys() | posterior.draws.keys():
        if posterior.draws[key].shape != shapes[key]:
            raise ValueError(f"{key} has the wrong shape")
    if Tables.candidates in features and (lost := model.rule.indices - features.keys()):
        raise KeyError(min(lost))
    n_pairs = {len(array) for array in features.along(PAIR).values()}
    if n_pairs and Tables.candidates not in features:
        n_pairs.add(n_items * (n_items + 1) // 2)
    if {len(a) for a in features.along(ITEM).values()} != {n_items + 1} or len(n_pairs) > 1:
        raise ValueError("its arrays disagree on the number of items")
    for key, array in (features | posterior.draws).items():
        # Standardised numbers are small, and a damaged float is seldom so.
        low, high = (0, 1e9) if key == Tables.count else (-1e9, 1e9)
        if key in model.rule.indices:
            low, high = 0, max(n_pairs) - 1 if key == Tables.slots else n_items
        kind = np.int32 if key in model.rule.indices else np.float32
        if array.dtype != kind or (array.size and not low <= array.min() <= array.max() <= high):
            raise ValueError(f"{key} holds impossible values")

    def use(given: Tables) -> Any:
        tables, one = model.tables(given, {}), np.zeros(1, int)
        baseline = model.mean.baseline(tables, model.mean.loadings(tables), tables.count)
        return model.likelihood.response(baseline, tables), model.rule.similarities(
            model, tables, one, one
        )

    jax.eval_shape(use, features | {key: array[0] for key, array in posterior.draws.items()})
