"""Where chains start. Each has a point of its own, so that their agreement means something."""

from collections import deque
from dataclasses import replace

import jax
import numpy as np

from bayes_nbm.inference.map import descend
from bayes_nbm.inference.sampler import Sampler, seeds
from bayes_nbm.inference.target import Target
from bayes_nbm.inference.training import Training
from bayes_nbm.model.layers import Learned
from bayes_nbm.model.tables import Values
from bayes_nbm.recommender.recommender import Recommender
from bayes_nbm.recommender.transfer import start_from

MOST_START_EPOCHS = 8  # the burn-in does the rest


def start(
    sampler: Sampler,
    target: Target,
    earlier: Recommender | None,
    chain: int,
    random: np.random.Generator,
) -> Values:
    if earlier is not None:
        draw = ((chain + 1) * earlier.n_draws - 1) // sampler.chains
        return target.position(
            start_from(earlier, target.problem, target.problem.start(random), draw)
        )
    if sampler.start == "prior":
        return target.drawn_from_prior(int(seeds(random)))
    return target.position(_fitted(target, sampler.map_epochs, random))


def _fitted(target: Target, epochs: int | None, random: np.random.Generator) -> Values:
    # With a precision free, the mode would shrink its basis to nothing.
    layers = [
        layer.replace(basis=layer.basis.replace(precision_spread=0))
        if isinstance(layer.basis, Learned)
        else layer
        for layer in target.model.layers
    ]
    problem = replace(target.problem, model=target.model.replace(layers=layers))
    training = Training(optimiser="adam", gradient="exact", epochs=epochs, validation=0)
    training = training.completed(problem.model, problem.evidence)
    if epochs is None:
        training = training.replace(epochs=min(training.epochs or 0, MOST_START_EPOCHS))
    values, _ = deque(descend(problem, training, random, target.devices), maxlen=1).pop()
    return jax.device_get(values)
