"""Grouping pairs into a few padded shapes, for any rule's `condition`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.model import Model
from bayes_nbm.model.arrays import Array, Arrays, compiled
from bayes_nbm.model.batches import ranges
from bayes_nbm.model.rules import Query

SHORTEST = 72  # its doubles avoid powers of two, whose strides collide in the cache
CELLS_PER_CALL = 1 << 20  # of history × history
CELLS_PER_COMPILATION = 1 << 26  # about as much work as compiling one more shape
WIDE = 4096
MANY_USERS = 200  # enough to be worth a shape fitted to how many pairs they have


class Call(NamedTuple):
    """One run of a compiled function: B users' histories, and T pairs for each."""

    length: int
    rated: bool
    pairs: np.ndarray  # [B, T], positions among the pairs asked for; padding repeats one


def padded_lengths(counts: np.ndarray) -> np.ndarray:
    """Each history's length in doublings; a rare one joins the next instead of being compiled."""
    doublings = np.ceil(np.log2(np.maximum(counts / SHORTEST, 1))).astype(np.int64)
    lengths = SHORTEST * 2**doublings
    for length, longer in pairwise(np.unique(lengths)):
        members = lengths == length
        if members.sum() * (longer**2 - length**2) < CELLS_PER_COMPILATION:
            lengths[members] = longer
    return lengths


def in_batches(members: np.ndarray, size: int) -> np.ndarray:
    """[batches, size, ...], the last filled up with copies."""
    padding = [(0, -len(members) % size)] + [(0, 0)] * (members.ndim - 1)
    return np.pad(members, padding, mode="edge").reshape(-1, size, *members.shape[1:])


def calls(
    counts: np.ndarray, users: np.ndarray, pairs: np.ndarray, rated: bool, n_items: int
) -> Iterator[Call]:
    """`pairs`, which are positions in `users`, grouped by user and by the shape that they need."""
    order = pairs[np.argsort(users[pairs], kind="stable")]
    asking, first, sizes = np.unique(users[order], return_index=True, return_counts=True)
    lengths = padded_lengths(counts[asking])
    # A user with many pairs, as when ranking, gets a call of their own.
    wide = min(n_items, WIDE)
    alone = (sizes > max(wide // 4, 128)) & (sizes > lengths) & (not rated)
    shapes = np.stack([lengths, np.where(alone, wide, lengths // 4), alone], axis=1)
    for shape in np.unique(shapes, axis=0):
        length, width, is_alone = shape.tolist()
        members = np.flatnonzero((shapes == shape).all(axis=1))
        if len(asking) > MANY_USERS and not is_alone:
            width = min(width, 2 ** int(np.ceil(np.log2(np.quantile(sizes[members], 0.9)))))
        pieces = -(-sizes[members] // width)
        user, piece = np.repeat(members, pieces), ranges(np.zeros_like(pieces), pieces)
        within = np.minimum(piece[:, None] * width + np.arange(width), sizes[user, None] - 1)
        size = 1 if is_alone or len(asking) == 1 else max(1, CELLS_PER_CALL // length**2)
        for batch in in_batches(order[first[user, None] + within], size):
            yield Call(length, rated, batch)


def _moments(model: Model, tables: Arrays, query: Query, rated: bool) -> Array:
    """The mean, its variance and the noise: [3, B, T]."""

    def of_user(one: Query) -> Array:
        result = model.rule.condition(model, tables, one, rated)
        return jnp.stack([result.mean, result.mean_variance, result.noise])

    # On a CPU, one user after another: batched LAPACK calls from two threads deadlock its pool.
    on_cpu = jax.default_backend() == "cpu"
    return (jax.lax.map(of_user, query) if on_cpu else jax.vmap(of_user)(query)).swapaxes(0, 1)


moments = compiled(_moments, static_argnums=(0, 3))
