"""Batched prediction for any (user, item) pairs, in a few compiled shapes."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.model import Model
from bayes_nbm.model.arrays import Array, Arrays, compiled, single_threaded_blas
from bayes_nbm.model.rules import Query
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior

SHORTEST_PADDING = 64
CELLS_PER_CALL = 1 << 20  # of history × history
CELLS_PER_COMPILATION = 1 << 25  # about as much work as compiling one more shape
WIDE = 4096


@dataclass(frozen=True)
class Predictive:
    """The predictive distribution of some ratings, on the user's scale and unclipped."""

    draws: np.ndarray  # [draws, pairs], the expected rating under each
    expected_variance: np.ndarray  # of the expected rating
    noise: np.ndarray  # what a new rating adds to that

    @property
    def mean(self) -> np.ndarray:
        return self.draws.mean(axis=0, dtype=np.float64)

    def columns(self, scale: tuple[float, float], level: float) -> dict[str, np.ndarray]:
        if not 0 < level < 1:
            raise InputError(f"the level of an interval must lie between 0 and 1, not {level}")
        mean, deviation = self.mean, np.sqrt(self.expected_variance + self.noise)
        reach = NormalDist().inv_cdf((1 + level) / 2) * deviation
        return {
            "prediction": np.clip(mean, *scale),
            "lower": np.clip(mean - reach, *scale),
            "upper": np.clip(mean + reach, *scale),
            "rating_sd": deviation,
            "expected_sd": np.sqrt(self.expected_variance),
        }


class Call(NamedTuple):
    """One run of a compiled function: B users' histories, and T pairs for each."""

    length: int
    rated: bool
    pairs: np.ndarray  # [B, T], positions among the pairs asked for; padding repeats one


def predictive(
    posterior: Posterior,
    histories: Histories,
    users: np.ndarray,
    items: np.ndarray,
    times: np.ndarray | None = None,
) -> Predictive:
    """For `users` numbered as in `histories`, and table rows `items`."""
    when = np.broadcast_to(np.nan, users.shape) if times is None else times
    means, variances = np.empty((posterior.n_draws, len(users))), np.empty((2, len(users)))
    tables = posterior.tables

    def run(call: Call) -> None:
        pairs = call.pairs
        query = histories.queries(users[pairs[:, 0]], call.length, items[pairs], when[pairs])
        moments = np.stack(
            [
                _moments(posterior.model, draw, query, call.rated, posterior.unsampled)
                for draw in tables
            ],
            axis=1,
        )
        means[:, pairs], variances[:, pairs] = moments[0], moments[1:].mean(axis=1)

    rated = histories.holds(users, items)
    in_parallel(run, list(_calls(histories.observed.counts, users, rated, len(posterior.item_ids))))
    unit = posterior.unit
    expected = variances[0] + means.var(axis=0)
    return Predictive(
        posterior.centre + unit * means,
        unit**2 * posterior.calibration * expected,
        unit**2 * posterior.calibration * variances[1],
    )


def padded_lengths(counts: np.ndarray) -> np.ndarray:
    """A power of two for each history; a rare length joins the next instead of being compiled."""
    lengths = 2 ** np.ceil(np.log2(np.maximum(counts, SHORTEST_PADDING))).astype(np.int64)
    used = np.unique(lengths)
    for length, longer in pairwise(used):
        members = lengths == length
        if members.sum() * (longer**2 - length**2) < CELLS_PER_COMPILATION:
            lengths[members] = longer
    return lengths


def users_per_call(length: int) -> int:
    return max(1, CELLS_PER_CALL // length**2)


def in_batches(members: np.ndarray, size: int) -> np.ndarray:
    """[batches, size, ...], the last filled up with copies."""
    padding = [(0, -len(members) % size)] + [(0, 0)] * (members.ndim - 1)
    return np.pad(members, padding, mode="edge").reshape(-1, size, *members.shape[1:])


def each_user(function: Callable[[Query], Array], query: Query) -> Array:
    """On a CPU, one after another: batched LAPACK calls from two threads deadlock its pool."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(function, query)
    return jax.vmap(function)(query)


def in_parallel(function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
    """Small factorisations gain nothing from threads of their own, so run several at once."""
    with single_threaded_blas():
        if len(jobs) == 1:
            return function(jobs[0])
        # Shuffled, so that one thread computes while another compiles the next shape.
        order = np.random.default_rng(0).permutation(len(jobs))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            list(pool.map(function, (jobs[job] for job in order)))


def _calls(
    counts: np.ndarray, users: np.ndarray, rated: np.ndarray, n_items: int
) -> Iterator[Call]:
    """Pairs grouped by user, and users by the shape that they need."""
    keys = 2 * users.astype(np.int64) + rated
    order = np.argsort(keys, kind="stable")
    groups, first, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    lengths = padded_lengths(counts[groups // 2])
    # A user with many pairs, as when ranking, gets a call of their own.
    wide = min(n_items, WIDE)
    alone = (sizes > max(wide // 4, 128)) & (sizes > lengths) & (groups % 2 == 0)
    widths = np.where(alone, wide, lengths // 4)
    shapes = np.stack([lengths, widths, groups % 2, alone], axis=1)
    for shape in np.unique(shapes, axis=0):
        length, width, is_rated, is_alone = shape.tolist()
        members = np.flatnonzero((shapes == shape).all(axis=1))
        pieces = -(-sizes[members] // width)
        group = np.repeat(members, pieces)
        piece = np.arange(len(group)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
        within = np.minimum(piece[:, None] * width + np.arange(width), sizes[group, None] - 1)
        size = 1 if is_alone or len(groups) == 1 else users_per_call(length)
        for pairs in in_batches(order[first[group, None] + within], size):
            yield Call(length, bool(is_rated), pairs)


def _moments_of(model: Model, tables: Arrays, query: Query, rated: bool, unsampled: float) -> Array:
    def moments(one: Query) -> Array:
        result = model.rule.condition(model, tables, one, rated)
        doubt = unsampled * tables["item/doubt"][one.targets]
        return jnp.stack([result.mean, result.mean_variance + doubt, result.noise])

    return each_user(moments, query).swapaxes(0, 1)


_moments = compiled(_moments_of, static_argnums=(0, 3))
