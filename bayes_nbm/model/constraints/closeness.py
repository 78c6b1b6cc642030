"""Constraints that fade with distance: in release year, in popularity, in time of rating."""

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.errors import InputError
from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.constraints.base import Constraint, Kernel, Rows
from bayes_nbm.model.evidence import Evidence


def _distance(a: Array, b: Array) -> Array:
    return jnp.abs(a[..., :, None] - b[..., None, :])


class Year(Kernel):
    """exp(−|Δ year| / years), and zero for an item whose year is unknown."""

    kind = "year"
    years: float = Field(10.0, gt=0)

    def available(self, evidence: Evidence) -> bool:
        return evidence.items.years is not None and bool(np.isfinite(evidence.items.years).any())

    def vectors(self, evidence: Evidence) -> np.ndarray:
        years = evidence.items.years
        assert years is not None
        return np.column_stack([np.nan_to_num(years - np.nanmedian(years)), np.isfinite(years)])

    def compare(self, a: Array, b: Array) -> Array:
        known = a[..., :, None, 1] * b[..., None, :, 1]
        return known * jnp.exp(-_distance(a[..., 0], b[..., 0]) / self.years)

    def descriptors(self, vectors: np.ndarray) -> np.ndarray:
        return 0.5 * np.tanh(vectors[:, :1] / (2 * self.years))


class Popularity(Kernel):
    """exp(−(l_i − l_j)² / 4), with l the standardised logarithm of an item's count."""

    kind = "popularity"

    @property
    def key(self) -> str:
        return "item/popularity.vector"

    def vectors(self, evidence: Evidence) -> np.ndarray:
        return evidence.popularity[:, None]

    def compare(self, a: Array, b: Array) -> Array:
        return jnp.exp(-(_distance(a[..., 0], b[..., 0]) ** 2) / 4)

    def descriptors(self, vectors: np.ndarray) -> np.ndarray:
        return 0.3 * vectors


class RatingTime(Constraint):
    """exp(−|Δt| / seconds) between the moments at which one user gave two ratings."""

    kind = "rating-time"
    seconds: float = Field(gt=0, le=1e9)

    def available(self, evidence: Evidence) -> bool:
        return evidence.raw is not None and evidence.raw.times is not None

    def rows(self, evidence: Evidence) -> Rows:
        raise InputError("rating times differ from user to user, so need the interpolation rule")

    def features(self, evidence: Evidence, known: Arrays) -> Arrays:
        return {}

    def between(self, a: Arrays, b: Arrays) -> Array:
        return jnp.exp(-_distance(a["time"], b["time"]) / self.seconds)
