"""The statistics that a model starts from, each bought with noise.

Every query gives a vector for each user, which the curator bounds. All else here reads only the
noised answers and public data.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from bayes_nbm.data import Items, Ratings
from bayes_nbm.data.ratings import Scale
from bayes_nbm.model import LearnedMean
from bayes_nbm.model.evidence import DEVIATION, Evidence, user_matrix
from bayes_nbm.model.habits import CONTINUOUS_CELLS, MOST_VALUES, Habits
from bayes_nbm.model.tables import Tables
from bayes_nbm.privacy.curator import Curator
from bayes_nbm.privacy.terms import Rows

OFFSETS = LearnedMean(own=0.45, shared=0.3)  # their prior
LARGEST_RESIDUAL = 1.2  # clipping the residuals leaves more of the norm to the typical ones
STEPS = (1.0, 0.5)  # that a scale's values may have
USER_SHRINKAGE = 3.0  # imagined ratings that pull a user's own level toward zero


@dataclass(frozen=True, eq=False)
class Census:
    """Noised estimates. Item arrays end with the row of an unknown item."""

    users: float
    centre: float
    unit: float
    mass: np.ndarray  # c_i = Σ_u I_ui / √n_u: what the raters of an item can say about it
    step: float | None = None  # between the scale's values, if it has any

    @classmethod
    def take(cls, ratings: Ratings, curator: Curator) -> Self:
        """Spend the budgets ``moments`` and ``counts``."""
        sizes = np.maximum(ratings.user_counts, 1)
        chosen = _by_item("mass", ratings, sizes[ratings.users] ** -0.5)
        mass = curator._ask("counts", chosen)["mass"]
        mass = denoised(mass, curator.budget["counts"].noise_multiplier)
        mass = np.append(mass, mass.min())
        if ratings.kind != "ratings":
            active = Rows({"sums": ratings.user_counts[:, None] > 0})
            users = curator._ask("moments", active)["sums"][0]
            return cls(max(users, curator.budget["moments"].noise_multiplier, 1), 1.0, 1.0, mass)
        middle, half = np.mean(ratings.scale), np.ptp(ratings.scale) / 2
        x = np.clip((ratings.values - middle) / half, -1, 1)
        # A rating off a grid is seldom at an end of the scale, so the norm seldom exceeds one.
        columns = [np.ones(len(x)), x, 2 * x**2 - 1, *(ratings.values % s != 0 for s in STEPS)]
        means = np.stack([np.bincount(ratings.users, y, len(sizes)) / sizes for y in columns], 1)
        sums = 3**0.5 * curator._ask("moments", Rows({"sums": means / 3**0.5}))["sums"]
        users, first, second = sums[:3].tolist()
        noise: float = 3**0.5 * curator.budget["moments"].noise_multiplier
        # Where the noise hides the users, imagined ones who rate uniformly take over.
        users = max(users, noise, 1)
        imagined = 1 + 9 * noise**2 / users
        mean = np.clip(first / (users + imagined), -1, 1)
        square = (1 + (second - imagined / 3) / (users + imagined)) / 2
        variance = np.clip(square - mean**2, 1e-4 + noise / (users + imagined) / 2, 1)
        unit, step = half * variance**0.5 / DEVIATION, _step(ratings.scale, sums[3:], users, noise)
        return cls(float(users), float(middle + half * mean), float(unit), mass, step)

    @cached_property
    def emphasis(self) -> np.ndarray:
        """c^−0.2, about one for a typical rating: users spend more of their norm on rare items."""
        emphasis = self.mass**-0.2
        return emphasis / np.average(emphasis**2, weights=self.mass) ** 0.5

    @property
    def typical_mass(self) -> float:
        """That of the item of a typical rating."""
        return float(np.exp(np.average(np.log(self.mass), weights=self.mass)))

    @property
    def counts(self) -> np.ndarray:
        """About how many ratings each item has: c_i times a typical rater's √n_u."""
        # Raters are busier than the average user, by this factor if log n_u has a deviation of 1.
        root_size = 1.3 * self.mass[:-1].sum() / self.users
        counts = np.minimum(self.mass[:-1] * max(root_size, 1), self.users)
        return np.append(counts, 0)

    def habits(self, scale: Scale) -> Habits:
        """Before their own history, users rate as a normal distribution would on the scale."""
        count = round(np.ptp(scale) / self.step) + 1 if self.step else CONTINUOUS_CELLS
        values, deviation = np.linspace(*scale, count), self.unit * DEVIATION
        shares = softmax(-0.5 * ((values - self.centre) / deviation) ** 2) + 0.02 / count
        return Habits.alike(values, bool(self.step), shares, len(self.mass))

    def evidence(self, items: Items, scale: Scale, offsets: np.ndarray, given: Tables) -> Evidence:
        """What a model may know. It holds no ratings, so nothing made from it can read them."""
        low, high = (np.array(scale) - self.centre) / self.unit
        extent = low - offsets.max(), high - offsets.min()
        return Evidence(items, self.centre, self.unit, self.counts, offsets, extent, given=given)


def _by_item(name: str, ratings: Ratings, entries: np.ndarray) -> Rows:
    return Rows({name: user_matrix(ratings, entries, ratings.n_items)})


def _step(scale: Scale, off_grid: np.ndarray, users: float, noise: float) -> float | None:
    """The widest step that the scale's ends allow, unless many users evidently rate between."""
    for step, strays in zip(STEPS, off_grid, strict=True):
        count = np.ptp(scale) / step
        # Two or three values would be too coarse a guess to make without evidence.
        likely = count >= 3 or 12 * noise < users
        fits = scale[0] % step == scale[1] % step == 0 and count < MOST_VALUES
        if fits and likely and strays < 0.02 * users + 4 * noise:
            return step
    return None


def denoised(noisy: np.ndarray, deviation: float) -> np.ndarray:
    """Posterior means of positive numbers, under the prior that best explains all of them."""
    grid = deviation * np.geomspace(0.01, 12, 40)
    small = noisy < 8 * deviation
    log_likelihood = -0.5 * ((noisy[small, None] - grid) / deviation) ** 2
    likelihood, prior = softmax(log_likelihood, axis=1), np.ones(len(grid))
    for _ in range(30):  # EM, stopped early to keep the prior smooth
        prior = 0.05 + prior * (likelihood.T @ (1 / (likelihood @ prior)))
    result = noisy.copy()
    result[small] = likelihood @ (prior * grid) / (likelihood @ prior)
    return np.maximum(result, 1e-3)


class ItemOffsets:
    """b_i, refined by noised Newton steps and shrunk toward a regression on popularity and on
    public `descriptors` [items, k]."""

    def __init__(self, ratings: Ratings, census: Census, descriptors: np.ndarray) -> None:
        self._ratings, self._census = ratings, census
        logs = np.log(census.mass / census.typical_mass)
        self._regressors = np.column_stack([np.ones_like(logs), logs / 2, descriptors])
        self._precision, self._readings = 0.0, np.zeros_like(logs)
        self.values = np.zeros_like(logs)

    def refine(self, curator: Curator, purpose: str) -> None:
        """Spend one step of `purpose`."""
        census, spend = self._census, curator.budget[purpose]
        slope = census.mass * census.emphasis  # of an item's sum, as its offset falls
        answer = curator._ask(purpose, self._residuals())["residuals"]
        answer = np.append(answer, 0) / spend.sampling_rate
        precision = (spend.sampling_rate / spend.noise_multiplier) ** 2
        self._precision += precision
        # Each answer is a reading of slope · b. A prior on the mean of the readings shrinks them.
        self._readings += precision * (slope * self.values + answer)
        variance = 1 / (self._precision * slope**2) + 1 / np.maximum(census.counts, 1e-3)
        readings = self._readings / (self._precision * slope)
        readings[-1], variance[-1] = 0, np.inf
        values = OFFSETS.offsets_given(self._regressors, readings, variance)
        self.values = values - np.average(values, weights=census.mass)

    def _residuals(self) -> Rows:
        ratings, census = self._ratings, self._census
        users, items = ratings.users, ratings.items
        errors = (ratings.values - census.centre) / census.unit - self.values[items]
        sums = np.bincount(users, errors, ratings.n_users)
        levels = sums / (ratings.user_counts + USER_SHRINKAGE)
        errors = np.clip(errors - levels[users], -LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        return _by_item("residuals", ratings, errors * census.emphasis[items])
