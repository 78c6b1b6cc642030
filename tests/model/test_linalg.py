import numpy as np
import pytest
from scipy import sparse

from bayes_nbm.model import linalg


@pytest.mark.parametrize("width", [0, 1, 3, 137])
def test_products_in_parts_are_the_plain_ones(width, monkeypatch):
    monkeypatch.setattr(linalg, "THREADED_WORK", 1)
    random = np.random.default_rng(0)
    matrix = sparse.random_array((30, 20), density=0.2, format="csr", rng=random)
    vectors, dense = random.random((20, width)), matrix.toarray()
    np.testing.assert_allclose(linalg.product(matrix, vectors), dense @ vectors)
    np.testing.assert_allclose(linalg.gram_product(matrix, vectors), dense.T @ dense @ vectors)
