"""Each user's ratings in blocks of their own, and the gradient of a block's likelihood.

A block is treated as a small catalogue. The model's own `tables` and `log_likelihood` run on the
entries gathered for it, so a gradient has one entry for each rating, or pair of them in a block.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.data import Ratings
from bayes_nbm.model import Model, Problem, pairs
from bayes_nbm.model.arrays import Array, Arrays, compiled
from bayes_nbm.model.batches import Batch, Observations, apart

CELLS_PER_CALL = 1 << 20
MOST_BLOCKS_PER_CALL = 256
NARROW_BLOCK = 40
PAST_EVERY_RATING = 1 << 31


class Chunk(NamedTuple):
    """Blocks of whole users, [blocks, width], padded to one shape."""

    items: Array
    values: Array
    valid: Array
    counts: Array  # [blocks]
    pooled: Array  # [blocks, k]


class UserBlocks:
    """A user's k-th rating, in the catalogue's order, goes to their block k mod ⌈n / width⌉.

    That depends on no one else. Blocks beyond those of one chunk are not used.
    """

    def __init__(self, problem: Problem, ratings: Ratings, width: int) -> None:
        evidence, footprints = problem.evidence, problem.model.mean.footprints(problem.features)
        self._observed = Observations.of(ratings, evidence.centre, evidence.unit, footprints)
        self._strides = -(-ratings.user_counts // width)
        # Padding changes no result, so light users get a cheaper shape.
        narrow = min(NARROW_BLOCK, width)
        self._widths = np.where(ratings.user_counts <= narrow, narrow, width)

    def chunks(self, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Chunk]]:
        """Some of the `chosen` users, the first block of each, and their chunk."""
        for width in np.unique(self._widths).tolist():
            room = int(np.clip(CELLS_PER_CALL // width**2, 1, MOST_BLOCKS_PER_CALL))
            waiting = np.flatnonzero(chosen & (self._widths == width) & (self._strides > 0))
            while len(waiting):
                sizes = np.minimum(self._strides[waiting[:room]], room)
                sizes = sizes[np.cumsum(sizes) <= room]
                users, waiting = np.split(waiting, [len(sizes)])
                starts, padding = np.cumsum(sizes) - sizes, (0, room - sizes.sum())
                owners = np.pad(np.repeat(users, sizes), padding, "edge")
                turns = np.arange(sizes.sum()) - np.repeat(starts, sizes)
                turns = np.pad(turns, padding, constant_values=PAST_EVERY_RATING)
                yield users, starts, self._chunk(owners, turns, width)

    def _chunk(self, owners: np.ndarray, turns: np.ndarray, width: int) -> Chunk:
        observed = self._observed
        ranks = turns[:, None] + self._strides[owners, None] * np.arange(width)
        valid = ranks < observed.counts[owners, None]
        rows = observed.first[owners, None] + valid * ranks
        items, values = observed.items[rows], observed.values[rows]
        return Chunk(items, values, valid, observed.counts[owners], observed.pooled[owners])


def family(name: str) -> str:
    """``item``, ``pair``, or nothing for an array that all items share."""
    return name.rpartition("/")[0]


def _block_gradients(
    model: Model, features: Arrays, values: Arrays, scales: Arrays, chunk: Chunk
) -> tuple[Array, Arrays, Arrays]:
    """For each block: −log likelihood, its gradient times `scales`, and the rows of that gradient
    in each family of latents. A row that stands for nothing has a gradient of zero."""
    width = chunk.items.shape[1]

    def one(block: Chunk) -> tuple[Array, Arrays, Arrays]:
        rows, real = {"item": block.items}, {"item": block.valid}
        ends = pairs.ends(width)
        if any(family(name) == "pair" for name in features):
            rows["pair"], real["pair"] = _slots(features, block, *ends.values())

        def gathered(arrays: Arrays) -> Arrays:
            return {k: a[rows[family(k)]] if family(k) else a for k, a in arrays.items()}

        def masked(name: str, array: Array) -> Array:
            return jnp.where(real[family(name)], array.T, 0).T if family(name) else array

        known = gathered({k: a for k, a in features.items() if k not in model.rule.indices})
        known = ends | {k: masked(k, a) if family(k) == "pair" else a for k, a in known.items()}
        batch = Batch(
            items=jnp.arange(width)[None],
            values=block.values[None],
            times=apart(jnp.full((1, width), jnp.nan)),
            seats=jnp.zeros((1, width), int),
            valid=block.valid[None],
            counts=jnp.full((1, width), block.counts),
            pooled=jnp.tile(block.pooled, (1, width, 1)),
            n_seats=1,
        )

        def loss(local: Arrays) -> Array:
            return -model.rule.log_likelihood(model, model.tables(known, local), batch)[0]

        value, gradient = jax.value_and_grad(loss)(gathered(values))
        return value, {k: masked(k, s * gradient[k]) for k, s in gathered(scales).items()}, rows

    return jax.vmap(one)(chunk)


def _slots(features: Arrays, block: Chunk, left: Array, right: Array) -> tuple[Array, Array]:
    """Where each pair of the block's items is kept, and whether it is."""
    n_pairs = next(len(array) for name, array in features.items() if family(name) == "pair")
    numbers = pairs.look_up(1 + jnp.arange(n_pairs), features, block.items, block.items)
    numbers = jnp.maximum(numbers[left, right], numbers[right, left])
    return jnp.maximum(numbers - 1, 0), (numbers > 0) & block.valid[left] & block.valid[right]


block_gradients = compiled(_block_gradients, static_argnums=0)
