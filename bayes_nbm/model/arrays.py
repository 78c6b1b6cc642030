"""Named arrays, the one form in which features, latents and tables travel.

A name that starts with ``item/`` has one row for each item, and one that starts with ``pair/``
one entry for each pair of items. Everything else is shared by all items.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, wraps
from typing import Any

import jax
import jax.numpy as jnp
from threadpoolctl import ThreadpoolController

Array = Any  # NumPy on the host, JAX inside compiled code
Arrays = dict[str, Array]


def per_item(name: str) -> bool:
    return name.startswith("item/")


def gather(arrays: Arrays, items: Array) -> Arrays:
    """The same arrays, with the rows of `items` in place of each per-item array."""
    return {
        name: jnp.asarray(array).at[items].get(mode="promise_in_bounds")
        if per_item(name)
        else array
        for name, array in arrays.items()
    }


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with full float32 products, so that a GPU gives the CPU's results."""

    @wraps(function)
    def precise(*args: Any, **kwargs: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return jax.jit(precise, **options)


def single_threaded_blas() -> AbstractContextManager[Any]:
    """JAX factorises with SciPy's BLAS, whose idle threads spin and starve XLA's own."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads that BLAS, so that the controller finds it)

    return ThreadpoolController()
