"""NumPyro's SVI, a whole epoch of minibatches in each compiled call."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpyro.infer import SVI, Trace_ELBO

from bayes_nbm.errors import DivergenceError
from bayes_nbm.inference.devices import Devices
from bayes_nbm.model import Problem, numpyro_model
from bayes_nbm.model.arrays import Array, Arrays, compiled
from bayes_nbm.model.batches import Epoch, Observations

# Latents are of order one. An optimiser that gets this far will not come back.
LARGEST_VALUE = 1e4


def site_of(parameter: str) -> str:
    """A guide's parameter is named ``site:role``, such as ``noise.slope:loc``."""
    return parameter.rpartition(":")[0]


def svi_epochs(
    problem: Problem,
    guide: Callable[[Arrays], None],
    start: Arrays,
    optimiser: optax.GradientTransformation,
    plans: Iterator[Epoch],
    *,
    devices: Devices,
    seed: int,
    authors_gradient: bool = False,
    setting: str,
) -> Iterator[tuple[Arrays, float]]:
    """Yield the guide's parameters and the mean loss after each of the `plans`.

    `guide(start)` declares those parameters. They are overwritten by the next epoch, so copy any
    that must last. A divergence is blamed on `setting`.
    """

    def model(start: Arrays, *data: Any) -> None:
        numpyro_model(problem.model, *data, authors_gradient=authors_gradient)

    svi = SVI(model, lambda start, *data: guide(start), optimiser, Trace_ELBO())

    @partial(compiled, donate_argnums=0)
    def run(state: Any, features: Arrays, observed: Observations, plan: Epoch) -> tuple[Any, Array]:
        def step(state: Any, windows: Array) -> tuple[Any, Array]:
            batch = plan.batch(observed, devices.divided(windows))
            return svi.update(state, svi.get_params(state), features, batch, plan.steps)

        state, losses = jax.lax.scan(step, state, plan.windows)
        largest = jnp.array([jnp.abs(a).max(initial=0) for a in svi.get_params(state).values()])
        return state, (losses, largest.max())

    features, observed, start = devices.replicated((problem.features, problem.observed, start))
    state = jax.jit(
        lambda *arguments: svi.init(jax.random.key(seed, impl="rbg"), *arguments),
        out_shardings=next(iter(start.values())).sharding,
    )(start, features)
    del start
    for number, plan in enumerate(plans):
        state, (losses, largest) = run(state, features, observed, devices.replicated(plan))
        losses = np.asarray(losses, np.float64)
        if not (np.isfinite(losses).all() and largest < LARGEST_VALUE):
            within = np.argmin(np.append(np.isfinite(losses)[:-1], False))
            step = number * plan.steps + within + 1
            raise DivergenceError(f"training diverged by step {step}; lower {setting}")
        yield svi.get_params(state), float(losses.mean())
