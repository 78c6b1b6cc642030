"""Linear algebra on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_nbm.model.compilation import THREADS, in_parallel

WIDEST_PART = 64
THREADED_WORK = 1 << 24  # multiplications; fewer are not worth a thread


def product(matrix: Any, vectors: np.ndarray) -> np.ndarray:
    """A sparse matrix times dense vectors."""
    return _in_parts(lambda part: matrix @ part, vectors, matrix.size)


def gram_product(matrix: Any, vectors: np.ndarray) -> np.ndarray:
    """Aᵀ A V, a step of subspace iteration."""
    return _in_parts(lambda part: matrix.T @ (matrix @ part), vectors, matrix.size)


def _in_parts(
    function: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray, entries: int
) -> np.ndarray:
    """SciPy's products take one core. Narrow parts each take their own, and stay in its cache."""
    width = vectors.shape[1]
    if entries * width < THREADED_WORK:
        return function(vectors)
    parts = min(THREADS * -(-width // (THREADS * WIDEST_PART)), width)
    return np.hstack(in_parallel(function, np.array_split(vectors, parts, axis=1)))


def leading_components(matrix: Any, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Singular values [rank] and right vectors [columns, rank], zero past the matrix's own rank.

    This is subspace iteration (Halko, Martinsson and Tropp 2011). scikit-learn has it too, but
    importing that takes longer than the whole computation on a million ratings.
    """
    width = min(rank + 8, *matrix.shape)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(gram_product(matrix, basis)).Q
    projected = product(matrix, basis)
    squares, rotation = np.linalg.eigh((projected.T @ projected).astype(np.float64))
    kept = np.flatnonzero(squares > 1e-6 * squares.max(initial=0))[::-1][:rank]
    values, vectors = np.zeros(rank, np.float32), np.zeros((len(basis), rank), np.float32)
    values[: len(kept)], vectors[:, : len(kept)] = np.sqrt(squares[kept]), basis @ rotation[:, kept]
    return values, vectors


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each row at length one; a row of zeros, up to rounding, becomes zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 1e-6 * lengths.max(initial=0), lengths, np.inf)


def rotation_onto(vectors: np.ndarray, target: Any) -> np.ndarray:
    """The orthogonal R that brings `vectors` R closest to `target`."""
    from scipy.linalg import orthogonal_procrustes

    return orthogonal_procrustes(vectors, target)[0]


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """A basis of the columns' span, strongest first. It is far quicker than QR on a tall array."""
    squares, rotation = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    kept = np.flatnonzero(squares > 1e-6 * squares.max())[::-1]
    return vectors @ (rotation[:, kept] / np.sqrt(squares[kept])).astype(np.float32)


def largest(merit: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, rank from one and column of each row's n largest finite entries, earlier ties first."""
    (rows, width), worst = merit.shape, np.finfo(merit.dtype).min
    if n < width:
        # The n-th largest of some groups' maxima is a bound, and is quicker to find.
        fold = max(int(np.sqrt(width / n) / 2), 1)
        maxima = merit[:, : width // fold * fold].reshape(rows, fold, width // fold).max(axis=1)
        worst = np.maximum(np.partition(maxima, -n)[:, -n, None], worst)
    row, column = np.divmod(np.flatnonzero(merit >= worst), width)
    column = column[np.lexsort((-merit[row, column], row))]
    rank = 1 + np.arange(len(row)) - np.searchsorted(row, row)
    return row[rank <= n], rank[rank <= n], column[rank <= n]
