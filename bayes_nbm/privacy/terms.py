"""The forms in which a query hands each user's vector to the curator, who bounds it.

A form measures the vectors and adds them up. Only the curator's `weigh` says how much each counts.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

Sums = dict[str, np.ndarray]
Weigh = Callable[[np.ndarray], np.ndarray]  # from users' norms to their weights

CELLS = 1 << 21  # of the users' vectors that are dense at once


class Terms:
    def total(self, chosen: np.ndarray, weigh: Weigh) -> Sums:
        """Σ weigh(‖x_u‖) x_u over the mask of `chosen` users, in float64."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Rows(Terms):
    """x_u is the user's row of each of the `matrices` [users, size], sparse or dense."""

    matrices: Mapping[str, Any]

    def total(self, chosen: np.ndarray, weigh: Weigh) -> Sums:
        rows = {name: sparse.csr_array(m, dtype=float) for name, m in self.matrices.items()}
        weights = chosen * weigh(np.sqrt(sum((m * m).sum(axis=1) for m in rows.values())))
        counted = np.flatnonzero(weights)
        return {name: weights[counted] @ m[counted] for name, m in rows.items()}


@dataclass(frozen=True, eq=False)
class Squares(Terms):
    """x_u = z_u z_uᵀ, whose norm is ‖z_u‖². `rows` gives z [users, size] for some users."""

    name: str
    rows: Callable[[np.ndarray], np.ndarray]
    size: int

    def total(self, chosen: np.ndarray, weigh: Weigh) -> Sums:
        total = np.zeros((self.size, self.size))
        for users in _chunks(chosen, self.size):
            z = np.asarray(self.rows(users), float)
            z = np.sqrt(weigh(np.vecdot(z, z)))[:, None] * np.nan_to_num(z)
            total += z.T @ z
        return {self.name: total}


@dataclass(frozen=True, eq=False)
class EachUser(Terms):
    """x_u = function(rated, values), for one user's rows of two matrices [users, items].

    JAX traces the function, so it sees neither another user nor any number that it could keep.
    """

    function: Callable[[Any, Any], Mapping[str, Any]]
    rated: sparse.csr_array
    values: sparse.csr_array

    def total(self, chosen: np.ndarray, weigh: Weigh) -> Sums:
        import jax

        blank = np.zeros(self.rated.shape[1], np.float32)
        shapes = jax.eval_shape(self.function, blank > 0, blank)
        totals, each = {k: np.zeros(a.shape) for k, a in shapes.items()}, jax.vmap(self.function)
        for users in _chunks(chosen, len(blank) + sum(a.size for a in totals.values())):
            found = each(self.rated[users].toarray() > 0, self.values[users].toarray())
            x = {name: np.asarray(a, float).reshape(len(users), -1) for name, a in found.items()}
            weights = weigh(np.sqrt(sum(np.vecdot(a, a) for a in x.values())))
            for name, total in totals.items():
                total += (weights @ np.nan_to_num(x[name])).reshape(total.shape)
        return totals


def _chunks(chosen: np.ndarray, width: int) -> list[np.ndarray]:
    users, size = np.flatnonzero(chosen), max(CELLS // max(width, 1), 1)
    return [users[start : start + size] for start in range(0, len(users), size)]
