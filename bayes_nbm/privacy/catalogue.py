"""The public inputs of a release, and the ratings in their terms."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayes_nbm.data import Ids, Items, Ratings, read_items, read_ratings
from bayes_nbm.data.ratings import Scale, checked_scale
from bayes_nbm.data.table import counted
from bayes_nbm.errors import InputError


def public_items(catalog: Any, items: Any = None) -> Items:
    """The catalogue in its own order, with the side data of `items`, or else with its own."""
    if catalog is None:
        raise InputError("a release needs a catalogue: the public list of items")
    listed = read_items(catalog)
    if items is None:
        return listed
    side = read_items(items).reindex(listed.ids)
    return replace(side, titles=listed.titles) if side.titles is None else side


def require_apart(ratings: Any, *public: Any) -> None:
    """Refuse the ratings as their own catalogue, which would tell of an item with one rater."""
    for source in public:
        if isinstance(source, str | os.PathLike) and isinstance(ratings, str | os.PathLike):
            # A MovieLens folder, zip or name brings a list of items of its own.
            files = [Path(source), Path(ratings)]
            tables = all(file.is_file() and file.suffix != ".zip" for file in files)
            same = tables and files[0].samefile(files[1])
        else:
            same = source is ratings or isinstance(source, Ratings)
        if same:
            raise InputError("the catalogue and item data must be public, not the ratings")


def on_catalogue(ratings: Any, ids: Ids, scale: Scale) -> Ratings:
    """The ratings of listed items, numbered as listed, clipped to the scale and without times.

    Each row is kept or dropped on its own, and no user has an item twice.
    """
    scale = checked_scale(scale)
    ratings = read_ratings(ratings, scale=scale, lenient=True, allow_empty=True)
    items = ids.codes(ratings.item_ids)[ratings.items]
    if unlisted := int((items < 0).sum()):
        logging.getLogger("bayes_nbm").warning(
            f"dropped {counted(unlisted, 'rating')} of items that the catalogue does not list"
        )
    kept = (items >= 0) & np.isfinite(ratings.values)
    values = np.clip(ratings.values[kept], *scale)
    return Ratings.from_codes(
        ratings.users[kept], items[kept], values, ratings.user_ids, ids, scale=scale
    )
