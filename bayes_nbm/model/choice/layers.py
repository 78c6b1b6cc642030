"""The observed layers beside the regression: the spectrum, sequences, and side data."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse

from bayes_nbm.model.choice.choices import MEMORY, Choices
from bayes_nbm.model.choice.weights import Factors, Neighbours, scaled, slices, strongest
from bayes_nbm.model.compilation import in_parallel
from bayes_nbm.model.linalg import gram_product, orthonormal, unit_rows
from bayes_nbm.model.settings import Settings

SIZE_PER_RANK = 32  # the best rank was about 30 with 1,000 users, and 1,000 with 30,000
SPECTRUM_WORK = 1 << 30  # rank × choices at most, which bounds the time on the largest data
SPECTRUM_PASSES = 5  # of subspace iteration
SEQUENCE_SHRINKAGE = 10.0  # added to counts, so that one coincidence makes no neighbour


class Spectrum(Settings):
    """The projection on the leading right singular vectors of D_u^−½ X D_i^−½.

    rank: the most that are kept. Small data get fewer.
    """

    rank: int = Field(1024, ge=1, le=4096)

    def lean(self) -> Self:
        return self.replace(rank=min(self.rank, 64))

    def fit(self, x: sparse.csr_array) -> Factors:
        rank = max(1, min(min(x.shape) // SIZE_PER_RANK, SPECTRUM_WORK // x.nnz, self.rank))
        scale = np.sqrt(np.maximum(x.sum(axis=0), 1))
        a = scaled(x, np.maximum(np.diff(x.indptr), 1) ** -0.5, 1 / scale)
        vectors = np.random.default_rng(0).standard_normal((x.shape[1], rank), np.float32)
        for _ in range(SPECTRUM_PASSES):
            vectors = orthonormal(gram_product(a, vectors))
        return Factors(vectors, scale)


class Sequence(Settings):
    """How often, and how soon, the target follows the source, over the root of their counts.

    kept: how many weights it keeps, shared equally among the items.
    """

    kept: PositiveInt = 1 << 24

    def lean(self) -> Self:
        return self.replace(kept=min(self.kept, 1 << 22))

    def fit(self, data: Choices) -> Neighbours:
        n_items, ties = data.shape[1], np.random.default_rng(0).random(len(data.users))
        items = data.items[np.lexsort((ties, -data.ages(), data.users))]
        ends, lags = np.cumsum(data.user_counts)[data.users], np.arange(1, 3 * MEMORY, dtype="i4")
        norms = (data.item_counts + SEQUENCE_SHRINKAGE) ** -0.5
        by_item, starts = np.argsort(items, kind="stable"), np.r_[0, np.cumsum(data.item_counts)]

        def rows(sources: slice) -> sparse.csr_array:
            bounds = starts[sources.start : sources.stop + 1]
            at = by_item[bounds[0] : bounds[-1], None]
            # The imaginary part counts the users.
            weights = np.complex64(np.exp(-lags / MEMORY) + 1j) * (at + lags < ends[at])
            later = items[np.minimum(at + lags, len(items) - 1)].ravel()
            pointers = (len(lags) * (bounds - bounds[0])).astype(np.int32)
            followed = sparse.csr_array(
                (weights.ravel(), later, pointers), (len(bounds) - 1, n_items)
            )
            # The product adds up the repeats in each row, without sorting them.
            summed = followed @ sparse.eye_array(n_items, dtype=np.complex64, format="csr")
            # One user's links would spell out their history.
            summed.data = summed.data.real * (summed.data.imag > 1)
            best = strongest(scaled(summed, columns=norms), max(self.kept // n_items, 1))
            return scaled(best, rows=norms[sources])

        parts = in_parallel(rows, slices(n_items, 4 * len(lags) * len(items) / n_items))
        return Neighbours(sparse.vstack(parts, format="csr"))


def side_layer(vectors: np.ndarray) -> Factors:
    """The cosine of side vectors, centred so that a long history does not favour common tags."""
    vectors = unit_rows(vectors.astype(np.float32))
    described = vectors.any(axis=1)
    vectors[described] -= vectors[described].sum(axis=0) / max(described.sum(), 1)
    return Factors(unit_rows(vectors), np.ones(len(vectors), np.float32))
