"""Ratings and (user, item) pairs from any source."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_nbm.data.columns import PAIRS, RATINGS, find_columns
from bayes_nbm.data.ids import encode, exact_index, factorize
from bayes_nbm.data.numbers import as_text, parse_numbers
from bayes_nbm.data.ratings import Ratings, Scale, checked_scale, without_unused
from bayes_nbm.data.sources import load_table
from bayes_nbm.data.table import Columns, Format, Table, counted, notice
from bayes_nbm.data.times import parse_times
from bayes_nbm.errors import InputError

NOTHING = Table("", ["user", "item", "rating"], [pd.Series([], dtype=object)] * 3, str)


def read_ratings(
    source: Any,
    *,
    scale: Scale | None = None,
    columns: Columns | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
    lenient: bool = False,
    allow_empty: bool = False,
) -> Ratings:
    """Read ratings from a file, folder, data-set name, DataFrame, sparse matrix or list of rows.

    `columns` maps user, item, rating and time to a name, or to a position from 0. `lenient` is for
    a private release: it clips to the scale, drops unreadable rows, reads each row on its own and
    returns no times. `allow_empty` accepts a table without ratings, such as an empty history.
    """
    scale = None if scale is None else checked_scale(scale)
    if isinstance(source, Ratings):
        return _on_scale(source, scale, lenient)
    options = Format(columns, separator, encoding, day_first, lenient)
    table = load_table(source, RATINGS, options)
    name = table.name
    if table.header and lenient:  # A header that cannot be used must fail with or without rows.
        find_columns(table, RATINGS, columns)
    rows = (
        _rated_rows(table, scale, options) if len(table) else _rated_rows(NOTHING, scale, Format())
    )
    del table  # The text takes more memory than the sort that follows.
    pa.default_memory_pool().release_unused()
    ratings = Ratings.from_codes(**rows, scale=scale)
    if not (len(ratings) or lenient or allow_empty):
        raise InputError(f"{name} holds no ratings")
    if repeats := len(rows["values"]) - len(ratings):
        notice(f"{name}: dropped {counted(repeats, 'duplicate rating')}; the latest of each stands")
    return ratings.without_times() if lenient else ratings


def read_pairs(
    source: Any,
    *,
    columns: Columns | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Columns user, item and perhaps time (epoch seconds), in input order and with repeats."""
    if isinstance(source, Ratings):
        return source.to_frame().drop(columns="rating")
    options = Format(columns, separator, encoding, day_first)
    table = load_table(source, PAIRS, options)
    table, columns = (table, columns) if len(table) else (NOTHING, None)
    found = find_columns(table, PAIRS, columns)
    pairs, missing = {}, {}
    for role in PAIRS.required:
        pairs[role], missing[role] = _ids_as_given(table.columns[found[role]])
    kept = _with_ids(table, found, missing["user"], missing["item"], lenient=False)
    if "time" in found:
        pairs["time"] = parse_times(table, found["time"], options)
    frame = pd.DataFrame(pairs)
    return frame if kept.all() else frame[kept].reset_index(drop=True)


def _rated_rows(table: Table, scale: Scale | None, options: Format) -> dict[str, Any]:
    """The arguments of `Ratings.from_codes`."""
    found = find_columns(table, RATINGS, options.columns)
    users, user_ids = encode(table.columns[found["user"]])
    items, item_ids = encode(table.columns[found["item"]])
    values = parse_numbers(table.columns[found["rating"]])
    kept = _with_ids(table, found, users < 0, items < 0, options.lenient)
    if not options.lenient:
        _require_ratings(table, found["rating"], values, scale)
    if empty := int((kept & np.isnan(values)).sum()):
        notice(f"{table.name}: skipped {counted(empty, 'row')} with an empty rating")
    if unreadable := int((kept & np.isinf(values)).sum()):
        notice(f"{table.name}: dropped {counted(unreadable, 'row')} with an unreadable rating")
    kept &= np.isfinite(values)
    times = parse_times(table, found["time"], options) if "time" in found else None
    if not kept.all():
        users, user_ids = without_unused(users[kept], user_ids)
        items, item_ids = without_unused(items[kept], item_ids)
        values = values[kept]
        times = None if times is None else times[kept]
    return {
        "users": users,
        "items": items,
        "values": _clipped(table.name, values, scale) if scale and options.lenient else values,
        "times": None if times is None or np.isnan(times).all() else times,
        "user_ids": user_ids,
        "item_ids": item_ids,
    }


def _with_ids(
    table: Table, found: dict[str, int], no_user: np.ndarray, no_item: np.ndarray, lenient: bool
) -> np.ndarray:
    """Mask of the rows that have both ids. Any other row must be blank."""
    faulty = no_user | no_item
    kept = ~faulty
    if faulty.any():
        rows = np.flatnonzero(faulty)
        faulty[rows] = ~np.all(
            [_ids_as_given(table.columns[k][~kept])[1] for k in found.values()], 0
        )
    if not lenient:
        table.refuse(faulty & no_user & no_item, found["user"], "the user and item ids are missing")
        table.refuse(faulty & no_user, found["item"], "the user id is missing beside item {}")
        table.refuse(faulty & no_item, found["user"], "the item id is missing beside user {}")
    elif faulty.any():
        notice(f"{table.name}: dropped {counted(int(faulty.sum()), 'row')} with a missing id")
    return kept


def _ids_as_given(column: pd.Series) -> tuple[Any, np.ndarray]:
    """The ids, without spaces around them, and where they are missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return column.to_numpy(), np.zeros(len(column), bool)
    rows, distinct = factorize(column)
    labels = [value.strip() if isinstance(value, str) else value for value in distinct.tolist()]
    missing = np.array([label == "" for label in labels] + [True])[rows]
    return (exact_index(labels).take(rows) if labels else rows), missing


def _require_ratings(table: Table, position: int, values: np.ndarray, scale: Scale | None) -> None:
    table.refuse(np.isinf(values), position, "the rating {} is not a finite number")
    if scale:
        problem = f"the rating {{}} is outside the scale {scale[0]:g} to {scale[1]:g} (--scale)"
        table.refuse((values < scale[0]) | (values > scale[1]), position, problem)
    elif (column := table.columns[position]).dtype.kind not in "biuf":
        text = as_text(column)
        commas = pc.unique(text.filter(pc.match_substring(text, ",")))
        if pc.all(
            pc.match_substring_regex(commas, r"^\s*-?[1-9]\d{0,2},\d{3}\s*$"), min_count=1
        ).as_py():
            problem = "the comma in {} could mark decimals or thousands; for decimals, set --scale"
            table.refuse(pc.is_in(text, commas).to_numpy(), position, problem)


def _on_scale(ratings: Ratings, scale: Scale | None, lenient: bool) -> Ratings:
    if lenient and ratings.times is not None:
        ratings = ratings.without_times()
    if scale is None or (ratings.scale_declared and scale == ratings.scale):
        return ratings
    values = _clipped("the ratings", ratings.values, scale) if lenient else ratings.values
    table = Table("", None, [pd.Series(values)], lambda row: f"the ratings, row {row + 1}")
    _require_ratings(table, 0, values, scale)
    return replace(ratings, values=values, scale=scale, scale_declared=True)


def _clipped(name: str, values: np.ndarray, scale: Scale) -> np.ndarray:
    clipped = np.clip(values, *scale)
    if outside := int((clipped != values).sum()):
        notice(f"{name}: clipped {counted(outside, 'rating')} to the scale")
    return clipped
