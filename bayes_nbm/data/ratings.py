"""Ratings as parallel arrays, in one canonical order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm.data.ids import Ids
from bayes_nbm.errors import InputError

Scale = tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """One row per (user, item), sorted by user code and then by item code."""

    users: np.ndarray  # int32 codes into user_ids
    items: np.ndarray  # int32 codes into item_ids
    values: np.ndarray  # float64
    times: np.ndarray | None  # float64 epoch seconds, NaN where missing
    user_ids: Ids
    item_ids: Ids
    scale: Scale
    scale_declared: bool = False

    @classmethod
    def from_codes(
        cls,
        users: Any,
        items: Any,
        values: Any,
        user_ids: Ids,
        item_ids: Ids,
        times: Any = None,
        scale: Scale | None = None,
    ) -> Ratings:
        """Sort the rows. Of a repeated pair the latest stands: by time, else the last row."""
        users, items = np.asarray(users, np.int32), np.asarray(items, np.int32)
        values = np.asarray(values, np.float64)
        times = None if times is None else np.asarray(times, np.float64)
        if any(
            len(column) != len(users) for column in (items, values, times) if column is not None
        ):
            raise InputError("users, items, values and times must have the same length")
        for codes, ids in (users, user_ids), (items, item_ids):
            if len(codes) and not 0 <= codes.min() <= codes.max() < len(ids):
                raise InputError(f"codes must lie between 0 and {len(ids) - 1}")
        rows = _latest_in_order(users.astype(np.int64) * len(item_ids) + items, times)
        values = values[rows]
        return cls(
            users[rows],
            items[rows],
            values,
            None if times is None else times[rows],
            user_ids,
            item_ids,
            _observed_scale(values) if scale is None else checked_scale(scale),
            scale_declared=scale is not None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return (
            f"Ratings({len(self):,} ratings, {self.n_users:,} users, {self.n_items:,} items, "
            f"scale {self.scale[0]:g} to {self.scale[1]:g})"
        )

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def user_counts(self) -> np.ndarray:
        return np.bincount(self.users, minlength=self.n_users)

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.items, minlength=self.n_items)

    def take(self, rows: Any) -> Ratings:
        """The rows of a mask or of indices; no id or observed scale tells of the other rows."""
        kept = np.zeros(len(self), bool)
        kept[rows] = True
        users, user_ids = without_unused(self.users[kept], self.user_ids)
        items, item_ids = without_unused(self.items[kept], self.item_ids)
        values = self.values[kept]
        times = None if self.times is None else self.times[kept]
        scale = self.scale if self.scale_declared else _observed_scale(values)
        return Ratings(users, items, values, times, user_ids, item_ids, scale, self.scale_declared)

    def most_rated(self, n_items: int) -> Ratings:
        """The ratings of the `n_items` most rated items; ties go to the earlier id."""
        if n_items < 1:
            raise InputError(f"the number of items must be at least 1, not {n_items}")
        chosen = np.zeros(self.n_items, bool)
        chosen[np.argsort(-self.item_counts, kind="stable")[:n_items]] = True
        return self.take(chosen[self.items])

    def without_times(self) -> Ratings:
        return replace(self, times=None)

    def to_frame(self) -> pd.DataFrame:
        """Columns user, item, rating and, if there are times, time in epoch seconds."""
        columns = {
            "user": self.user_ids.labels.take(self.users),
            "item": self.item_ids.labels.take(self.items),
            "rating": self.values,
        }
        return pd.DataFrame(columns if self.times is None else columns | {"time": self.times})


def checked_scale(scale: Any) -> Scale:
    try:
        low, high = map(float, scale)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise InputError(f"the scale must be two finite numbers, lowest first, not {scale!r}")
    return low, high


def without_unused(codes: np.ndarray, ids: Ids) -> tuple[np.ndarray, Ids]:
    used = np.zeros(len(ids), bool)
    used[codes] = True
    if used.all():
        return codes, ids
    return (np.cumsum(used, dtype=np.int32) - 1)[codes], Ids(ids.labels[used])


def _observed_scale(values: np.ndarray) -> Scale:
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)


def _latest_in_order(pairs: np.ndarray, times: np.ndarray | None) -> np.ndarray | slice:
    """The last row of each pair, in the order of the pairs. A missing time is the earliest."""
    if (pairs[1:] > pairs[:-1]).all():
        return slice(None)
    order = np.argsort(pairs, kind="stable")
    pairs = pairs[order]
    superseded = np.append(pairs[1:] == pairs[:-1], False)
    if times is not None:
        repeats = np.flatnonzero(superseded | np.roll(superseded, 1))
        when = np.nan_to_num(times[order[repeats]], nan=-np.inf)
        order[repeats] = order[repeats[np.lexsort((when, pairs[repeats]))]]
    return order[~superseded]
