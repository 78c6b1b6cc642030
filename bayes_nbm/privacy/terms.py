"""The forms in which a query hands each user's vector to the curator, who bounds it.

A form measures the vectors and adds them up. Only the curator's `weigh` says how much each counts.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayes_nbm.errors import InputError
from bayes_nbm.model.choice.weights import slices

Sums = dict[str, np.ndarray]
Weigh = Callable[[np.ndarray], np.ndarray]  # from users' norms to their weights

COPIES = 4  # of the users' vectors that are dense at once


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
        weights = chosen * weigh(_norms([(m * m).sum(axis=1) for m in rows.values()]))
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

    The function is traced once, on no data, and only its trace is run. So it can keep nothing.
    """

    function: Callable[[Any, Any], Mapping[str, Any]]
    rated: sparse.csr_array
    values: sparse.csr_array

    def total(self, chosen: np.ndarray, weigh: Weigh) -> Sums:
        import jax
        from jax.extend.core import jaxpr_as_fun

        blank = np.zeros(self.rated.shape[1], np.float32)
        traced, shapes = jax.make_jaxpr(self.function, return_shape=True)(blank > 0, blank)
        if traced.effects or "callback" in str(traced) or "custom_vmap" in str(traced):
            raise InputError("a function of one user may not call back into Python, or print")
        each = jax.jit(jax.vmap(jaxpr_as_fun(traced)))
        totals = [np.zeros(shape.shape) for shape in jax.tree.leaves(shapes)]
        for users in _chunks(chosen, len(blank) + sum(total.size for total in totals)):
            found = each(self.rated[users].toarray() > 0, self.values[users].toarray())
            x = [np.asarray(part, float).reshape(len(users), -1) for part in found]
            weights = weigh(_norms([np.vecdot(part, part) for part in x]))
            for part, total in zip(x, totals, strict=True):
                total += (weights @ np.nan_to_num(part)).reshape(total.shape)
        return dict(jax.tree.unflatten(jax.tree.structure(shapes), totals))


def _norms(squares: list[np.ndarray]) -> np.ndarray:
    """Of users' vectors, from the squared norms of their parts."""
    return np.sqrt(np.sum(squares, axis=0))


def _chunks(chosen: np.ndarray, width: int) -> list[np.ndarray]:
    users = np.flatnonzero(chosen)
    return [users[rows] for rows in slices(len(users), COPIES * width)]
