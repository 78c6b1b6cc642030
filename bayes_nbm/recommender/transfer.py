"""Carrying a fitted model over to other items: as the start of a fit, or to serve new ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm.data import Items
from bayes_nbm.errors import InputError
from bayes_nbm.model import Problem
from bayes_nbm.model.evidence import Evidence, Source
from bayes_nbm.model.rules import pairs
from bayes_nbm.model.tables import ITEM, PAIR, Axis, Tables, Values
from bayes_nbm.recommender.naming import tagged_rows
from bayes_nbm.recommender.posterior import Posterior


def continuing(earlier: Posterior | None, evidence: Evidence) -> Evidence:
    """`evidence`, set to give features that the latents of the `earlier` model fit."""
    if earlier is None:
        return evidence
    rows = np.r_[earlier.rows(evidence.ids), -1]
    by_item = Tables({key: array[rows] for key, array in earlier.features.along(ITEM).items()})
    return replace(evidence, earlier=by_item, transforms=dict(earlier.transforms))


def start_from(earlier: Posterior, problem: Problem, start: Values, draw: int = -1) -> Values:
    """`start`, with the `earlier` model's values wherever it has the same latent, item or pair."""
    rows = np.r_[problem.evidence.ids.codes(earlier.item_ids), problem.evidence.n_items - 1]
    places: dict[Axis, Any] = {ITEM: rows}
    if earlier.features.along(PAIR) and problem.features.along(PAIR):
        places[PAIR] = pairs.moved(earlier.features, rows, problem.features)
    values, shared = dict(start), False
    for key in start.keys() & earlier.draws.keys():
        old, place = earlier.draws[key][draw], places.get(Axis.of(key))
        if place is None and old.shape == start[key].shape:
            values[key], shared = np.array(old), True
        elif place is not None and old.shape[1:] == start[key].shape[1:]:
            values[key], shared = start[key].copy(), shared or (place[:-1] >= 0).any()
            values[key][place[place >= 0]] = old[place >= 0]
    if start and not shared:
        raise InputError("start: that model shares no latent with this one")
    return values


def with_items[P: Posterior](posterior: P, items: Items) -> P:
    """Each new item starts as an unknown one, and then gets the features of its own data."""
    model, ids = posterior.model, posterior.item_ids.extended(items.ids)
    if posterior.features.along(PAIR) or any(kernel.reads is None for kernel in model.kernels):
        raise InputError(
            "this model cannot describe new items by their data alone; update it with the ratings "
            "too, or fit it again"
        )
    rows, side = np.r_[posterior.rows(ids), -1], items.reindex(ids)
    features = posterior.features | {k: a[rows] for k, a in posterior.features.along(ITEM).items()}
    features |= item_vectors(posterior, side, revise=False)
    chooser, (titles, tags) = posterior.chooser, names(posterior, side, revise=False)
    if chooser is not None and model.choice is not None:
        chooser = chooser.widened(len(ids), model.choice.described(features))
    return replace(
        posterior,
        chooser=chooser,
        tags=tags,
        item_ids=ids,
        titles=titles,
        features=model.described(_without_ratings(posterior, side), features),
        draws={k: a[:, rows] if Axis.of(k) is ITEM else a for k, a in posterior.draws.items()},
    )


def item_vectors(posterior: Posterior, side: Items, *, revise: bool) -> Tables:
    """The model's vectors of item data, for the items of `side`. Those that it describes get
    theirs from it if they are new or, with `revise`, in any case."""
    rows, evidence = np.r_[posterior.rows(side.ids), -1], _without_ratings(posterior, side)
    result, replaced = Tables(), revise | (rows == len(posterior.item_ids))
    for kernel in posterior.model.kernels:
        if kernel.reads is Source.ITEM_DATA and kernel.key not in posterior.features:
            raise InputError(f"the model keeps no vectors of its {kernel.kind} data; fit it again")
        if kernel.reads in (Source.RATINGS, Source.COUNTS) or kernel.key not in posterior.features:
            continue
        result[kernel.key] = vectors = np.asarray(posterior.features[kernel.key])[rows]
        if kernel.reads is not Source.NOTHING and kernel.available(evidence):
            fresh = np.asarray(kernel.features(evidence, Tables())[kernel.key])
            if evidence.transforms.keys() - posterior.transforms.keys():
                raise InputError(
                    f"the model keeps no transform for this {kernel.kind} data; fit it again"
                )
            described = replaced & fresh.any(axis=1)
            vectors[described] = fresh[described]
    return result


def names(
    posterior: Posterior, side: Items, *, revise: bool
) -> tuple[np.ndarray | None, dict[str, list[int]]]:
    """The titles and tags of the items of `side`, chosen as in `item_vectors`."""
    rows, places = posterior.rows(side.ids), side.ids.codes(posterior.item_ids)
    replaced = revise | (rows == len(posterior.item_ids))
    titles = side.titles if posterior.titles is None else np.append(posterior.titles, None)[rows]  # type: ignore[call-overload]
    if side.titles is not None and titles is not None:
        titles = np.where(replaced & pd.notna(side.titles), side.titles, titles)
    retagged = replaced & (side.tags is not None and np.diff(side.tags.indptr) > 0)
    tags = {
        name: places[old][~retagged[places[old]]].tolist() for name, old in posterior.tags.items()
    }
    for name, tagged in tagged_rows(side).items():
        tags.setdefault(name, []).extend(row for row in tagged if retagged[row])
    return titles, tags


def _without_ratings(posterior: Posterior, side: Items) -> Evidence:
    blank = np.zeros(len(side) + 1)
    return Evidence(side, 0, 1, blank, blank, (0, 0), transforms=dict(posterior.transforms))
