"""An attack on each noised answer by itself, by someone who knows everyone else's part in it.

The guarantee covers every answer that a release is computed from. So it is refuted if one answer
tells whether a user was there, even if the file happens to show little of that answer.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_nbm.privacy.accounting import Spend, epsilon_of
from bayes_nbm.privacy.curator import Curator, UserSum, bounded
from bayes_nbm.privacy.terms import Sums, Terms

COORDINATES = 4096  # of the user's vector, the largest; the others would add little
DELTA = 1e-5  # at which two budgets are compared


class Probed(Curator):
    """Also puts each kind of query to curators of its own, with one user there by a fair coin."""

    def __init__(
        self, n_users: int, budget: Mapping[str, Spend], user: int, coins: np.ndarray
    ) -> None:
        super().__init__(n_users, budget)
        self._alone, self._coins = np.arange(n_users) == user, coins
        self._scores: dict[str, np.ndarray] = {}

    def _ask(self, purpose: str, query: Terms | UserSum) -> Sums:
        answer = super()._ask(purpose, query)
        if f"answer: {purpose}" not in self._scores or self.left(purpose) == 0:
            alone = self._alone
            vector = query.total(alone, bounded) if isinstance(query, Terms) else query(alone)
            # The first step of a purpose, and its last, which may ask something else.
            name = f"answer: {purpose}" + ", last" * (f"answer: {purpose}" in self._scores)
            self._scores[name] = self._guesses(purpose, vector)
        return answer

    def targets(self) -> list[pd.DataFrame]:
        return [
            pd.DataFrame({"attack": name, "member": self._coins, "score": scores})
            for name, scores in self._scores.items()
        ]

    def _guesses(self, purpose: str, vector: Sums) -> np.ndarray:
        spend = self.budget[purpose]
        flat = np.concatenate([np.ravel(part) for part in vector.values()])
        flat = flat[np.argsort(-np.abs(flat))[:COORDINATES]]
        # Sampling hides a user from most answers. It is left out if that costs less than the run.
        whole = epsilon_of(list(self.budget.values()), DELTA)
        once = Spend(spend.noise_multiplier, 1.0, len(self._coins))
        if epsilon_of([Spend(spend.noise_multiplier)], DELTA) > whole:
            once = Spend(spend.noise_multiplier, spend.sampling_rate, len(self._coins))
        curator = Curator(1, {purpose: once})

        def score(there: bool) -> float:
            return curator.ask(purpose, lambda chosen: {"x": there * chosen[0] * flat})["x"] @ flat

        return np.array([score(there) for there in self._coins])
