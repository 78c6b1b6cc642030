"""The interpolation rule's prediction for histories of any length, in one compiled shape.

Each user is a run of tiles: first those of the history, then those to predict. Every tile is
conditioned on the history tiles before it, which builds the Cholesky factor L of K row by row.
Loops stop at each user's own length, so there is almost no padding, and only the lower triangle
of K is computed. `Interpolation.condition` is the plain, dense form of the same equations.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import fori_loop
from jax.scipy.linalg import solve_triangular

from bayes_nbm.model.arrays import Array, Arrays, gather
from bayes_nbm.model.batches import apart
from bayes_nbm.model.rules.interpolation import noise_matrix, similarity

if TYPE_CHECKING:
    from bayes_nbm.model.model import Model


class Tiles(NamedTuple):
    items: Array  # [tiles, width]
    values: Array
    times: Array
    valid: Array
    pooled: Array  # [tiles, k], of the tile's user
    counts: Array  # [tiles], of that user's ratings
    first: Array  # [tiles], that user's first tile
    depth: Array  # [tiles], how many history tiles that user has
    used: Array  # scalar: the tiles after this many are ignored


class Factor(NamedTuple):
    """What is known of the current user, by tile."""

    blocks: Array  # [rows of L, packed, width, width]; on the diagonal, the block's inverse
    whitened: Array  # [depth, width], y = L⁻¹ (r − m)


def empty_factor(depth: int, width: int) -> Factor:
    """Room for histories of up to `depth` tiles."""
    blocks = np.zeros((_at(depth + 1, 0), width, width), np.float32)
    return Factor(blocks, np.zeros((depth + 1, width), np.float32))


def condition_tiles(
    model: Model, tables: Arrays, tiles: Tiles, room: Factor, duals: bool
) -> tuple[Factor, Array]:
    """The used `room`, and [tiles, 3, width]: in a tile to predict, the mean, its variance and
    the noise; with `duals`, in a history tile, t = K⁻¹ (r − m) in place of the mean."""
    n_tiles, width = tiles.items.shape
    times = apart(tiles.times.ravel()).reshape(n_tiles, width)

    def rows_of(tile: Array) -> Arrays:
        return gather(tables, tiles.items[tile]) | {"time": times[tile]}

    def visit(tile: Array, state: tuple[Factor, Array]) -> tuple[Factor, Array]:
        (blocks, whitened), results = state
        rows, valid, first = rows_of(tile), tiles.valid[tile], tiles.first[tile]
        row = jnp.minimum(tile - first, tiles.depth[tile])
        in_history = row < tiles.depth[tile]

        def shared_with(other: Array) -> Array:
            return valid[:, None] * tiles.valid[other] * similarity(model, rows, rows_of(other))

        def absorb(column: Array, state: Array) -> Array:
            blocks, left, shift, distance, count = state
            cross = shared_with(first + column)
            cross = fori_loop(
                0, column, lambda k, x: x - blocks[_at(row, k)] @ blocks[_at(column, k)].T, cross
            )
            block, y = cross @ blocks[_at(column, column)].T, whitened[column]
            return (
                blocks.at[_at(row, column)].set(block),
                left - block @ block.T,
                shift + block @ y,
                distance + y @ y,
                count + tiles.valid[first + column].sum(),
            )

        # XLA vectorises this block only if the tile is gathered again, by an index that it cannot
        # tell is the same, and if the noise is added apart. Otherwise it takes seven times as long.
        prior = shared_with(jnp.minimum(tile, tiles.used))
        start = blocks, prior, jnp.zeros(width), 0.0, 0
        blocks, left, shift, distance, count = fori_loop(0, row, absorb, start)
        left += noise_matrix(prior, rows, valid)

        others = tiles.pooled[tile] - in_history * model.mean.footprints(rows)
        mean = shift + model.mean.baseline(rows, others, tiles.counts[tile] - in_history)
        inverse = jax.lax.cond(in_history, _whitening, lambda left: left, left)
        factor = Factor(
            blocks.at[_at(row, row)].set(inverse),
            whitened.at[row].set(inverse @ (valid * (tiles.values[tile] - mean))),
        )
        spread, noise = model.likelihood.variance_factor(distance, count), rows["item/noise"]
        variance = jnp.maximum(jnp.diagonal(left) - noise, 0)
        results = results.at[tile].set(jnp.stack([mean, spread * variance, spread * noise]))
        if duals:
            depth = jnp.where(row == tiles.depth[tile] - 1, tiles.depth[tile], 0)
            results = _with_duals(factor, results, first, depth)
        return factor, results

    return fori_loop(0, tiles.used, visit, (room, jnp.zeros((n_tiles, 3, width))))


def _at(row: Array, column: Array) -> Array:
    return row * (row + 1) // 2 + column


def _whitening(block: Array) -> Array:
    factor = jnp.linalg.cholesky(block, symmetrize_input=False)
    return solve_triangular(factor, jnp.eye(len(block)), lower=True)


def _with_duals(factor: Factor, results: Array, first: Array, depth: Array) -> Array:
    """Solve Lᵀ t = y, from the last tile back."""

    def solve(step: Array, results: Array) -> Array:
        column = depth - 1 - step
        rest = fori_loop(
            column + 1,
            depth,
            lambda row, y: y - results[first + row, 0] @ factor.blocks[_at(row, column)],
            factor.whitened[column],
        )
        return results.at[first + column, 0].set(rest @ factor.blocks[_at(column, column)])

    return fori_loop(0, depth, solve, results)
