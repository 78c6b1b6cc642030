"""A mixture of Dirichlet priors for how often each user gives each rating value."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

KINDS_OF_USER, USERS_PER_KIND, STEPS = 16, 20, 40
USUAL_CONCENTRATION = 15  # as many ratings as a prior counts for, until that is learned


@dataclass(frozen=True)
class Counts:
    """Users' counts as their few distinct (value, count) entries, for the gamma functions."""

    entries: sparse.csr_array  # [users, entries]
    values: np.ndarray  # [entries]
    counts: np.ndarray  # [entries]
    totals: np.ndarray  # [users, 1]

    @classmethod
    def of(cls, counts: np.ndarray) -> Self:
        (n_users, width), (users, values) = counts.shape, np.nonzero(counts)
        keys, places = np.unique(counts[users, values] * width + values, return_inverse=True)
        entries = sparse.csr_array((np.ones(len(users)), (users, places)), (n_users, len(keys)))
        return cls(entries, keys % width, keys // width, counts.sum(axis=1, keepdims=True))


def memberships(data: Counts, alpha: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[users, kinds], under the Dirichlet-multinomial likelihood."""
    each, sums = alpha.T[data.values], alpha.sum(axis=1)
    fit = data.entries @ (special.gammaln(each + data.counts[:, None]) - special.gammaln(each))
    fit += np.log(weights) + special.gammaln(sums) - special.gammaln(sums + data.totals)
    return special.softmax(fit, axis=1)


def posterior_shares(counts: np.ndarray, alpha: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[users, values]: the posterior mean after so many ratings of each value."""
    kinds = memberships(Counts.of(counts), alpha, weights)
    kinds /= counts.sum(axis=1, keepdims=True) + alpha.sum(axis=1)
    return kinds @ alpha + kinds.sum(axis=1, keepdims=True) * counts


def fit_mixture(counts: np.ndarray, overall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """EM with Minka's fixed point. A prior draws each kind toward the `overall` counts."""
    (n_users, width), data = counts.shape, Counts.of(counts)
    n_kinds = 2 ** int(np.log2(np.clip(n_users / USERS_PER_KIND, 1, KINDS_OF_USER)))
    usual = (overall + 0.5) / (overall + 0.5).sum()
    alpha = counts[np.random.default_rng(0).choice(n_users, n_kinds, replace=False)] + 20 * usual
    alpha *= USUAL_CONCENTRATION / alpha.sum(axis=1, keepdims=True)
    weights, by_value = np.ones(n_kinds), np.arange(width)[:, None] == data.values
    for _ in range(STEPS):
        kinds = memberships(data, alpha, weights)
        weights, sums = (kinds.sum(axis=0) + 1) / (n_users + n_kinds), alpha.sum(axis=1)
        each = alpha.T[data.values]
        gains = special.digamma(each + data.counts[:, None]) - special.digamma(each)
        up = (by_value @ (gains * (data.entries.T @ kinds))).T
        down = (kinds * (special.digamma(sums + data.totals) - special.digamma(sums))).sum(axis=0)
        alpha = (alpha * up + width * usual) / (down[:, None] + width / USUAL_CONCENTRATION)
    return alpha, weights
