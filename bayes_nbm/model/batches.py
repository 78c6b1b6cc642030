"""Minibatches of users.

An epoch lays the users end to end, in random order and each with their ratings shuffled, and
cuts windows of one width from that stream. The host plans it with a few numbers for each user;
compiled code reads the ratings.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.data import Ratings
from bayes_nbm.model.arrays import Array
from bayes_nbm.model.evidence import user_matrix

# A missing time becomes a distinct multiple of this many seconds: far from every other time.
NEVER = 1e12


class Observations(NamedTuple):
    """Ratings as a model sees them, ordered by user."""

    items: Array  # [ratings]
    values: Array  # [ratings], standardised
    times: Array | None  # [ratings], seconds from the user's origin; NaN where missing
    first: Array  # [users], the position of each one's first rating
    counts: Array  # [users]
    pooled: Array  # [users, k], the summed footprints of each one's items

    @classmethod
    def of(cls, ratings: Ratings, centre: float, unit: float, footprints: np.ndarray) -> Self:
        counts = ratings.user_counts.astype(np.int32)
        times = None
        if ratings.times is not None:
            times = (ratings.times - time_origins(ratings)[ratings.users]).astype(np.float32)
        rated = user_matrix(ratings, np.ones(len(ratings), np.float32), len(footprints))
        values = ((ratings.values - centre) / unit).astype(np.float32)
        first = np.cumsum(counts, dtype=np.int32) - counts
        return cls(ratings.items, values, times, first, counts, rated @ footprints)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """range(start, start + length) for each pair, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def time_origins(ratings: Ratings) -> np.ndarray:
    """Each user's latest time. In float32, seconds since 1970 would be two minutes apart."""
    origins = np.full(ratings.n_users, np.nan)
    if ratings.times is not None:
        np.fmax.at(origins, ratings.users, ratings.times)
    return origins


def apart(times: Array, sign: int = 1) -> Array:
    """`times` [..., n], with each missing one far from all others and those of the other sign."""
    return jnp.where(jnp.isnan(times), sign * NEVER * (1 + jnp.arange(times.shape[-1])), times)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batch:
    """Blocks of ratings, [blocks, width]. A block may hold several users."""

    items: Array
    values: Array
    times: Array
    seats: Array  # numbers the users of a block from zero
    valid: Array  # false for padding
    counts: Array  # of all the user's ratings, in this block or not
    pooled: Array  # [blocks, width, k]
    n_seats: int = field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Epoch:
    users: Array  # [places], in the order of the stream
    starts: Array  # [places + 1], where each place begins in the stream
    strides: Array  # [places]: the p-th rating read is the user's (stride · p + shift) mod count
    shifts: Array
    windows: Array  # [steps, blocks, 2]: where each block starts and stops in the stream
    width: int = field(metadata={"static": True})
    n_seats: int = field(metadata={"static": True})

    @property
    def steps(self) -> int:
        return len(self.windows)

    def batch(self, observed: Observations, windows: Array) -> Batch:
        """The batch of one step, for `windows` [blocks, 2]. Call it inside compiled code."""
        position = windows[:, :1] + jnp.arange(self.width)
        valid = position < windows[:, 1:]
        position = jnp.where(valid, position, 0)
        place = jnp.searchsorted(self.starts, position, side="right") - 1
        user = self.users[place]
        count = observed.counts[user]
        offset = self.strides[place] * (position - self.starts[place]) + self.shifts[place]
        row = observed.first[user] + offset % count
        times = jnp.full(row.shape, jnp.nan) if observed.times is None else observed.times[row]
        return Batch(
            items=observed.items[row],
            values=observed.values[row],
            times=apart(times),
            seats=jnp.where(valid, place - place[:, :1], 0),
            valid=valid,
            counts=count,
            pooled=observed.pooled[user],
            n_seats=self.n_seats,
        )

    def whole(self) -> Self:
        """The same blocks in a single step."""
        return replace(self, windows=self.windows.reshape(1, -1, 2))


def cut_blocks(
    counts: np.ndarray,
    random: np.random.Generator,
    *,
    steps: int,
    shards: int,
    width: int,
    whole_users: bool,
) -> Epoch:
    """Blocks of `width` ratings, dealt to the steps at random.

    With `whole_users` no block holds two users, and only users with more ratings are divided.
    """
    users = random.permutation(len(counts))
    stream = _stream(counts, users, random)
    bounds = stream[1] if whole_users else stream[1][[0, -1]]
    pieces = -(-np.diff(bounds) // width)
    starts = np.repeat(bounds[:-1], pieces) + width * ranges(np.zeros_like(pieces), pieces)
    windows = np.stack([starts, np.minimum(starts + width, np.repeat(bounds[1:], pieces))], 1)
    steps = min(steps, len(windows))
    windows = random.permutation(np.pad(windows, [(0, -len(windows) % steps), (0, 0)]))
    windows = windows.reshape(steps, -1, 2)
    windows = np.pad(windows, [(0, 0), (0, -windows.shape[1] % shards), (0, 0)])
    return Epoch(*stream, windows.astype(np.int32), width, n_seats=width)


def deal_users(
    counts: np.ndarray, random: np.random.Generator, *, steps: int, shards: int
) -> Epoch:
    """One block of whole users for each step and shard.

    Users are dealt in rounds, busiest first, so that all blocks hold about as many ratings.
    """
    steps = min(steps, len(counts))
    # The user −1, without ratings, fills the last round.
    by_activity = np.append(np.argsort(-counts, kind="stable"), np.full(-len(counts) % steps, -1))
    rounds = random.permuted(by_activity.reshape(-1, steps), axis=1)
    rounds = np.pad(rounds, [(0, -len(rounds) % shards), (0, 0)], constant_values=-1)
    seated = rounds.reshape(-1, shards, steps).T
    counts = np.pad(counts, (0, 1))
    stream = _stream(counts, seated.ravel(), random)
    bounds = stream[1][:: seated.shape[-1]]
    windows = np.stack([bounds[:-1], bounds[1:]], 1).reshape(steps, shards, 2)
    width = int(counts[seated].max(axis=0).sum(axis=-1).max())
    return Epoch(*stream, windows, width, n_seats=seated.shape[-1])


def _stream(
    counts: np.ndarray, users: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sizes = np.maximum(counts, 1).astype(np.int64)
    # A stride with no factor in common with the count visits every rating once: a shuffle that
    # needs no sort. The upper bound keeps stride · position within 32 bits.
    strides = random.integers(0, np.maximum(np.minimum(sizes, 2**30 // sizes), 1))
    while (shared := np.gcd(strides, sizes) > 1).any():
        strides += shared
    shifts = random.integers(0, sizes)
    starts = np.append(0, np.cumsum(counts[users]))
    arrays = (users, starts, strides[users], shifts[users])
    return tuple(array.astype(np.int32) for array in arrays)  # type: ignore[return-value]
