"""Users' ratings as a model sees them, and the one padded layout in which kernels read them.

An epoch lays the users end to end, in random order and each with their ratings shuffled, and
cuts windows of one width from that stream. The host plans it with a few numbers for each user;
compiled code reads the ratings.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.data import Ratings
from bayes_nbm.model.evidence import user_matrix
from bayes_nbm.model.linalg import product
from bayes_nbm.model.tables import Array

# A missing time becomes a distinct multiple of this many seconds: far from every other time.
NEVER = 1e12


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batch:
    """Blocks of ratings, [blocks, width]. A block may hold several users, each as a segment.

    Where no block does, the last three arrays have a width of one.
    """

    items: Array
    values: Array
    times: Array  # NaN where missing
    valid: Array  # false for padding
    segments: Array  # numbers the users of a block from zero
    totals: Array  # n_u, the count of all the user's ratings, in this block or not
    pooled: Array  # [blocks, width, k]
    n_segments: int = field(default=1, metadata={"static": True})


class Observations(NamedTuple):
    """Ratings, or pairs to predict, ordered by user."""

    items: np.ndarray  # [ratings]
    values: np.ndarray  # [ratings], standardised
    times: np.ndarray | None  # [ratings], seconds from the user's origin; NaN where missing
    first: np.ndarray  # [users], the position of each one's first rating
    counts: np.ndarray  # [users]
    totals: np.ndarray  # [users], n_u; more than `counts` where a history was cut
    pooled: np.ndarray  # [users, k], the summed loadings of each one's items

    @classmethod
    def of(cls, ratings: Ratings, centre: float, unit: float, loadings: Array) -> Self:
        counts = ratings.user_counts.astype(np.int32)
        times = None
        if ratings.times is not None:
            times = (ratings.times - time_origins(ratings)[ratings.users]).astype(np.float32)
        rated = user_matrix(ratings, np.ones(len(ratings), np.float32), len(loadings))
        values = ((ratings.values - centre) / unit).astype(np.float32)
        pooled = product(rated, np.asarray(loadings))
        return cls(ratings.items, values, times, starts_of(counts), counts, counts, pooled)

    @property
    def users(self) -> np.ndarray:
        """The user of each rating."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def take(self, users: np.ndarray) -> Self:
        counts = self.counts[users]
        rows = ranges(self.first[users], counts)
        times = None if self.times is None else self.times[rows]
        by_user = starts_of(counts), counts, self.totals[users], self.pooled[users]
        return type(self)(self.items[rows], self.values[rows], times, *by_user)

    def asking(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> Self:
        """Pairs to predict for the same people, with `users` in ascending order."""
        counts = np.bincount(users, minlength=len(self.counts))
        return self._replace(
            items=items.astype(np.int32),
            values=np.zeros(len(items), np.float32),
            times=times.astype(np.float32),
            first=starts_of(counts),
            counts=counts,
        )

    def batch(self, users: Any, positions: Any) -> Batch:
        """The ratings at `positions` among those of `users`. One past a user's last is padding."""
        xp = self.items.__array_namespace__()
        valid = positions < self.counts[users]
        rows = xp.where(valid, self.first[users] + positions, 0)

        def column(array: np.ndarray | None, empty: np.generic) -> Array:
            return xp.full(rows.shape, empty) if array is None or not len(array) else array[rows]

        return Batch(
            items=column(self.items, np.int32(0)),
            values=column(self.values, np.float32(0)),
            times=column(self.times, np.float32("nan")),
            valid=valid,
            segments=xp.zeros(users.shape, np.int32),
            totals=self.totals[users],
            pooled=self.pooled[users],
        )


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return (np.cumsum(lengths) - lengths).astype(np.int32)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """range(start, start + length) for each pair, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - starts_of(lengths), lengths)


def pieces(counts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each count cut into pieces of `width` at most: whose each piece is, and where it starts."""
    number = -(-counts // width)
    return np.repeat(np.arange(len(counts)), number), width * ranges(0 * number, number)


def time_origins(ratings: Ratings) -> np.ndarray:
    """Each user's latest time. In float32, seconds since 1970 would be two minutes apart."""
    origins = np.full(ratings.n_users, np.nan)
    if ratings.times is not None:
        np.fmax.at(origins, ratings.users, ratings.times)
    return origins


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Epoch:
    users: Array  # [places], in the order of the stream
    starts: Array  # [places + 1], where each place begins in the stream
    strides: Array  # [places]: the p-th rating read is the user's (stride · p + shift) mod count
    shifts: Array
    windows: Array  # [steps, blocks, 2]: where each block starts and stops in the stream
    width: int = field(metadata={"static": True})
    n_segments: int = field(metadata={"static": True})

    @property
    def steps(self) -> int:
        return len(self.windows)

    def locate(self, observed: Observations, windows: Array) -> tuple[Array, Array, Array]:
        """For `windows` [blocks, 2]: each entry's user, place among their ratings, and segment."""
        read = windows[:, :1] + jnp.arange(self.width)
        valid = read < windows[:, 1:]
        read = jnp.where(valid, read, 0)
        place = jnp.searchsorted(self.starts, read, side="right") - 1
        user = self.users[place]
        count = observed.counts[user]
        offset = self.strides[place] * (read - self.starts[place]) + self.shifts[place]
        position = jnp.where(valid, offset % count, count)
        return user, position, jnp.where(valid, place - place[:, :1], 0)

    def batch(self, observed: Observations, windows: Array) -> Batch:
        """The batch of one step. Call it inside compiled code."""
        users, positions, segments = self.locate(observed, windows)
        batch = observed.batch(users, positions)
        return replace(batch, segments=segments, n_segments=self.n_segments)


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
    part, starts = pieces(np.diff(bounds), width)
    starts += bounds[part]
    windows = np.stack([starts, np.minimum(starts + width, bounds[part + 1])], 1)
    steps = min(steps, len(windows))
    windows = random.permutation(np.pad(windows, [(0, -len(windows) % steps), (0, 0)]))
    windows = windows.reshape(steps, -1, 2)
    windows = np.pad(windows, [(0, 0), (0, -windows.shape[1] % shards), (0, 0)])
    return Epoch(*stream, windows.astype(np.int32), width, n_segments=width)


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
    dealt = rounds.reshape(-1, shards, steps).T
    counts = np.pad(counts, (0, 1))
    stream = _stream(counts, dealt.ravel(), random)
    bounds = stream[1][:: dealt.shape[-1]]
    windows = np.stack([bounds[:-1], bounds[1:]], 1).reshape(steps, shards, 2)
    width = int(counts[dealt].max(axis=0).sum(axis=-1).max())
    return Epoch(*stream, windows, width, n_segments=dealt.shape[-1])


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
