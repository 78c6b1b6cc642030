"""The pairs of items on which the weighted-mean rule keeps a similarity, each pair once.

Either all pairs, in the order of the rows of the lower triangle, or each item's strongest
candidates, with `Tables.candidates` and `Tables.slots` to find them.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.model.constraints.base import Rows
from bayes_nbm.model.tables import Array, Tables

CELLS_PER_BLOCK = 1 << 22
INDICES = frozenset({Tables.left, Tables.right, Tables.candidates, Tables.slots})


def all_pairs(constraints: Sequence[Rows], n_items: int) -> tuple[Tables, np.ndarray]:
    """No index, and each constraint on every pair: [constraints, pairs]."""

    def lower_triangle(block: slice) -> np.ndarray:
        below = np.arange(n_items) < np.arange(n_items)[block, None]
        return np.stack([rows(block)[below] for rows in constraints])

    return Tables(), np.hstack(list(_over_blocks(lower_triangle, n_items)))


def strongest_pairs(
    constraints: Sequence[Rows], weights: Sequence[float], popularity: np.ndarray, count: int
) -> tuple[Tables, np.ndarray]:
    """The index of each item's `count` candidates, and each constraint on those pairs.

    Strength is Σ φ Ω. Ties go to popular items, which users are likelier to have rated.
    """
    n_items = len(popularity)
    tie_break = (1e-4 * popularity).astype(np.float32)

    def strongest(block: slice) -> tuple[np.ndarray, np.ndarray]:
        omegas = [rows(block) for rows in constraints]
        strength = np.broadcast_to(tie_break, omegas[0].shape).copy()
        for weight, omega in zip(weights, omegas, strict=True):
            strength += weight * omega
        np.fill_diagonal(strength[:, block], -np.inf)
        chosen = np.argpartition(strength, -count)[:, -count:].copy()
        return chosen, np.stack([np.take_along_axis(omega, chosen, 1) for omega in omegas])

    chosen, omegas = zip(*_over_blocks(strongest, n_items), strict=True)
    candidates, own = np.vstack(chosen), np.arange(n_items)[:, None]
    keys = np.maximum(own, candidates) * n_items + np.minimum(own, candidates)
    keys, first, slots = np.unique(keys, return_index=True, return_inverse=True)
    left, right = np.divmod(keys, n_items)
    index = Tables.of(left=left, right=right, candidates=candidates, slots=slots.reshape(-1, count))
    on_pairs = np.hstack(omegas).reshape(len(constraints), -1)[:, first]
    return jax.tree.map(np.int32, index), on_pairs


def ends(n_items: int) -> Tables:
    """The two items of each of all pairs."""
    left, right = np.tril_indices(n_items, -1)
    return Tables.of(left=left.astype(np.int32), right=right.astype(np.int32))


def moved(old: Tables, rows: np.ndarray, new: Tables) -> np.ndarray:
    """The place of each `old` pair among the `new` ones, or −1. `rows` says the same of items."""
    old, new = (t if Tables.left in t else ends(len(t.count)) for t in (old, new))

    def keys(left: Array, right: Array) -> np.ndarray:
        return np.maximum(left, right).astype(np.int64) << 32 | np.minimum(left, right)

    known, wanted = keys(new.left, new.right), keys(rows[old.left], rows[old.right])
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


def square(values: Array, n_items: int) -> Array:
    """The symmetric matrix, with a zero diagonal, that holds `values` of all pairs."""
    item = jnp.arange(n_items)
    padded = jnp.pad(values, (0, n_items))
    # Whole rows at a time: several times faster than a gather of single entries.
    rows = jax.vmap(lambda i: jax.lax.dynamic_slice(padded, [_row_start(i)], [n_items]))(item)
    lower = jnp.where(item < item[:, None], rows, 0)
    return lower + lower.T


def look_up(values: Array, tables: Tables, rows: Array, columns: Array, other: Any = 0) -> Array:
    """[rows, columns] of a per-pair array: zero for an item with itself, `other` for a
    non-candidate."""
    if Tables.candidates not in tables:
        high, low = jnp.maximum(rows[:, None], columns), jnp.minimum(rows[:, None], columns)
        return jnp.where(high > low, jnp.take(values, _row_start(high) + low, mode="clip"), 0)
    # Each candidate goes to the first column that is its item, or to a spare last one.
    width, candidates = len(columns), tables.candidates
    place = jnp.full(len(candidates), width).at[columns].min(jnp.arange(width))
    apart = jnp.pad(rows[:, None] != columns, [(0, 0), (0, 1)])
    result = (other * apart).astype(values.dtype)
    cells = jnp.arange(len(rows))[:, None], place[candidates[rows]]
    return result.at[cells].set(values[tables.slots[rows]])[:, :width]


def _row_start(item: Array) -> Array:
    return item * (item - 1) // 2


def _over_blocks(function: Any, n_items: int) -> Iterator[Any]:
    size = max(1, CELLS_PER_BLOCK // n_items)
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(function, (slice(i, i + size) for i in range(0, n_items, size)))
