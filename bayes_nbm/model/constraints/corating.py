"""Constraints from the users whom two items share."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.model.constraints.base import Constraint, Rows
from bayes_nbm.model.evidence import Evidence

# Above this share of filled cells, and below this many cells, dense products are faster.
DENSE_SHARE = 0.02
DENSE_CELLS = 1 << 27


class Cosine(Constraint):
    """Σ_u r_ui r_uj / (‖r_i‖ ‖r_j‖) for ratings centred on their item's mean."""

    kind = "cosine"

    def rows(self, evidence: Evidence) -> Rows:
        centred, items = evidence.centred(), evidence.ratings.items
        norms = np.sqrt(np.bincount(items, centred**2))
        # An item whose ratings are all equal has a norm of rounding errors, and no direction.
        unit = evidence.matrix(centred / np.where(norms > 1e-6, norms, np.inf)[items])
        return _products(unit, unit)


class Pearson(Constraint):
    """Cosine with both norms taken over the n shared users only, times n / (n + shrinkage)."""

    kind = "pearson"
    shrinkage: float = Field(0.0, ge=0)

    def rows(self, evidence: Evidence) -> Rows:
        centred = evidence.matrix(evidence.centred())
        squares, rated = centred.power(2), _rated(evidence)
        products, shared = _products(centred, centred), _products(rated, rated)
        own, other = _products(squares, rated), _products(rated, squares)

        def rows(items: slice) -> np.ndarray:
            pearson = _ratio(products(items), np.sqrt(own(items) * other(items)))
            if not self.shrinkage:
                return pearson
            users = shared(items)
            return pearson * users / (users + self.shrinkage)

        return rows


class Jaccard(Constraint):
    """The users who rated both items, as a share of those who rated either."""

    kind = "jaccard"

    def rows(self, evidence: Evidence) -> Rows:
        rated, counts = _rated(evidence), evidence.counts.astype(np.float32)
        shared = _products(rated, rated)

        def rows(items: slice) -> np.ndarray:
            both = shared(items)
            return both / np.maximum(counts[items, None] + counts - both, 1)

        return rows


def _rated(evidence: Evidence) -> Any:
    return evidence.matrix(np.ones(len(evidence.ratings), np.float32))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 1e-6, bottom, np.inf)


def _products(left: Any, right: Any) -> Callable[[slice], np.ndarray]:
    """Rows of leftᵀ right, for sparse users × items matrices."""
    cells = left.shape[0] * left.shape[1]
    if left.nnz > DENSE_SHARE * cells and cells < DENSE_CELLS:
        by_item, dense = left.T.toarray(order="C"), jnp.asarray(right.toarray())
        return lambda items: np.asarray(jnp.matmul(by_item[items], dense, precision="highest"))
    by_item = left.T.tocsr()
    return lambda items: (by_item[items] @ right).toarray()
