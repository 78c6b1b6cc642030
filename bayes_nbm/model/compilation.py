"""How kernels are compiled, and how they share the machine's threads."""

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, lru_cache, partial, wraps
from typing import Any

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from bayes_nbm.model.settings import Settings
from bayes_nbm.model.tables import Tables

# Each compiled form takes megabytes and up to hundreds of memory maps, of which Linux allows a
# process 65,530. Fits seldom meet their shapes again, but servers do.
KEPT_MODELS, FIT_SHAPES, SERVED_SHAPES = 6, 4, 32
THREADS = min(os.cpu_count() or 1, 8)
# LLVM's further passes take a fifth of the compilation, and do not speed these kernels up.
QUICK = {"xla_backend_optimization_level": 1}
# YNNPACK is the quicker library for small matrix products, and Eigen for large ones.
LARGE_PRODUCTS = {"xla_cpu_experimental_ynn_fusion_type": ""}


def compiled(
    function: Callable[..., Any],
    *,
    static_argnums: int | tuple[int, ...] = (),
    keep: int = FIT_SHAPES,
    float64: bool = False,
    outermost: bool = False,
    large_products: bool = False,
    **options: Any,
) -> Any:
    """`jax.jit` in full float32 or `float64`, so that a GPU or `jax_enable_x64` changes no result.

    Code is kept for the last few models only, and for the last `keep` shapes of each.
    A function that is `outermost`, never called within compiled code, compiles more quickly, and
    can be tuned for `large_products`.
    """
    static, lock = np.atleast_1d(static_argnums).tolist(), threading.Lock()

    def specialised(signature: Hashable) -> Any:
        # JAX holds traces and code for as long as their function lives, so each gets its own.
        own = wraps(function)(lambda *args: function(*args))
        tuning = QUICK | LARGE_PRODUCTS if large_products else QUICK
        chosen = tuning if outermost and jax.default_backend() == "cpu" else None
        return jax.jit(own, static_argnums=static, compiler_options=chosen, **options)

    @lru_cache(KEPT_MODELS)
    def for_model(model: Hashable) -> Callable[[Hashable], Any]:
        return lru_cache(keep)(specialised)

    @wraps(function)
    def call(*args: Any) -> Any:
        keys = [one if place in static else _shapes(one) for place, one in enumerate(args)]
        model = tuple(
            k for k, a in zip(keys, args, strict=True) if isinstance(a, Settings | Tables)
        )
        with lock:  # or two threads would each compile the same shape
            jitted = for_model(model)(tuple(keys))
        with jax.enable_x64(float64), jax.default_matmul_precision("highest"):
            return jitted(*args)

    return call


served = partial(compiled, keep=SERVED_SHAPES, outermost=True)


def _shapes(arrays: Any) -> Hashable:
    leaves, tree = jax.tree.flatten(arrays)
    return tree, tuple(getattr(leaf, "shape", ()) for leaf in leaves)


def in_parallel[T](function: Callable[[Any], T], jobs: Sequence[Any]) -> list[T]:
    """Small factorisations gain nothing from threads of their own, so run several at once."""
    with single_threaded_blas():
        if len(jobs) <= 1:
            return list(map(function, jobs))
        # Shuffled, so that one thread computes while another compiles the next shape.
        order = np.random.default_rng(0).permutation(len(jobs))
        with ThreadPoolExecutor(THREADS) as pool:
            results = list(pool.map(function, (jobs[job] for job in order.tolist())))
    return [results[place] for place in np.argsort(order)]


def single_threaded_blas() -> AbstractContextManager[Any]:
    """JAX factorises with SciPy's BLAS, whose idle threads spin and starve XLA's own."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads that BLAS, so that the controller finds it)

    return ThreadpoolController()
