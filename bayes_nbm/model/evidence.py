"""What features are computed from. A model reaches the ratings only through here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_nbm.data import Ids, Items, Ratings, read_items, read_ratings
from bayes_nbm.errors import InputError
from bayes_nbm.model.tables import Tables

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Ratings are standardised to this deviation, that of typical five-star data, so that one set of
# priors serves every scale.
DEVIATION = 1.1
MOST_SHRINKAGE = 200


class Source(Enum):
    """What a part may declare that it `reads`."""

    NOTHING = auto()
    ITEM_DATA = auto()
    COUNTS = auto()
    RATINGS = auto()


class UnpaidError(InputError):
    """A part of the model asked for ratings that are withheld."""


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
    transforms: dict[str, Any] = field(default_factory=dict)  # see `fitted`
    earlier: Tables = field(default_factory=Tables)  # of a model to start from, by these items
    given: Tables = field(default_factory=Tables)  # features that need not be computed
    rows_in_use: dict[Any, Any] = field(default_factory=dict, init=False)  # by constraint

    @classmethod
    def read(cls, ratings: Any, items: Any = None) -> Self:
        """From anything that `read_ratings` and `read_items` take."""
        ratings, side = read_ratings(ratings), None if items is None else read_items(items)
        if side is not None:
            side.require_matching(ratings.item_ids)
        return cls.exact(ratings, side)

    @classmethod
    def exact(cls, ratings: Ratings, items: Items | None = None) -> Self:
        if not len(ratings):
            raise InputError("there are no ratings to learn from")
        ids = ratings.item_ids
        ids = ids if ratings.unrated is None else ids.extended(ratings.unrated.item_ids)
        ids = ids if items is None else ids.extended(items.ids)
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
            raise UnpaidError(
                "it reads the ratings, which the privacy budget does not pay for; use popularity, "
                "item data or a public matrix instead"
            )
        return self.raw

    def fitted(self, name: str, fit: Callable[[], Any]) -> Any:
        """An array or a JSON value that is fitted to the item data once and saved with the model,
        so that new items get their features in the same way."""
        if name not in self.transforms:
            self.transforms[name] = fit()
        return self.transforms[name]

    @cached_property
    def popularity(self) -> np.ndarray:
        """log(1 + count), standardised over the items that have ratings."""
        logs = np.log1p(self.counts)
        rated = logs[self.counts > 0] if self.counts.any() else logs
        # Where counts are all alike, their small differences mean nothing.
        return (logs - rated.mean()) / max(rated.std(), 0.5)

    def of_ratings(self, ratings: Ratings) -> Self:
        """The evidence of other ratings of the same items."""
        other = self.exact(ratings, self.items)
        return replace(other, earlier=self.earlier, transforms=self.transforms, given=self.given)

    def shrinkage(self) -> float:
        """The variance within items over that between them, by the method of moments."""
        counts = self.counts.astype(float)
        total, degrees = counts.sum(), np.count_nonzero(counts) - 1
        if not 0 < degrees < total - 1:
            return 0.0
        within = (self.centred() ** 2).sum() / (total - 1 - degrees)
        # Less one standard error, so that a few ratings never prove that items are alike.
        chance = within * (degrees - np.sqrt(2 * degrees))
        between = (counts @ self.means**2 - chance) / (total - counts @ counts / total)
        return float(within / max(between, within / MOST_SHRINKAGE, 1e-12))

    def matrix(self, entries: np.ndarray) -> "csr_array":
        """The users × items matrix that holds one of `entries` for each rating."""
        return user_matrix(self.ratings, entries, self.n_items)

    def centred(self) -> np.ndarray:
        """r_uj: each standardised rating less its item's mean."""
        return (self.ratings.values - self.centre) / self.unit - self.means[self.ratings.items]

    def features(self) -> Tables:
        extent = np.array(self.centred_range)
        return self.given | Tables.of(
            count=self.counts, mean=self.means, popularity=self.popularity, centred_range=extent
        )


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
