"""What every rule provides."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np

from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.batches import Batch, Epoch
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.settings import Part

if TYPE_CHECKING:
    from bayes_nbm.model.model import Model


class Query(NamedTuple):
    """One user's padded history [H] and the items to predict for them [T]."""

    items: Array
    values: Array
    times: Array
    valid: Array
    pooled: Array  # [k]
    count: Array  # scalar; more than H if the history was cut
    targets: Array
    target_times: Array

    def centred(
        self, model: Model, history: Arrays, targets: Arrays, rated: bool
    ) -> tuple[Array, Array]:
        """The history's residuals and the targets' baselines [T].

        If `rated`, the user's profile is that without the target, so residuals are [T, H].
        """
        pooled, count = self.pooled[None], self.count
        if rated:
            pooled, count = pooled - model.mean.footprints(targets), count - 1
        others = pooled[:, None] - model.mean.footprints(history)
        residuals = self.valid * (self.values - model.mean.baseline(history, others, count - 1))
        return jnp.atleast_2d(residuals), model.mean.baseline(targets, pooled, count)


def batch_residuals(model: Model, rows: Arrays, batch: Batch) -> Array:
    """Each rating less its baseline, and zero for padding."""
    others = batch.pooled - model.mean.footprints(rows)
    baseline = model.mean.baseline(rows, others, batch.counts - 1)
    return jnp.where(batch.valid, batch.values - baseline, 0)


class Conditional(NamedTuple):
    """The distribution of T standardised ratings, given a history of H."""

    mean: Array  # [T]
    mean_variance: Array  # [T], of the expected rating
    noise: Array  # [T], the variance that a new rating adds
    baseline: Array  # [T]
    weights: Array  # [T, H]
    residuals: Array  # [1, H], or [T, H] where they depend on the target
    layer_parts: Array  # [layers, T], which add up to Σ weights · residuals


class Rule(Part):
    indices: ClassVar[frozenset[str]] = frozenset()  # the names of its integer features
    usual_steps: ClassVar[int]  # in an epoch, unless the data need more

    def check(self, model: Model) -> None:
        """Raise ValueError if the rule cannot work with the model's other parts."""

    def features(self, model: Model, evidence: Evidence, known: Arrays) -> Arrays:
        raise NotImplementedError

    def tables(self, model: Model, tables: Arrays) -> Arrays:
        return {}

    def fewest_steps(self, counts: np.ndarray, features: Arrays) -> int:
        """The steps of an epoch at this rule's largest batch, for users with these counts."""
        raise NotImplementedError

    def epoch(
        self, counts: np.ndarray, random: np.random.Generator, *, steps: int, shards: int
    ) -> Epoch:
        raise NotImplementedError

    def log_likelihood(
        self, model: Model, tables: Arrays, batch: Batch, *, authors_gradient: bool = False
    ) -> Array:
        """One value for each block of the batch."""
        raise NotImplementedError

    def similarities(self, model: Model, tables: Arrays, rows: Array, columns: Array) -> Array:
        """Each layer's φ (Ω∘Γ) between items: [layers, rows, columns]."""
        raise NotImplementedError

    def condition(self, model: Model, tables: Arrays, query: Query, rated: bool) -> Conditional:
        """If `rated`, every target is in the history, and is predicted from the rest of it."""
        raise NotImplementedError
