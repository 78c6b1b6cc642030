"""The predictive distribution of any (user, item) pairs."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import jax
import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.model import Interpolation
from bayes_nbm.model.arrays import single_threaded_blas
from bayes_nbm.recommender import padding, tiling
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.posterior import Posterior

Job = padding.Call | tiling.Runs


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
    model, tables = posterior.model, posterior.tables

    def run(task: tuple[Histories, Job]) -> None:
        histories, job = task
        if isinstance(job, padding.Call):
            pairs = job.pairs
            query = histories.queries(users[pairs[:, 0]], job.length, items[pairs], when[pairs])
            drawn = [padding.moments(model, draw, query, job.rated) for draw in tables]
        else:
            layout = job.laid_out(histories, items, when)
            pairs = layout.pairs[wanted := layout.pairs >= 0]
            drawn = [layout.conditioned(model, draw)[:, wanted] for draw in tables]
        moments = np.stack(drawn, axis=1)
        means[:, pairs], variances[:, pairs] = moments[0], moments[1:].mean(axis=1)

    untimed, held = np.isnan(when), histories.holds(users, items)
    tasks = [
        (given, job)
        for given, asked in ((histories, ~untimed), (histories.untimed(), untimed))
        if asked.any()
        for job in _jobs(posterior, histories.observed.counts, users, asked, held)
    ]
    in_parallel(run, tasks)
    doubt = np.mean([draw["item/doubt"] for draw in tables], axis=0)[items]
    expected = variances[0] + means.var(axis=0) + posterior.unsampled * doubt
    factor = posterior.unit**2 * posterior.calibration
    return Predictive(
        posterior.centre + posterior.unit * means, factor * expected, factor * variances[1]
    )


def in_parallel(function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
    """Small factorisations gain nothing from threads of their own, so run several at once."""
    with single_threaded_blas():
        if len(jobs) == 1:
            return function(jobs[0])
        # Shuffled, so that one thread computes while another compiles the next shape.
        order = np.random.default_rng(0).permutation(len(jobs))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            list(pool.map(function, (jobs[job] for job in order)))


def _jobs(
    posterior: Posterior, counts: np.ndarray, users: np.ndarray, asked: np.ndarray, held: np.ndarray
) -> list[Job]:
    """Calls that cover the `asked` pairs, of which those `held` are in their user's history."""
    rated, unrated = np.flatnonzero(asked & held), np.flatnonzero(asked & ~held)
    n_items = len(posterior.item_ids)
    jobs: list[Job] = list(padding.calls(counts, users, rated, True, n_items)) if len(rated) else []
    # Tiles spare a CPU the padding; an accelerator does better with whole batches.
    if isinstance(posterior.model.rule, Interpolation) and jax.default_backend() == "cpu":
        return [*jobs, *tiling.runs_for_pairs(counts, users, unrated)]
    return [*jobs, *padding.calls(counts, users, unrated, False, n_items)]
