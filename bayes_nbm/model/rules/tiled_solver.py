"""The solver of the interpolation rule. It lays users out for the kernel in `tiles`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.model.batches import NEVER, Batch, Observations, pieces, starts_of
from bayes_nbm.model.compilation import in_parallel, served
from bayes_nbm.model.rules.base import Parts, Rule, Solver, Terms, apart
from bayes_nbm.model.rules.tiles import (
    DEPTH,
    WIDTH,
    Factor,
    Goal,
    Runs,
    amplitudes,
    condition,
    similarity,
    weights_and_duals,
)
from bayes_nbm.model.tables import Array, Tables

TILES_PER_CALL = 384
MOST_PAIRS = 156 * WIDTH  # a user with more is conditioned once more for each further lot
LANDMARKS = 512

_condition = served(condition, static_argnums=(0, 5), donate_argnums=4)
# Allocating the factor takes longer than serving one user, so calls hand theirs on.
_spare_rooms: SimpleQueue[Factor] = SimpleQueue()


class TiledSolver(Solver):
    def moments(self, history: Observations, asked: Observations, rated: bool) -> np.ndarray:
        users, starts = pieces(asked.counts, MOST_PAIRS)
        return self._solved(history, asked, users, starts, "left out" if rated else "new")

    def means(self, history: Observations, items: np.ndarray) -> np.ndarray:
        """Without variances, m + t S is one matrix product, and users share each tile of S."""
        users, n_rows = np.arange(len(history.counts)), len(self.draws[0].count)
        nothing = history.asking(users[:0], users[:0], users[:0])
        duals = self._solved(history, nothing, users, 0 * users, "duals")[0]
        rated, place = np.unique(history.items, return_inverse=True)
        tiles = np.zeros((-(-n_rows // WIDTH), WIDTH), np.int32)
        tiles.flat[: len(rated)] = rated
        total = np.zeros((len(users), n_rows), np.float32)
        for tables, dual in zip(self.draws, duals, strict=True):
            weights = np.zeros((len(tiles), len(users), WIDTH), np.float32)
            weights[place // WIDTH, history.users, place % WIDTH] = dual
            given = history.pooled, history.totals, tiles, weights, -(-len(rated) // WIDTH)
            total += np.asarray(_scan(self.model, self.rule, tables, *given))
        return total[:, items] / len(self.draws)

    def terms(self, history: Observations, asked: Observations) -> list[Terms]:
        user, count, found = np.zeros(1, int), history.counts[0], []
        tiles, runs, _ = _laid_out(history, asked, user, user)
        given, target = history.batch(user, np.arange((DEPTH + 1) * WIDTH)), asked.batch(user, user)
        for tables in self.draws:
            with self._conditioned(tables, tiles, runs, "new") as (factor, _):
                terms = jax.device_get(
                    _terms(self.model, tables, factor, runs.depth[0], given, target)
                )
            found.append(
                terms._replace(weights=terms.weights[:count], residuals=terms.residuals[:count])
            )
        return found

    def tastes(self, count: int, random: np.random.Generator) -> np.ndarray:
        root, rest = self._root
        own = rest * random.standard_normal((count, len(rest)), np.float32)
        return own + random.standard_normal((count, len(root)), np.float32) @ root

    def evidence_on_scale(self, counts: np.ndarray) -> np.ndarray:
        return counts

    @cached_property
    def _root(self) -> tuple[np.ndarray, np.ndarray]:
        """S ≈ rootᵀ root + diag(rest²), by Nyström's method. It is exact on the diagonal, and
        wherever one of the two items is among the most rated."""
        tables = self.draws[0]
        landmarks = np.argsort(-np.asarray(tables.count), kind="stable")[:LANDMARKS]
        cross, diagonal = jax.device_get(
            _cross_and_diagonal(self.model, self.rule, tables, landmarks)
        )
        values, vectors = np.linalg.eigh(cross[:, landmarks].astype(float))
        kept = values > 1e-5 * values[-1]
        root = (vectors[:, kept] / np.sqrt(values[kept])).T.astype(np.float32) @ cross
        return root, np.sqrt(np.maximum(diagonal - (root**2).sum(axis=0), 0))

    def _solved(
        self, history: Observations, asked: Observations, users: Any, starts: Any, goal: Goal
    ) -> np.ndarray:
        """[3, draws, entries] for the pairs of each user from their start, or for their duals."""

        def run(call: slice) -> np.ndarray:
            tiles, runs, in_history = _laid_out(history, asked, users[call], starts[call])
            wanted, found = tiles.valid & (in_history == (goal == "duals"))[:, None], []
            for tables in self.draws:
                with self._conditioned(tables, tiles, runs, goal) as (_, results):
                    found.append(results.swapaxes(0, 1)[:, wanted])
            return np.stack(found, axis=1)

        calls = list(_calls(np.add(*_depths(history, asked, users, starts))))
        return np.concatenate(
            [np.empty((3, len(self.draws), 0), "f4"), *in_parallel(run, calls)], 2
        )

    @contextmanager
    def _conditioned(
        self, tables: Tables, tiles: Batch, runs: Runs, goal: Goal
    ) -> Iterator[tuple[Factor, np.ndarray]]:
        try:
            room = _spare_rooms.get_nowait()
        except Empty:
            room = Factor.empty()
        room, results = _condition(self.model, tables, tiles, runs, room, goal)
        yield room, np.asarray(results)
        _spare_rooms.put(room)


def _depths(history: Observations, asked: Observations, users: Any, starts: Any) -> tuple[Any, Any]:
    """How many tiles each run needs for its history, and for its pairs."""
    pairs = np.minimum(asked.counts[users] - starts, MOST_PAIRS)
    return -(-history.counts[users] // WIDTH), -(-pairs // WIDTH)


def _calls(lengths: np.ndarray) -> Iterator[slice]:
    ends, start = np.cumsum(lengths), 0
    while start < len(ends):
        stop = int(np.searchsorted(ends, ends[start] - lengths[start] + TILES_PER_CALL, "right"))
        yield slice(start, stop)
        start = stop


def _laid_out(
    history: Observations, asked: Observations, users: np.ndarray, starts: np.ndarray
) -> tuple[Batch, Runs, np.ndarray]:
    """The tiles of one call, their runs, and which of them hold a history."""
    depths, more = _depths(history, asked, users, starts)
    run, row = pieces(depths + more, 1)
    in_history, owners = row < depths[run], users[run, None]
    positions = WIDTH * row[:, None] + np.arange(WIDTH)
    given = history.batch(owners, positions)
    wanted = asked.batch(owners, np.maximum(positions + (starts - WIDTH * depths)[run, None], 0))

    def filled(array: np.ndarray) -> np.ndarray:
        result = np.zeros((TILES_PER_CALL, *array.shape[1:]), array.dtype)
        result[: len(array)] = array
        return result

    tiles = jax.tree.map(lambda a, b: filled(np.where(in_history, a.T, b.T).T), given, wanted)
    first, depth = filled(starts_of(depths + more)[run]), filled(depths[run].astype(np.int32))
    return tiles, Runs(first, depth, np.array(len(run), np.int32)), filled(in_history)


def _scanned(
    model: Parts, rule: Rule, tables: Tables, pooled: Array, totals: Array, *duals: Array
) -> Array:
    (tiles, weights, used), everything = duals, jnp.arange(len(tables.count))

    def add(tile: Array, total: Array) -> Array:
        first, *others = rule.similarities(model, tables, tiles[tile], everything)
        return total + weights[tile] @ sum(others, first)

    baseline = model.mean.baseline(tables, pooled[:, None], totals[:, None])
    return jax.lax.fori_loop(
        0, used, add, jnp.broadcast_to(baseline, (len(totals), len(everything)))
    )


def _terms_of(
    model: Parts, tables: Tables, factor: Factor, depth: Array, given: Batch, asked: Batch
) -> Terms:
    past = tables.gather(given.items, time=apart(given.times))
    row = tables.gather(asked.items, time=jnp.nan_to_num(asked.times, nan=-NEVER))
    (weights, duals), residuals = (
        weights_and_duals(factor, depth),
        model.mean.residuals(past, given),
    )
    baseline = model.mean.baseline(row, asked.pooled, asked.totals)[0]
    duals = duals * amplitudes(row, past)
    parts = jnp.stack([(layer.between(row, past) * duals).sum() for layer in model.layers])
    return Terms(baseline + parts.sum(), baseline, weights, residuals, parts)


def _cross_and_diagonal_of(model: Parts, rule: Rule, tables: Tables, rows: Array) -> Any:
    everything = jnp.arange(len(tables.count))
    alone = tables.gather(everything[:, None], time=jnp.zeros((len(everything), 1)))
    cross = sum(rule.similarities(model, tables, rows, everything))
    return cross, jnp.ravel(similarity(model, alone, alone))


_scan = served(_scanned, static_argnums=(0, 1))
_terms = served(_terms_of, static_argnums=0)
_cross_and_diagonal = served(_cross_and_diagonal_of, static_argnums=(0, 1))
