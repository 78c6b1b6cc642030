"""NumPyro's SVI as a search for the mode, a whole epoch of minibatches in each compiled call."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from numpyro import handlers
from numpyro.infer import ELBO, SVI
from numpyro.infer.svi import SVIState
from numpyro.infer.util import log_density

from bayes_nbm.errors import DivergenceError
from bayes_nbm.inference.devices import Devices
from bayes_nbm.inference.padding import padded_epoch, padded_items, padded_observations
from bayes_nbm.model import Model, Problem
from bayes_nbm.model.batches import Epoch, Observations
from bayes_nbm.model.compilation import compiled
from bayes_nbm.model.density import numpyro_model
from bayes_nbm.model.tables import Array, Tables, Values

# Latents are of order one. An optimiser that gets this far will not come back.
LARGEST_VALUE = 1e4


def site_of(parameter: str) -> str:
    """A guide's parameter is named ``site:role``, such as ``noise.slope:loc``."""
    return parameter.rpartition(":")[0]


def point_mass(start: Values, *data: Any) -> None:
    """Unlike `AutoDelta`, this guide does not run the model, and compile it, to find its sites."""
    for name, value in start.items():
        point = numpyro.param(f"{name}:loc", value)
        numpyro.sample(name, dist.Delta(point, event_dim=value.ndim, validate_args=False))


class NegativeLogJoint(ELBO):
    """`Trace_ELBO` for a point mass. That one sums its sites in the order of a set, which differs
    between processes, and with it the rounding and the key of the compilation cache."""

    def loss(self, key: Any, values: Any, model: Any, guide: Any, *data: Any, **_: Any) -> Array:
        point = handlers.trace(handlers.substitute(guide, values)).get_trace(*data)
        return -log_density(handlers.replay(model, point), data, {}, {})[0]


def map_epochs(
    model: Model,
    problem: Problem,
    start: Values,
    optimiser: optax.GradientTransformation,
    numbers: dict[str, Any],
    plans: Iterator[Epoch],
    *,
    devices: Devices,
    setting: str,
) -> Iterator[tuple[Values, float]]:
    """Yield the latents and the mean loss after each of the `plans`.

    `numbers` are set in the optimiser's state. The next epoch overwrites the arrays. A
    divergence is blamed on `setting`.
    """
    init, run, latents = _compiled(model, optimiser, devices)
    shapes, given = {k: a.shape for k, a in start.items()}, padded_items(problem.features, start)
    (features, start), observed = devices.replicated((given, padded_observations(problem.observed)))
    state = init(start, features, jax.tree.map(np.float32, numbers))
    del start, given
    for number, plan in enumerate(plans):
        padded = devices.replicated((padded_epoch(plan, len(devices)), np.int32(plan.steps)))
        state, (losses, largest) = run(state, features, observed, *padded)
        losses = np.asarray(losses, np.float64)[: plan.steps]
        if not (np.isfinite(losses).all() and float(largest) < LARGEST_VALUE):
            within = np.argmin(np.append(np.isfinite(losses)[:-1], False))
            step = number * plan.steps + within + 1
            raise DivergenceError(f"training diverged by step {step}; lower {setting}")
        values = {
            name: value if value.shape == shapes[name] else np.array(value)[: shapes[name][0]]
            for name, value in latents(state).items()
        }
        yield values, float(losses.mean())


@lru_cache(maxsize=4)
def _compiled(
    model: Model, optimiser: optax.GradientTransformation, devices: Devices
) -> tuple[Callable[..., Any], ...]:
    """Kept, so that further chains and restarts compile nothing."""

    def joint(start: Values, *data: Any) -> None:
        numpyro_model(model, *data)

    svi = SVI(joint, point_mass, optimiser, NegativeLogJoint())

    def latents(state: Any) -> Values:
        return {site_of(name): value for name, value in svi.optim.get_params(state).items()}

    @partial(compiled, donate_argnums=0, outermost=True, large_products=model.rule.large_products)
    def run(state: Any, features: Tables, observed: Observations, plan: Epoch, steps: Array) -> Any:
        def step(number: Array, carried: tuple[Any, jax.Array]) -> tuple[Any, Array]:
            (state, losses), windows = carried, devices.divided(plan.windows[number])
            data = features, plan.batch(observed, windows), steps
            new, loss = svi.update(SVIState(state, None, jax.random.key(0)), latents(state), *data)
            return new.optim_state, losses.at[number].set(loss)

        state, losses = jax.lax.fori_loop(0, steps, step, (state, jnp.zeros(plan.steps)))
        values = jnp.concatenate([array.ravel() for array in latents(state).values()])
        return state, (losses, jnp.abs(values).max())

    @partial(compiled, out_shardings=devices.everywhere, outermost=True)
    def init(start: Values, features: Tables, numbers: dict[str, Any]) -> Any:
        state = svi.init(jax.random.key(0), start, features).optim_state
        return optax.tree.set(state, **numbers) if numbers else state

    return init, run, latents
