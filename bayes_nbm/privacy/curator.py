"""The one door through which anything computed from the ratings leaves."""

from collections import Counter
from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from bayes_nbm.privacy.accounting import Spend
from bayes_nbm.privacy.noise import noised, secure_generator
from bayes_nbm.privacy.terms import Sums, Terms

# From a mask of the users to a sum over them, whose author vouches that each one's term has a norm
# of at most one and depends on no other user.
UserSum = Callable[[np.ndarray], Sums]


def bounded(norms: np.ndarray) -> np.ndarray:
    """Weights that bring each user's vector into the unit ball, or drop it if not finite."""
    return np.where(np.isfinite(norms), 1 / np.fmax(norms, 1), 0)


class Curator:
    """Samples the users, bounds each one's vector, and adds the noise just as the `budget` was
    accounted, and no further.

    The budget is fixed in advance. What each step asks may depend on earlier answers.
    """

    def __init__(self, n_users: int, budget: Mapping[str, Spend], seed: int | None = None) -> None:
        self._budget, self._n_users, self._enforced = dict(budget), n_users, True
        self._used: Counter[str] = Counter()
        self._answers: Counter[str] = Counter()
        self._seeds = None if seed is None else np.random.SeedSequence(seed)

    @property
    def budget(self) -> Mapping[str, Spend]:
        return MappingProxyType(self._budget)

    @property
    def enforced(self) -> bool:
        """Whether all that has been seen of the users was bounded and noised here."""
        return self._enforced

    def waive(self) -> None:
        """Record that something was seen which was not."""
        self._enforced = False

    def random(self) -> np.random.Generator:
        """A new cryptographic generator with a key of its own, so no draw tells of another."""
        return secure_generator(None if self._seeds is None else self._seeds.spawn(1)[0])

    def sample(self, rate: float) -> np.ndarray:
        """A Poisson sample: each user by a coin of their own. Its length counts the users."""
        self.waive()
        return self._sample(rate)

    def left(self, purpose: str) -> int:
        return self._budget[purpose].steps - self._used[purpose]

    def answers(self, name: str) -> int:
        """How many answers have held a sum of this name."""
        return self._answers[name]

    def ask(self, purpose: str, query: Terms | UserSum) -> Sums:
        """Spend one step of `purpose`. Every coordinate gets float64 noise, touched or not.

        A query from outside the library is shown the sample of users, so nothing is `enforced`.
        """
        self.waive()
        return self._ask(purpose, query)

    def _ask(self, purpose: str, query: Terms | UserSum) -> Sums:
        """For the queries that this package makes."""
        if not self.left(purpose):
            raise RuntimeError(f"the budget for {purpose} is spent")
        self._used[purpose] += 1
        chosen = self._sample(self._budget[purpose].sampling_rate)
        sums = query.total(chosen, bounded) if isinstance(query, Terms) else query(chosen)
        self._answers.update(sums.keys())
        return self._noised(purpose, sums)

    def _sample(self, rate: float) -> np.ndarray:
        return self.random().random(self._n_users) < rate

    def _noised(self, purpose: str, sums: Sums) -> Sums:
        deviation, random = self._budget[purpose].noise_multiplier, self.random()
        return {name: noised(total, deviation, random) for name, total in sums.items()}
