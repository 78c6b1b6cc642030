"""Laying users' histories and the items asked about out in tiles, for `condition_tiles`."""

from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.model import Model
from bayes_nbm.model.arrays import Arrays, compiled
from bayes_nbm.model.batches import ranges
from bayes_nbm.model.rules.sequential import Factor, Tiles, condition_tiles, empty_factor
from bayes_nbm.recommender.histories import LONGEST_HISTORY, Histories

WIDTH = 64
TILES_PER_CALL = 384
# A user with more pairs than this is conditioned on once more for each further lot.
MOST_TARGET_TILES = 156

_conditioned = compiled(condition_tiles, static_argnums=(0, 4), donate_argnums=3)
# Allocating the factor takes longer than serving one user, so calls hand theirs on.
_spare_rooms: SimpleQueue[Factor] = SimpleQueue()


class Layout(NamedTuple):
    tiles: Tiles
    ratings: np.ndarray  # [tiles, width]: the position among the histories' ratings, or −1
    pairs: np.ndarray  # [tiles, width]: the position among the pairs asked for, or −1

    def conditioned(self, model: Model, tables: Arrays, *, duals: bool = False) -> np.ndarray:
        """[3, tiles, width], as `condition_tiles` describes."""
        try:
            room = _spare_rooms.get_nowait()
        except Empty:
            room = jax.tree.map(jnp.array, empty_factor(LONGEST_HISTORY // WIDTH, WIDTH))
        room, results = _conditioned(model, tables, self.tiles, room, duals)
        moments = np.asarray(results).swapaxes(0, 1)
        _spare_rooms.put(room)
        return moments


class Runs(NamedTuple):
    """Users, each with a stretch of the pairs in `order`."""

    users: np.ndarray
    first: np.ndarray
    sizes: np.ndarray
    order: np.ndarray

    def laid_out(self, histories: Histories, items: np.ndarray, times: np.ndarray) -> Layout:
        observed, counts = histories.observed, histories.observed.counts[self.users]
        depth = _tiles_for(counts)
        lengths = depth + _tiles_for(self.sizes)
        starts = np.cumsum(lengths) - lengths
        ratings, pairs = np.full((2, TILES_PER_CALL * WIDTH), -1)
        ratings[ranges(WIDTH * starts, counts)] = ranges(observed.first[self.users], counts)
        asked = self.order[ranges(self.first, self.sizes)]
        pairs[ranges(WIDTH * (starts + depth), self.sizes)] = asked
        ratings, pairs = ratings.reshape(-1, WIDTH), pairs.reshape(-1, WIDTH)
        given, wanted = ratings >= 0, pairs >= 0
        run = np.resize(np.repeat(np.arange(len(lengths)), lengths), TILES_PER_CALL)
        users = self.users[run]

        def column(
            of_ratings: np.ndarray | None, of_pairs: object, empty: np.generic
        ) -> np.ndarray:
            result = np.full(ratings.shape, empty)
            result[wanted] = of_pairs
            if of_ratings is not None:
                result[given] = of_ratings[ratings[given]]
            return result

        since = times[asked] - histories.origins[np.repeat(self.users, self.sizes)]
        tiles = Tiles(
            items=column(observed.items, items[asked], np.int32(0)),
            values=column(observed.values, 0, np.float32(0)),
            times=column(observed.times, since, np.float32("nan")),
            valid=given | wanted,
            pooled=observed.pooled[users],
            counts=histories.ratings.user_counts[users].astype(np.int32),
            first=starts[run].astype(np.int32),
            depth=depth[run].astype(np.int32),
            used=np.int32(lengths.sum()),
        )
        return Layout(tiles, ratings, pairs)


def runs_for_pairs(counts: np.ndarray, users: np.ndarray, pairs: np.ndarray) -> Iterator[Runs]:
    """Calls that cover `pairs`, which are positions in `users`."""
    order, most = pairs[np.argsort(users[pairs], kind="stable")], WIDTH * MOST_TARGET_TILES
    asking, first, sizes = np.unique(users[order], return_index=True, return_counts=True)
    lots = -(-sizes // most)
    done = most * ranges(np.zeros_like(lots), lots)
    asking, first, sizes = (np.repeat(column, lots) for column in (asking, first, sizes))
    return _calls(counts, Runs(asking, first + done, np.minimum(sizes - done, most), order))


def runs_for_histories(counts: np.ndarray) -> Iterator[Runs]:
    """Calls that cover every history, and predict nothing."""
    users = np.flatnonzero(counts)
    return _calls(counts, Runs(users, 0 * users, 0 * users, users[:0]))


def _calls(counts: np.ndarray, runs: Runs) -> Iterator[Runs]:
    lengths = _tiles_for(counts[runs.users]) + _tiles_for(runs.sizes)
    ends, start = np.cumsum(lengths), 0
    while start < len(ends):
        stop = int(np.searchsorted(ends, ends[start] - lengths[start] + TILES_PER_CALL, "right"))
        yield Runs(
            runs.users[start:stop], runs.first[start:stop], runs.sizes[start:stop], runs.order
        )
        start = stop


def _tiles_for(counts: np.ndarray) -> np.ndarray:
    return -(-counts // WIDTH)
