"""The distribution of each of some new ratings: unbounded, within a scale, or on its values."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Predictive:
    """A normal distribution. Its subclasses answer the same questions."""

    mean: np.ndarray
    deviation: np.ndarray

    def quantile(self, probability: Any) -> np.ndarray:
        """The lowest rating at or below which this `probability` lies."""
        return self.mean + self.deviation * special.ndtri(probability)

    def bound(self, probability: float) -> np.ndarray:
        """The end of an interval that leaves this share of ratings below it."""
        return self.quantile(probability)

    def above(self, rating: Any) -> np.ndarray:
        """The probability of a higher one."""
        return special.ndtr((self.mean - rating) / self.deviation)

    def log_density(self, ratings: Any) -> np.ndarray:
        distance = ((ratings - self.mean) / self.deviation) ** 2
        return -0.5 * (distance + np.log(2 * np.pi)) - np.log(self.deviation)

    def sample(self, count: int, seed: int | None = None) -> np.ndarray:
        """[count, ratings]. Each rating is drawn on its own."""
        return self.quantile(np.random.default_rng(seed).random((count, len(self.mean))))

    def take(self, rows: np.ndarray) -> Self:
        """The distributions of some of the ratings."""
        own = {one.name for one in fields(self)} - {"ends", "values"}
        return replace(self, **{name: getattr(self, name)[rows] for name in own})


@dataclass(frozen=True)
class StudentPredictive(Predictive):
    degrees: np.ndarray

    @property
    def scale(self) -> np.ndarray:
        return self.deviation * np.sqrt(1 - 2 / self.degrees)

    def quantile(self, probability: Any) -> np.ndarray:
        if np.ndim(probability):
            return self.mean + self.scale * special.stdtrit(self.degrees, probability)
        distinct, rows = np.unique(self.degrees, return_inverse=True)  # the inverse is slow
        return self.mean + self.scale * special.stdtrit(distinct, probability)[rows]

    def above(self, rating: Any) -> np.ndarray:
        return special.stdtr(self.degrees, (self.mean - rating) / self.scale)

    def log_density(self, ratings: Any) -> np.ndarray:
        from scipy.stats import t

        return t.logpdf(ratings, self.degrees, self.mean, self.scale)


@dataclass(frozen=True)
class Bounded(Predictive):
    """A beta distribution over a continuous scale. Near an end, it leans away from that end."""

    ends: tuple[float, float]

    @classmethod
    def nearest(cls, mean: np.ndarray, deviation: np.ndarray, ends: tuple[float, float]) -> Self:
        """The one with these moments, as far as the scale leaves room for them."""
        low, high = ends
        margin = np.minimum(deviation, high - low) / 4
        mean = np.clip(mean, low + margin, high - margin)
        return cls(mean, np.minimum(deviation, np.sqrt((mean - low) * (high - mean) / 2)), ends)

    def quantile(self, probability: Any) -> np.ndarray:
        return self.ends[0] + np.ptp(self.ends) * special.betaincinv(*self._shapes, probability)

    def above(self, rating: Any) -> np.ndarray:
        return 1 - special.betainc(*self._shapes, self._share(rating, 0))

    def log_density(self, ratings: Any) -> np.ndarray:
        (a, b), x = self._shapes, self._share(ratings, 1e-4)  # it is 0 or ∞ at the very ends
        kernel = (a - 1) * np.log(x) + (b - 1) * np.log1p(-x)
        return kernel - special.betaln(a, b) - np.log(np.ptp(self.ends))

    def _share(self, rating: Any, margin: float) -> np.ndarray:
        return np.clip((rating - self.ends[0]) / np.ptp(self.ends), margin, 1 - margin)

    @cached_property
    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        x = self._share(self.mean, 0)
        size = x * (1 - x) * (np.ptp(self.ends) / self.deviation) ** 2 - 1
        return size * x, size * (1 - x)


@dataclass(frozen=True)
class Stars(Predictive):
    """A probability for each value of a discrete scale. `log_density` is its logarithm."""

    values: np.ndarray  # [values], rising
    probabilities: np.ndarray  # [ratings, values]

    def quantile(self, probability: Any) -> np.ndarray:
        totals = np.cumsum(self.probabilities[:, :-1], axis=1).T
        return self.values[sum(total < probability for total in totals)]

    def bound(self, probability: float) -> np.ndarray:
        """Parzen's mid-quantile: each value stands at the middle of its own probability, and the
        bound moves evenly between them. Whole quantiles would make a 50% interval hold 80%."""
        middles = np.cumsum(self.probabilities, axis=1) - self.probabilities / 2
        passed = (probability - middles[:, :-1]) / np.maximum(np.diff(middles), 1e-12)
        return self.values[0] + np.clip(passed, 0, 1) @ np.diff(self.values)

    def above(self, rating: Any) -> np.ndarray:
        higher = self.values > np.asarray(rating)[..., None]
        return np.minimum((self.probabilities * higher).sum(axis=-1, dtype=float), 1)

    def log_density(self, ratings: Any) -> np.ndarray:
        rows = np.arange(len(self.mean))
        return np.log(self.probabilities[rows, nearest(self.values, ratings)], dtype=float)


def nearest(values: np.ndarray, ratings: Any) -> np.ndarray:
    """The place among the rising `values` of the one closest to each rating."""
    return np.searchsorted((values[1:] + values[:-1]) / 2, ratings)
