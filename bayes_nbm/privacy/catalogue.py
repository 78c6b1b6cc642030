"""The public inputs of a release, and the ratings in their terms."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm.data import Ids, Items, Ratings, read_items, read_ratings
from bayes_nbm.data.ratings import Scale, checked_scale
from bayes_nbm.data.storage import same_table
from bayes_nbm.data.table import counted, notice
from bayes_nbm.errors import InputError


def public_items(catalog: Any, items: Any = None) -> Items:
    """The catalogue in its own order, with the side data of `items`, or else with its own."""
    if catalog is None:
        raise InputError("a release needs a catalogue: the public list of items")
    listed = _public(catalog)
    if items is None:
        return listed
    side = _public(items)
    side.require_matching(listed.ids)
    side = side.reindex(listed.ids)
    return replace(side, titles=listed.titles) if side.titles is None else side


def require_apart(ratings: Any, *public: Any) -> None:
    """Refuse the ratings as their own catalogue, which would tell of an item with one rater.

    Only sameness counts, never overlap: one user could bring that about, and so stop a release.
    """
    for source in public:
        if isinstance(source, str | os.PathLike) and isinstance(ratings, str | os.PathLike):
            same = same_table(ratings, source)
        elif isinstance(source, pd.DataFrame) and isinstance(ratings, pd.DataFrame):
            same = source.columns.equals(ratings.columns) and source.equals(ratings)
        elif isinstance(ratings, Ratings) and ratings.item_ids.from_ratings:
            same = source is ratings.item_ids.labels or source is ratings.item_ids.text
        else:
            same = source is ratings
        if same or isinstance(source, Ratings):
            raise _not_public("it is the table of ratings, or was taken from it")


def on_catalogue(ratings: Any, ids: Ids, scale: Scale | None) -> Ratings:
    """The ratings of listed items, numbered as listed, clipped to the scale and without times.
    Without a scale, the table must be one of clicks or counts, and each row is a click.

    Each row is kept or dropped on its own, and no user has an item twice.
    """
    scale = None if scale is None else checked_scale(scale)
    ratings = read_ratings(ratings, scale=scale, private=True)
    if scale is None:
        if ratings.kind == "ratings":
            raise InputError("a release of ratings needs their public scale (--scale LO HI)")
        return _listed(ratings.choices(), ids, None)
    listed = _listed(ratings, ids, scale if ratings.kind == "ratings" else None)
    return (
        listed
        if ratings.unrated is None
        else listed.with_unrated(_listed(ratings.unrated, ids, None))
    )


def _listed(ratings: Ratings, ids: Ids, scale: Scale | None) -> Ratings:
    items = ids.codes(ratings.item_ids)[ratings.items]
    if unlisted := int((items < 0).sum()):
        dropped = counted(unlisted, ratings.kind[:-1])
        notice(f"dropped {dropped} of items that the catalogue does not list")
    kept = (items >= 0) & np.isfinite(ratings.values)
    values = np.clip(ratings.values[kept], *scale) if scale else ratings.values[kept]
    return Ratings.from_codes(
        ratings.users[kept], items[kept], values, ratings.user_ids, ids, None, scale, ratings.kind
    )


def _public(source: Any) -> Items:
    """Judged by where it came from and by its own shape, never by the private rows."""
    items = read_items(source)
    if items.sign_of_users:
        raise _not_public(items.sign_of_users)
    if items.ids.from_ratings:
        raise _not_public("these ids were taken from ratings")
    return items


def _not_public(sign: str) -> InputError:
    return InputError(
        f"the catalogue and item data must be public, not the ratings, but {sign}; "
        "give a list of all items that does not depend on who rated what"
    )
