"""What guesses about membership prove about ε, from one training run.

Each of m targets was put into the data by a fair coin. Under (ε, δ)-privacy, the number of right
guesses among r is at most Binomial(r, e^ε / (1 + e^ε)), but for a term in mδ (Steinke, Nasr and
Jagielski 2023, "Privacy auditing with one (1) training run").
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

# The shares of the targets guessed at, from both ends. They are fixed before any score is seen.
GUESSED_SHARES = (0.03, 0.1, 0.3, 0.85)


def p_value(right: int, guesses: int, targets: int, epsilon: float, delta: float) -> float:
    """The most that an (ε, δ)-private run allows for the chance of `right` or more."""
    chances = binom(guesses, expit(epsilon))
    shortfalls = np.arange(1, right + 1)
    density = (np.cumsum(chances.pmf(right - shortfalls)) / shortfalls).max(initial=0)
    return float(chances.sf(right - 1) + 2 * targets * delta * density)


def epsilon_lower_bound(
    scores: np.ndarray, members: np.ndarray, delta: float, error: float = 0.05
) -> float:
    """A bound that exceeds the true ε with probability `error` at most. Members score high."""
    ranked, targets = members[np.argsort(scores, kind="stable")], len(members)
    best, level = 0.0, error / len(GUESSED_SHARES)
    for share in GUESSED_SHARES:
        side = int(share * targets / 2)
        right = int(np.sum(~ranked[:side]) + np.sum(ranked[targets - side :]))

        def excess(epsilon: float, right: int = right, side: int = side) -> float:
            return p_value(right, 2 * side, targets, epsilon, delta) - level

        if excess(best) < 0:
            best = brentq(excess, best, 30.0, xtol=1e-6)
    return float(best)
