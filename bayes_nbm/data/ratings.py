"""Ratings as parallel arrays, in one canonical order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from bayes_nbm.data.ids import Ids
from bayes_nbm.data.table import counted
from bayes_nbm.errors import InputError

Scale = tuple[float, float]
Kind = Literal["ratings", "clicks", "counts"]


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
    kind: Kind = "ratings"  # The values of clicks are 1, and those of counts are the counts.
    unrated: Ratings | None = None  # Clicks: pairs that were chosen, but marked as not rated.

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
        kind: Kind = "ratings",
    ) -> Ratings:
        """Sort the rows. Of a repeated pair the latest stands: by time, else the last row."""
        users, items = np.asarray(users, np.int32), np.asarray(items, np.int32)
        if kind not in get_args(Kind):
            raise InputError(f"the kind must be one of {', '.join(get_args(Kind))}, not {kind!r}")
        values = np.ones(len(users)) if kind == "clicks" else np.asarray(values, np.float64)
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
            kind=kind,
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Ratings({self.summary})"

    @property
    def summary(self) -> str:
        sizes = (len(self), self.kind[:-1]), (self.n_users, "user"), (self.n_items, "item")
        scale = ", scale {:g} to {:g}".format(*self.scale) * (self.kind == "ratings")
        return ", ".join(counted(*size) for size in sizes) + scale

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
        return Ratings(
            users, items, values, times, user_ids, item_ids, scale, self.scale_declared, self.kind
        )

    def choices(self) -> Ratings:
        """A click for each pair that a user chose, rated or not. New ids follow those here."""
        if self.unrated is None:
            ones = {"values": np.ones(len(self)), "scale": (1.0, 1.0), "scale_declared": False}
            return replace(self, kind="clicks", **ones)  # type: ignore[arg-type]
        parts = self, self.unrated
        user_ids = self.user_ids.extended(self.unrated.user_ids)
        item_ids = self.item_ids.extended(self.unrated.item_ids)
        users = np.concatenate([user_ids.codes(part.user_ids)[part.users] for part in parts])
        items = np.concatenate([item_ids.codes(part.item_ids)[part.items] for part in parts])
        when = [np.full(len(part), np.nan) if part.times is None else part.times for part in parts]
        times = None if self.times is None else np.concatenate(when)
        return Ratings.from_codes(users, items, None, user_ids, item_ids, times, kind="clicks")

    def with_unrated(self, unrated: Ratings | None) -> Ratings:
        """These ratings, and as choices those pairs of `unrated` that are not among them."""
        if unrated is None:
            return self
        users = self.user_ids.codes(unrated.user_ids)[unrated.users].astype(np.int64)
        items = self.item_ids.codes(unrated.item_ids)[unrated.items]
        pairs = self.users.astype(np.int64) * self.n_items + self.items
        rated = (users >= 0) & (items >= 0) & np.isin(users * self.n_items + items, pairs)
        return replace(self, unrated=None if rated.all() else unrated.take(~rated))

    def require_rated(self, purpose: str) -> None:
        """Refuse clicks and counts for a `purpose`, such as "fit", that needs ratings."""
        if self.kind != "ratings":
            raise InputError(
                f"{purpose} needs ratings, but these are {self.kind}; if a column does hold "
                "ratings, name it with --columns rating=NAME and set --scale"
            )

    def most_rated(self, n_items: int) -> Ratings:
        """The ratings of the `n_items` most rated items; ties go to the earlier id."""
        if n_items < 1:
            raise InputError(f"the number of items must be at least 1, not {n_items}")
        chosen = np.zeros(self.n_items, bool)
        chosen[np.argsort(-self.item_counts, kind="stable")[:n_items]] = True
        kept = self.take(chosen[self.items])
        if (unrated := self.unrated) is None:
            return kept
        return kept.with_unrated(
            unrated.take(kept.item_ids.codes(unrated.item_ids)[unrated.items] >= 0)
        )

    def without_times(self) -> Ratings:
        unrated = None if self.unrated is None else self.unrated.without_times()
        return replace(self, times=None, unrated=unrated)

    def to_frame(self, *, missing: float | str | None = None) -> pd.DataFrame:
        """Columns user, item, rating (count for counts, none for clicks) and perhaps time.

        Times are in epoch seconds. With a `missing` code, the unrated choices follow under it.
        """
        if missing is not None and self.unrated is not None:
            unrated = self.unrated.to_frame().assign(**{self.kind[:-1]: missing})
            return pd.concat([self.to_frame(), unrated], ignore_index=True)
        columns = {
            "user": self.user_ids.labels.take(self.users),
            "item": self.item_ids.labels.take(self.items),
        }
        if self.kind != "clicks":
            columns[self.kind[:-1]] = self.values
        return pd.DataFrame(columns if self.times is None else columns | {"time": self.times})


def checked_scale(scale: Any) -> Scale:
    try:
        low, high = map(float, scale)
    except TypeError, ValueError:
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise InputError(f"the scale must be two finite numbers, lowest first, not {scale!r}")
    return low, high


def without_unused(codes: np.ndarray, ids: Ids) -> tuple[np.ndarray, Ids]:
    used = np.zeros(len(ids), bool)
    used[codes] = True
    if used.all():
        return codes, ids
    return (np.cumsum(used, dtype=np.int32) - 1)[codes], Ids(ids.labels[used], from_ratings=True)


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
