"""The interpolation rule's prediction for histories of any length, in one compiled shape.

Each user is a run of tiles: first those of the history, then those to predict. Every tile is
conditioned on the history tiles before it, which builds the Cholesky factor L of K row by row.
Loops stop at each user's own length, so there is almost no padding, and only the lower triangle
of K is computed.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import fori_loop
from jax.scipy.linalg import solve_triangular

from bayes_nbm.model.batches import Batch
from bayes_nbm.model.rules.base import LONGEST_HISTORY, Parts, apart
from bayes_nbm.model.tables import Array, Tables

WIDTH = 64
DEPTH = LONGEST_HISTORY // WIDTH
# Relative to S_ii. It keeps K positive definite in float32 when items are duplicates and users
# constant, which drives the noise toward zero.
JITTER = 1e-4

Goal = Literal["new", "left out", "duals"]


class Runs(NamedTuple):
    first: Array  # [tiles], the first tile of the same user
    depth: Array  # [tiles], how many history tiles that user has
    used: Array  # scalar: the tiles after this many are ignored


class Factor(NamedTuple):
    """What is known of the current user, by tile. Two more rows serve the tile to predict."""

    blocks: jax.Array  # [rows of L, packed, width, width]; on the diagonal, the block's inverse
    whitened: jax.Array  # [rows, width], y = L⁻¹ (r − m)

    @classmethod
    def empty(cls) -> Factor:
        shapes = (_at(DEPTH + 2, 0), WIDTH, WIDTH), (DEPTH + 1, WIDTH)
        return cls(*(jnp.array(np.zeros(shape, np.float32)) for shape in shapes))


def similarity(model: Parts, a: Tables, b: Tables) -> Any:
    """S = Σ_t φ_t (Ω_t ∘ Γ_t) between two sets of gathered items; a scalar if it is constant."""
    return amplitudes(a, b) * sum(layer.between(a, b) for layer in model.layers)


def amplitudes(a: Tables, b: Tables) -> Array | float:
    """a_i a_j, by which every layer is scaled."""
    return a.amplitude[..., :, None] * b.amplitude[..., None, :] if Tables.amplitude in a else 1.0


def noise_matrix(shared: Array, rows: Tables, valid: Array) -> Array:
    """D, with the jitter for S = `shared`."""
    noise = jnp.where(valid, rows.noise, 1)[..., None, :]
    return jnp.where(jnp.eye(valid.shape[-1], dtype=bool), JITTER * shared + noise, 0)


def condition(
    model: Parts, tables: Tables, tiles: Batch, runs: Runs, room: Factor, goal: Goal
) -> tuple[Factor, Array]:
    """The used `room`, and [tiles, 3, width]: in a tile to predict, the mean, its variance and
    the noise. For "duals", a history tile holds t = K⁻¹ (r − m) in place of the mean."""
    times = apart(tiles.times.ravel()).reshape(-1, WIDTH)

    def rows_of(tile: Array) -> Tables:
        return tables.gather(tiles.items[tile], time=times[tile])

    def visit(tile: Array, state: tuple[Factor, jax.Array]) -> tuple[Factor, Array]:
        (blocks, whitened), results = state
        rows, valid, first, depth = (
            rows_of(tile),
            tiles.valid[tile],
            runs.first[tile],
            runs.depth[tile],
        )
        row = jnp.minimum(tile - first, depth)
        in_history = row < depth
        rated = in_history | (goal == "left out")
        others = tiles.pooled[tile] - rated * model.mean.loadings(rows), tiles.totals[tile] - rated

        def shared_with(other: Array) -> Array:
            return valid[:, None] * tiles.valid[other] * similarity(model, rows, rows_of(other))

        def absorb(column: Array, state: Any) -> Any:
            blocks, left, shift, distance, count = state
            blocks, block = _substituted(blocks, row, column, shared_with(first + column))
            y, more = whitened[column], tiles.valid[first + column].sum()
            return blocks, left - block @ block.T, shift + block @ y, distance + y @ y, count + more

        def leave_out(column: Array, state: Any) -> Any:
            """Leaving rating j out needs only column j of K⁻¹, and the residuals without j."""
            blocks, sums = state
            given = jax.tree.map(lambda array: array[first + column], tiles)
            own = given.valid & (given.items == tiles.items[tile][:, None])
            given = replace(
                given, pooled=others[0][:, None], totals=others[1], valid=given.valid & ~own
            )
            residuals = model.mean.residuals(rows_of(first + column), given)
            blocks, unit = _substituted(blocks, row, column, own * 1.0)
            blocks, y = _substituted(blocks, row + 1, column, residuals)
            return blocks, sums + jnp.stack([unit**2, unit * y, y**2, given.valid]).sum(-1)

        # XLA vectorises this block only if the tile is gathered again, by an index that it cannot
        # tell is the same, and if the noise is added apart. Otherwise it takes seven times as long.
        prior = shared_with(jnp.minimum(tile, runs.used))
        start = blocks, prior, jnp.zeros(WIDTH), 0.0, 0
        absorbed = row * in_history if goal == "left out" else row
        blocks, left, shift, distance, count = fori_loop(0, absorbed, absorb, start)
        left += noise_matrix(prior, rows, valid)
        baseline, variance = model.mean.baseline(rows, *others), jnp.diagonal(left) - rows.noise
        inverse = jax.lax.cond(in_history, _whitening, lambda left: left, left)
        blocks = blocks.at[_at(row, row)].set(inverse)
        whitened = whitened.at[row].set(inverse @ (valid * (tiles.values[tile] - baseline - shift)))

        if goal == "left out":
            start_sums = blocks, jnp.zeros((4, WIDTH))
            blocks, sums = fori_loop(0, row - absorbed, leave_out, start_sums)
            precision, dual, distance, count = sums
            shift, distance = -dual / precision, distance - dual**2 / precision
            variance = 1 / precision - rows.noise - JITTER * jnp.diagonal(prior)
        spread = model.likelihood.variance_factor(distance, count)
        moments = baseline + shift, spread * jnp.maximum(variance, 0), spread * rows.noise
        results = results.at[tile].set(jnp.stack(moments))
        if goal == "duals":
            ready = depth * (row == depth - 1)
            duals = _back_substituted(blocks, whitened, ready)
            results = fori_loop(0, ready, lambda k, x: x.at[first + k, 0].set(duals[k]), results)
        return Factor(blocks, whitened), results

    return fori_loop(0, runs.used, visit, (room, jnp.zeros((len(times), 3, WIDTH))))


def weights_and_duals(factor: Factor, depth: Array) -> tuple[Array, Array]:
    """w = K⁻¹ S_Oi for the first pair of the last tile conditioned, and t = K⁻¹ (r − m)."""
    towards = factor.blocks[_at(depth, jnp.arange(DEPTH + 1)), 0]
    w, t = (_back_substituted(factor.blocks, y, depth).ravel() for y in (towards, factor.whitened))
    return w, t


def _at(row: Any, column: Any) -> Any:
    return row * (row + 1) // 2 + column


def _whitening(block: Array) -> Array:
    factor = jnp.linalg.cholesky(block, symmetrize_input=False)
    return solve_triangular(factor, jnp.eye(len(block)), lower=True)


def _substituted(blocks: jax.Array, row: Array, column: Array, given: Array) -> tuple[Any, Array]:
    """One step of solving X Lᵀ = B, from B's `given` block. X is kept as `row` of the blocks."""
    rest = fori_loop(
        0, column, lambda k, x: x - blocks[_at(row, k)] @ blocks[_at(column, k)].T, given
    )
    block = rest @ blocks[_at(column, column)].T
    return blocks.at[_at(row, column)].set(block), block


def _back_substituted(blocks: Array, y: Array, depth: Array) -> Array:
    """Solve Lᵀ x = y, from the last tile back. Past `depth` tiles, x is zero."""

    def solve(step: Array, x: jax.Array) -> Array:
        column = depth - 1 - step
        rest = fori_loop(
            column + 1, depth, lambda k, y: y - x[k] @ blocks[_at(k, column)], y[column]
        )
        return x.at[column].set(rest @ blocks[_at(column, column)])

    return fori_loop(0, depth, solve, jnp.zeros_like(y))
