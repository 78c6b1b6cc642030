"""Maximum a posteriori fitting."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bayes_nbm.data import read_items, read_ratings
from bayes_nbm.errors import InputError
from bayes_nbm.inference.devices import DeviceChoice, Devices
from bayes_nbm.inference.epochs import map_epochs
from bayes_nbm.inference.training import Training
from bayes_nbm.inference.validation import Trail, Validation
from bayes_nbm.model import Model, Problem, presets
from bayes_nbm.model.arrays import Arrays, single_threaded_blas
from bayes_nbm.model.bases import Learned
from bayes_nbm.model.batches import Epoch
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.progress import tracked
from bayes_nbm.recommender.recommender import Recommender

# Leaving out less than this share of the ratings costs less than a second fit is worth.
REFIT_SHARE = 0.02


def fit(
    model: Model | str,
    ratings: Any,
    items: Any = None,
    *,
    seed: int = 0,
    progress: bool | None = None,
    devices: DeviceChoice = None,
    **training: Any,
) -> Recommender:
    """Fit a model, or the preset of that name, by MAP. Other keywords are those of `Training`.

    With early stopping, the number of epochs is chosen on a validation part of `ratings`, which
    also calibrates the intervals; the fit is then repeated on all of them.
    """
    model, ratings = presets.resolve(model), read_ratings(ratings)
    for layer in model.layers:
        if isinstance(layer.basis, Learned) and layer.basis.precision_spread:
            raise InputError(
                f"layer {layer.name!r}: with its precision free, the mode shrinks the basis to "
                "nothing; use sample, or set precision_spread to 0"
            )
    side = None if items is None else read_items(items)
    evidence = Evidence.exact(ratings, side)
    attempts = Training(**training).attempts(model, len(ratings))
    settings = attempts[0]
    model = presets.hurried(model) if settings.fast else model
    random, on = generator(seed), Devices.of(devices)
    share, epochs = settings.validation or 0, settings.epochs or 0
    report: dict[str, Any] = {"method": "map", "seed": int(seed)}
    fits, calibration = [], 1.0

    def steps(settings: Training, label: str) -> Trail:
        trail = itertools.islice(descend(problem, settings, random, on), epochs + 1)
        return tracked(trail, label, progress, epochs + 1)

    with single_threaded_blas():
        if validation := Validation.hold_out(evidence, share, random):
            problem = Problem.given(model, validation.evidence)
            settings, best = validation.choose(
                problem, attempts, lambda attempt: steps(attempt, "Validating")
            )
            epochs, calibration = best.epoch, best.calibration
            report |= {"best_epoch": epochs, "curve": best.curve}
            fits = [best.values] if share < REFIT_SHARE and problem.latents else []
        if not fits:
            problem = Problem.given(model, evidence)
        while len(fits) < (settings.restarts or 1):
            curve = []
            for epoch, (values, loss) in enumerate(steps(settings, "Fitting")):  # noqa: B007
                curve.append({"epoch": epoch, "loss": loss})
            fits.append(jax.device_get(values))
            report.setdefault("curve", curve[1:])

    draws = {name: np.stack([values[name] for values in fits]) for name in fits[0]}
    report["training"] = settings.to_config()
    report |= {"n_ratings": len(ratings), "n_users": ratings.n_users}
    return replace(Recommender.of(problem, draws, report), calibration=calibration)


def descend(
    problem: Problem, settings: Training, random: np.random.Generator, devices: Devices
) -> Iterator[tuple[Arrays, float | None]]:
    """The latents at the start and after each epoch, with the loss for each rating.

    The next epoch overwrites the arrays, so copy any that must last.
    """
    start = problem.start(random)
    yield start, None
    if not (start and settings.epochs):
        return

    def plan() -> Epoch:
        return problem.epoch(random, batch_size=settings.batch_size, shards=len(devices))

    first = plan()
    named = settings.learning_rate is not None
    epochs = map_epochs(
        problem,
        start,
        settings.transformation(problem, first.steps),
        itertools.chain([first], (plan() for _ in range(settings.epochs - 1))),
        devices=devices,
        authors_gradient=settings.gradient == "authors",
        setting=f"learning_rate (now {settings.learning_rate:g})" if named else "the step size",
    )
    del start
    for values, loss in epochs:
        yield values, loss / len(problem.evidence.ratings)


def generator(seed: int) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed must be a whole number, zero or more, not {seed!r}")
    return np.random.default_rng(seed)
