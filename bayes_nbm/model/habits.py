"""How each user uses the scale, and what that makes of the rule's estimate.

habit     F_u, the user's share of each value, under a mixture of Dirichlet priors
shift     d = λ_u (m − μ_u) + what a rare item adds,  for the rule's mean m and deviation s
latent    z ~ (d / σ_u,  s / σ_u)
stars     P(r ≤ k) = P(z ≤ Φ⁻¹(F_u(k))),  times the item's own habit

μ_u and σ_u are the moments of F_u. λ_u stretches the estimate for a user who rates widely.
"""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from bayes_nbm.data import Ratings
from bayes_nbm.model.choice.weights import slices
from bayes_nbm.model.dirichlet import USUAL_CONCENTRATION, fit_mixture, posterior_shares
from bayes_nbm.model.evidence import user_matrix
from bayes_nbm.model.predictive import Bounded, Predictive, Stars, nearest
from bayes_nbm.model.tables import ITEM, SHARED, Tables

VALUES, DISCRETE, CONCENTRATIONS, WEIGHTS = (
    SHARED.key("habits", name) for name in ("values", "discrete", "concentrations", "weights")
)
OF_ITEMS, LIFTS = ITEM.key("habits"), ITEM.key("habits", "lift")

MOST_VALUES = 101  # of a discrete scale
CONTINUOUS_CELLS = 12  # in which the habits of any other are counted
FITTED_USERS = 3_000

# These were fitted once, to validation parts of many data sets together.
STRETCH, STRETCH_RATINGS = 0.41, 450  # λ_u = (σ_u / usual σ)^(stretch / (1 + n_u / these))
LIFT, LEANING, RARE_RATINGS = 1.5, 0.45, 10  # what a rare item adds
SLOPE = 0.925  # of the latent's centre
SPREAD, SPREAD_POWER, SPREAD_STRETCH, SPREAD_RISE = 0.935, 0.87, 0.69, 0.09  # of its width
LOGISTIC_SHARE = 0.32  # in its tails; the rest is normal
FLATTENING = 0.17  # the power of F_u that the stars are divided by
ITEM_PRIOR, ITEM_POWER = 10, 0.43
LINEAR_SHARE = 0.62  # of the way back from the stars' mean to μ_u + d


@dataclass(frozen=True, eq=False)
class Habits:
    """What all users' habits have in common. It holds no one user's."""

    values: np.ndarray  # [values]
    discrete: bool
    concentrations: np.ndarray  # [kinds of user, values]
    weights: np.ndarray  # [kinds of user]
    of_items: np.ndarray  # [items, values], factors
    lifts: np.ndarray  # [items], see `_lifts`

    @classmethod
    def fit(cls, ratings: Ratings, trusted: np.ndarray, n_items: int) -> Self | None:
        """None if all are alike. The range of the `trusted` ratings keeps a far one out."""
        values, discrete = _values(ratings, trusted)
        if len(values) < 2:
            return None
        cells = nearest(values, ratings.values)
        counts = _counted(ratings.users, cells, ratings.n_users, len(values))
        some = counts[counts.any(axis=1)]
        mixture = fit_mixture(some[:: -(-len(some) // FITTED_USERS)], counts.sum(axis=0))
        of_users = posterior_shares(counts, *mixture)
        expected = user_matrix(ratings, np.ones(len(ratings)), n_items).T @ of_users
        seen = _counted(ratings.items, cells, n_items, len(values))
        of_items = _item_factors(values, seen, expected), _lifts(values, seen)
        return cls(values, discrete, *mixture, *of_items)

    @classmethod
    def alike(cls, values: np.ndarray, discrete: bool, shares: np.ndarray, n_items: int) -> Self:
        """From the overall `shares` of the values alone."""
        prior = USUAL_CONCENTRATION / 2 * shares[None] / shares.sum()
        of_items = np.ones((n_items, len(values))), np.zeros(n_items)
        return cls(values, discrete, prior, np.ones(1), *of_items)

    @classmethod
    def among(cls, features: Tables) -> Self | None:
        if VALUES not in features:
            return None
        # Through their digits, or the 0.1 of a scale would come back from float32 as 0.1000000015.
        values = np.asarray(features[VALUES]).astype(str).astype(float)
        alpha, weights = (np.asarray(features[key], float) for key in (CONCENTRATIONS, WEIGHTS))
        of_items = np.asarray(features[OF_ITEMS]), np.asarray(features[LIFTS])
        return cls(values, bool(features[DISCRETE]), alpha, weights, *of_items)

    def features(self) -> Tables:
        keys = VALUES, DISCRETE, CONCENTRATIONS, WEIGHTS, OF_ITEMS, LIFTS
        return Tables(zip(keys, (np.asarray(a, np.float32) for a in astuple(self)), strict=True))

    def shares(self, counts: np.ndarray) -> np.ndarray:
        """F_u [users, values]."""
        return posterior_shares(counts, self.concentrations, self.weights)

    def counts(self, ratings: Ratings) -> np.ndarray:
        cells = nearest(self.values, ratings.values)
        return _counted(ratings.users, cells, ratings.n_users, len(self.values))

    def predictive(
        self,
        estimate: Predictive,
        counts: np.ndarray,
        users: np.ndarray,
        items: np.ndarray,
        raters: np.ndarray,
        scale: tuple[float, float],
    ) -> Predictive:
        """For pairs with the rule's `estimate`, whose `users` are rows of `counts`, and whose
        `items` had so many `raters` in training."""
        values, shares = self.values, self.shares(counts)
        level, spread = _moments(shares, values)
        kinds = self.concentrations / self.concentrations.sum(axis=1, keepdims=True)
        usual = np.exp(self.weights @ np.log(_moments(kinds, values)[1]))
        stretch = (spread / usual) ** (STRETCH / (1 + counts.sum(axis=1) / STRETCH_RATINGS))
        # A rare item is sought out, and so is rated nearer to what its user gives most often.
        leaning = _leaning(shares, values) - self.weights @ _leaning(kinds, values)
        shift = stretch[users] * (estimate.mean - level[users]) + self.lifts[items]
        shift += LEANING * leaning[users] / (1 + raters / RARE_RATINGS)
        if not self.discrete:
            return Bounded.nearest(level[users] + shift, estimate.deviation, scale)
        cuts = special.ndtri(np.minimum(np.cumsum(shares[:, :-1], axis=1), 1))
        flattened, unit = shares**-FLATTENING, spread / stretch**SPREAD_STRETCH
        table, moments = np.empty((len(users), len(values)), np.float32), np.empty((2, len(users)))
        for rows in slices(len(users), 64 * len(values)):
            own = users[rows]
            centre = SLOPE * shift[rows] / spread[own]
            width = SPREAD * (estimate.deviation[rows] / unit[own]) ** SPREAD_POWER
            width *= np.exp(SPREAD_RISE * np.clip(centre, -3, 3))
            z = (cuts[own] - centre[:, None]) / width[:, None]
            below = LOGISTIC_SHARE * special.expit(1.7 * z) + (1 - LOGISTIC_SHARE) * special.ndtr(z)
            p = np.maximum(np.diff(below, prepend=0, append=1), 1e-9) * self.of_items[items[rows]]
            p *= flattened[own]
            linear = np.clip(level[own] + shift[rows], values[0], values[-1])
            table[rows] = p = _tilted(p, values, linear, LINEAR_SHARE)
            moments[:, rows] = _moments(p, values)
        return Stars(moments[0], moments[1], values, table)


def _values(ratings: Ratings, trusted: np.ndarray) -> tuple[np.ndarray, bool]:
    """The values of a discrete scale, unused steps included, or else some of its quantiles."""
    (low, high), seen = ratings.scale, np.sort(pd.unique(ratings.values))
    if 1 < len(seen) <= MOST_VALUES:
        step = np.diff(np.unique([low, *seen, high])).min()
        places = (np.append(seen, high) - low) / step
        even = np.allclose(places, places.round(), rtol=0, atol=1e-3)
        if even and places[-1] < min(max(2 * len(seen), 10.5), MOST_VALUES - 0.5):
            return np.linspace(low, high, round(places[-1]) + 1), True
        if len(ratings) >= 10 * len(seen):
            confirmed = seen[(trusted.min() <= seen) & (seen <= trusted.max())]
            return (confirmed if len(confirmed) > 1 else seen), True
    middles = (np.arange(CONTINUOUS_CELLS) + 0.5) / CONTINUOUS_CELLS
    some = np.append(trusted[:: max(len(trusted) // 100_000, 1)], [trusted.min(), trusted.max()])
    return np.unique(np.quantile(some, [0.01, *middles, 0.99]).astype(np.float32)), False


def _counted(owners: np.ndarray, cells: np.ndarray, n_owners: int, n_values: int) -> np.ndarray:
    flat = np.bincount(owners * np.int64(n_values) + cells, minlength=n_owners * n_values)
    return flat.reshape(n_owners, n_values)


def _moments(shares: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = values - values.mean()
    mean = shares @ centred
    return values.mean() + mean, np.sqrt(np.maximum(shares @ centred**2 - mean**2, 1e-300))


def _leaning(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A smooth mode less the mean."""
    return (shares**2 / np.sum(shares**2, axis=1, keepdims=True) - shares) @ values


def _tilted(p: np.ndarray, values: np.ndarray, target: np.ndarray, part: float) -> np.ndarray:
    """Rows p · exp(θ values) with a sum of one: `part` of a Newton step to the `target` mean."""
    mean, deviation = _moments(p / p.sum(axis=1, keepdims=True), values)
    theta = part * (target - mean) / (deviation**2 + (np.diff(values).min() / 6) ** 2)
    p = p * np.exp(np.clip(theta[:, None] * (values - mean[:, None]), -2, 2))
    return p / p.sum(axis=1, keepdims=True)


def _item_factors(values: np.ndarray, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """How much more often an item gets each value than its raters and its mean would have it."""
    totals = seen.sum(axis=1, keepdims=True)
    means, shares = seen @ values / np.maximum(totals[:, 0], 1), expected + 1e-9
    for _ in range(6):
        shares = _tilted(shares, values, means, 1)
    return ((seen + ITEM_PRIOR) / (totals * shares + ITEM_PRIOR)) ** ITEM_POWER


def _lifts(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """A rating in training counts toward its item's popularity, and a new one does not yet. This
    is what one more rating adds, on the line of the items' means against log(1 + c)."""
    counts = seen.sum(axis=1)
    logs, means = np.log1p(counts[counts > 0]), (seen @ values)[counts > 0] / counts[counts > 0]
    logs -= logs.mean()
    return LIFT * (logs @ means) / (logs @ logs + ITEM_PRIOR) * np.log1p(1 / (1 + counts))
