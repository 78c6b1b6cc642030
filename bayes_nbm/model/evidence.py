"""What features are computed from. A model reaches the ratings only through here."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_nbm.data import Ids, Items, Ratings
from bayes_nbm.errors import InputError
from bayes_nbm.model.arrays import Arrays

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Ratings are standardised to this deviation, that of typical five-star data, so that one set of
# priors serves every scale.
DEVIATION = 1.1


@dataclass(frozen=True, eq=False)
class Evidence:
    """Statistics of the ratings, exact or noised, and public side data.

    Item arrays have one row more than there are ids. It stands for any unknown item.
    """

    items: Items
    centre: float  # standardised rating = (rating − centre) / unit
    unit: float
    counts: np.ndarray
    means: np.ndarray  # standardised; zero for an item without ratings
    centred_range: tuple[float, float]  # of standardised ratings less their item's mean
    raw: Ratings | None = None  # with `items.ids` as its item ids; withheld in a private release
    rows_in_use: dict[Any, Any] = field(default_factory=dict, init=False)  # by constraint

    @classmethod
    def exact(cls, ratings: Ratings, items: Items | None = None) -> Self:
        if not len(ratings):
            raise InputError("there are no ratings to learn from")
        ids = ratings.item_ids if items is None else ratings.item_ids.extended(items.ids)
        centre = float(ratings.values.mean())
        varied = np.ptp(ratings.values) > 0
        unit = float(ratings.values.std()) / DEVIATION if varied else 1.0
        values = (ratings.values - centre) / unit
        counts = np.bincount(ratings.items, minlength=len(ids) + 1)
        means = np.bincount(ratings.items, values, len(counts)) / np.maximum(counts, 1)
        values -= means[ratings.items]
        extent = min(values.min(), -1e-3), max(values.max(), 1e-3)
        side = Items(ids) if items is None else items.reindex(ids)
        return cls(side, centre, unit, counts, means, extent, replace(ratings, item_ids=ids))

    @property
    def ids(self) -> Ids:
        return self.items.ids

    @property
    def n_items(self) -> int:
        return len(self.counts)

    @property
    def ratings(self) -> Ratings:
        if self.raw is None:
            raise InputError("it reads the ratings, which the privacy budget does not pay for")
        return self.raw

    @cached_property
    def popularity(self) -> np.ndarray:
        """log(1 + count), standardised over the items that have ratings."""
        logs = np.log1p(self.counts)
        rated = logs[self.counts > 0] if self.counts.any() else logs
        # Where counts are all alike, their small differences mean nothing.
        return (logs - rated.mean()) / max(rated.std(), 0.5)

    def matrix(self, entries: np.ndarray) -> "csr_array":
        """The users × items matrix that holds one of `entries` for each rating."""
        return user_matrix(self.ratings, entries, self.n_items)

    def centred(self) -> np.ndarray:
        """r_uj: each standardised rating less its item's mean."""
        return (self.ratings.values - self.centre) / self.unit - self.means[self.ratings.items]

    def features(self) -> Arrays:
        return {
            "centred_range": np.array(self.centred_range),
            "item/count": self.counts,
            "item/mean": self.means,
            "item/popularity": self.popularity,
        }


def user_matrix(ratings: Ratings, entries: np.ndarray, n_items: int) -> "csr_array":
    from scipy.sparse import csr_array

    starts = np.append(0, np.cumsum(ratings.user_counts)).astype(np.int32)
    data = entries.astype(np.float32, copy=False)
    return csr_array((data, ratings.items, starts), shape=(ratings.n_users, n_items))


def rows_of(ratings: Ratings, rows: np.ndarray) -> Ratings:
    """Some of the ratings, with every id and code kept."""
    times = None if ratings.times is None else ratings.times[rows]
    users, items, values = ratings.users[rows], ratings.items[rows], ratings.values[rows]
    return replace(ratings, users=users, items=items, values=values, times=times)
