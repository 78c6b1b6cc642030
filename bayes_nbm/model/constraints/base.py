"""The two forms of a constraint: tabulated rows, or a kernel on per-item vectors."""

import math
import threading
from collections.abc import Callable
from functools import partial, reduce
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.errors import InputError
from bayes_nbm.model.compilation import compiled
from bayes_nbm.model.evidence import Evidence, Source, UnpaidError
from bayes_nbm.model.settings import Part
from bayes_nbm.model.tables import ITEM, Array, Tables

Rows = Callable[[slice], np.ndarray]


class Constraint(Part):
    """A symmetric items × items matrix Ω. The weighted-mean rule needs only its `rows`."""

    reads: ClassVar[Source | None] = None  # what it is made from; None if that is not declared

    @property
    def factors(self) -> tuple[Constraint, ...]:
        return (self,)

    def unpaid(self, evidence: Evidence) -> bool:
        """Whether it needs the ratings that `evidence` withholds. If undeclared, it is tried."""
        if self.reads is None and self.available(evidence):
            try:
                self.rows(evidence)
            except InputError as error:
                return isinstance(error, UnpaidError)
        return self.reads is Source.RATINGS and getattr(self, "key", None) not in evidence.given

    def available(self, evidence: Evidence) -> bool:
        """Whether the data that it is made from were given."""
        return True

    def usable(self, evidence: Evidence) -> bool:
        """Whether those data are available, or the vectors that they gave before."""
        return all(
            factor.available(evidence) or getattr(factor, "key", None) in evidence.given
            for factor in self.factors
        )

    def rows(self, evidence: Evidence) -> Rows:
        """A function from a slice of items to their rows of Ω: [len(slice), items]."""
        raise NotImplementedError

    def shared_rows(self, evidence: Evidence) -> Rows:
        """`rows`, computed once for all the layers that ask for the same slice in turn."""
        if self not in evidence.rows_in_use:
            rows, last = self.rows(evidence), threading.local()

            def remembered(items: slice) -> np.ndarray:
                if getattr(last, "items", None) != items:
                    last.items, last.rows = items, rows(items)
                return last.rows

            evidence.rows_in_use[self] = remembered
        return evidence.rows_in_use[self]

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        """The arrays that `between` reads. Layers share them, so skip any that is `known`."""
        raise InputError(
            f"the interpolation rule cannot use {self.kind}: it needs a positive semi-definite "
            "constraint made from per-item vectors, such as audience, tags or text"
        )

    def between(self, a: Tables, b: Tables) -> Array | float:
        """Ω [..., n, m] from the arrays gathered for n items and for m items."""
        raise NotImplementedError


class Kernel(Constraint):
    """A positive semi-definite Ω, computed for any block from one vector for each item."""

    @property
    def key(self) -> str:
        """The name of its vectors. Kernels with the same key share them."""
        return ITEM.key(self.kind)

    def vectors(self, evidence: Evidence) -> np.ndarray:
        """[items, dimensions], with or without the last row, that of an unknown item."""
        raise NotImplementedError

    def compare(self, a: Array, b: Array) -> Array:
        """[..., n, d] and [..., m, d] to [..., n, m]."""
        return a @ b.mT

    def descriptors(self, vectors: np.ndarray) -> np.ndarray:
        """Regressors, of length near one, from which latents of the same items are predicted."""
        return vectors

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        if self.key in known:
            return Tables()
        vectors = self.vectors(evidence).astype(np.float32)
        return Tables({self.key: np.pad(vectors, [(0, evidence.n_items - len(vectors)), (0, 0)])})

    def between(self, a: Tables, b: Tables) -> Array | float:
        return self.compare(a[self.key], b[self.key])

    def rows(self, evidence: Evidence) -> Rows:
        features = jax.device_put(evidence.given | self.features(evidence, evidence.given))
        return lambda items: np.asarray(_rows(self, features, np.arange(evidence.n_items)[items]))


# Run eagerly, each operation would leave code behind for every size of catalogue.
@partial(compiled, static_argnums=0)
def _rows(kernel: Kernel, features: Tables, items: Array) -> Array | float:
    return kernel.between(features.gather(items), features)


class Ones(Constraint):
    """Ω = 1: the basis alone."""

    kind = "ones"
    reads = Source.NOTHING

    def rows(self, evidence: Evidence) -> Rows:
        shape = (evidence.n_items, evidence.n_items)
        return lambda items: np.broadcast_to(np.float32(1), shape)[items]

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        return Tables()

    def between(self, a: Tables, b: Tables) -> Array | float:
        return 1.0


class Product(Constraint):
    """The entrywise product of constraints: items must be close in every way at once."""

    kind = "product"
    of: tuple[Constraint, ...] = Field(min_length=1)

    @property
    def factors(self) -> tuple[Constraint, ...]:
        return tuple(factor for part in self.of for factor in part.factors)

    def unpaid(self, evidence: Evidence) -> bool:
        return any(factor.unpaid(evidence) for factor in self.of)

    def available(self, evidence: Evidence) -> bool:
        return all(factor.available(evidence) for factor in self.of)

    def rows(self, evidence: Evidence) -> Rows:
        factors = [factor.shared_rows(evidence) for factor in self.of]
        return lambda items: reduce(np.multiply, (rows(items) for rows in factors))

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        features = Tables()
        for factor in self.of:
            features |= factor.features(evidence, known | features)
        return features

    def between(self, a: Tables, b: Tables) -> Array | float:
        return math.prod(factor.between(a, b) for factor in self.of)


class Direction(Kernel):
    """Compares unit vectors by their cosine e, or by exp(sharpness · (e − 1)) if that is given."""

    sharpness: float | None = Field(None, gt=0)

    def compare(self, a: Array, b: Array) -> Array:
        cosine = a @ b.mT
        return cosine if self.sharpness is None else jnp.exp(self.sharpness * (cosine - 1))


def distances(a: Array, b: Array) -> Array:
    return jnp.abs(a[..., :, None] - b[..., None, :])
