"""Maximum a posteriori fitting."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Real
from typing import Any

import jax
import numpy as np

from bayes_nbm.data import read_ratings
from bayes_nbm.errors import InputError
from bayes_nbm.inference.devices import DeviceChoice, Devices
from bayes_nbm.inference.epochs import map_epochs
from bayes_nbm.inference.training import Training
from bayes_nbm.inference.validation import Trail, Validation
from bayes_nbm.model import Model, Problem, presets
from bayes_nbm.model.batches import Epoch
from bayes_nbm.model.compilation import single_threaded_blas
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.layers import Learned
from bayes_nbm.model.limits import require_feasible
from bayes_nbm.model.tables import Values
from bayes_nbm.progress import tracked
from bayes_nbm.recommender.recommender import Recommender
from bayes_nbm.recommender.transfer import continuing, start_from

# Leaving out less than this share of the ratings costs less than a second fit is worth.
REFIT_SHARE = 0.02


def fit(
    model: Model | str,
    ratings: Any,
    items: Any = None,
    *,
    start: Recommender | None = None,
    validation: Any = None,
    callback: Callable[[dict[str, Any], Recommender], Any] | None = None,
    seed: int = 0,
    progress: bool | None = None,
    devices: DeviceChoice = None,
    **training: Any,
) -> Recommender:
    """Fit a model by MAP. Other keywords are those of `Training`.

    model: a `Model`, or the name of a preset.
    ratings, items: anything that `read_ratings` and `read_items` take.
    start: a fitted model to go on from. Items are matched by id.
    validation: ratings of your own, or the share of `ratings` to hold out. They choose the number
        of epochs and calibrate the intervals. A fit that held out many is repeated on all.
    callback: called at the start and after each epoch, with that point of the learning curve
        and the model so far.
    progress: whether to show a bar; by default, on a terminal.
    devices: how many of JAX's devices share each step, or which; by default all.
    """
    model, ratings = presets.resolve(model), read_ratings(ratings)
    for layer in model.layers:
        if isinstance(layer.basis, Learned) and layer.basis.precision_spread:
            raise InputError(
                f"layer {layer.name!r}: with its precision free, the mode shrinks the basis to "
                "nothing; use sample, or set precision_spread to 0"
            )
    if not isinstance(start, Recommender | None):
        raise InputError(f"start must be a fitted model, not {start!r}")
    evidence, own = continuing(start, Evidence.read(ratings, items)), None
    if not isinstance(validation, Real | None):
        ratings.require_rated("validation")
        own, validation = Validation(evidence, read_ratings(validation)), 0
    model = model.adapted(evidence)
    settings = Training(validation=validation, **training).completed(model, evidence)
    model = model.mapped(lambda part: part.lean()) if settings.fast else model
    options: dict[str, Any] = {"own": own, "callback": callback, "progress": progress}
    random, on = generator(seed), Devices.of(devices)
    fitted = train(model, evidence, settings, random, on, start=start, **options)
    return replace(fitted, report=fitted.report | {"seed": int(seed)})


def train(
    model: Model,
    evidence: Evidence,
    settings: Training,
    random: np.random.Generator,
    devices: Devices,
    *,
    start: Recommender | None = None,
    own: Validation | None = None,
    callback: Callable[[dict[str, Any], Recommender], Any] | None = None,
    progress: bool | None = None,
) -> Recommender:
    """`fit`, once the model is adapted to the evidence and the settings are complete."""
    model.rule.with_gradient(settings.gradient)
    require_feasible(model, evidence)  # of all the ratings, not of a part
    share, epochs = settings.validation or 0, settings.epochs or 0
    report: dict[str, Any] = {"method": "map"}
    fits, calibration = [], 1.0

    def steps(label: str, draw: int = -1) -> Trail:
        trail = descend(problem, settings, random, devices, start, draw)
        return tracked(itertools.islice(trail, epochs + 1), label, progress, epochs + 1)

    def follow(point: dict[str, Any], values: Values) -> None:
        if callback is not None:
            draws = {name: np.array(value)[None] for name, value in values.items()}
            callback(dict(point), Recommender.of(problem, draws, {"method": "map"}))

    with single_threaded_blas():
        if judge := own or Validation.hold_out(evidence, share, random):
            problem = Problem.given(model, judge.evidence)
            best = judge.stop_early(problem, steps("Validating"), settings.patience or 1, follow)
            epochs, calibration = best.epoch, best.calibration
            report |= {"best_epoch": epochs, "curve": best.curve}
            fits = [best.values] if share < REFIT_SHARE and problem.latents else []
        if not fits:
            problem = Problem.given(model, evidence)
        with ThreadPoolExecutor(1) as beside:
            while len(fits) < (settings.restarts or 1):
                curve = []
                for epoch, (values, loss) in enumerate(steps("Fitting", -1 - len(fits))):
                    curve.append({"epoch": epoch, "loss": loss})
                    follow(curve[-1], values)
                    if epoch == 1 and not fits:  # Compiled epochs leave the interpreter idle.
                        beside.submit(lambda: problem.chooser)
                fits.append(jax.device_get(values))
                report.setdefault("curve", curve[1:])

    draws = {name: np.stack([values[name] for values in fits]) for name in fits[0]}
    report["training"] = settings.to_config()
    report |= {"n_ratings": len(evidence.ratings), "n_users": evidence.ratings.n_users}
    return replace(Recommender.of(problem, draws, report), calibration=calibration)


def descend(
    problem: Problem,
    settings: Training,
    random: np.random.Generator,
    devices: Devices,
    earlier: Recommender | None = None,
    draw: int = -1,
) -> Iterator[tuple[Values, float | None]]:
    """The latents at the start and after each epoch, with the loss for each rating.

    The next epoch overwrites the arrays, so copy any that must last.
    """
    start = problem.start(random)
    if earlier is not None:
        start = start_from(earlier, problem, start, draw % earlier.n_draws)
    yield start, None
    if not (start and settings.epochs):
        return

    def plan() -> Epoch:
        return problem.epoch(random, batch_size=settings.batch_size, shards=len(devices), fit=True)

    first = plan()
    named = settings.learning_rate is not None
    rule = problem.model.rule.with_gradient(settings.gradient)
    epochs = map_epochs(
        problem.model.replace(rule=rule),
        problem,
        start,
        *settings.transformation(problem, first.steps),
        itertools.chain([first], (plan() for _ in range(settings.epochs - 1))),
        devices=devices,
        setting=f"learning_rate (now {settings.learning_rate:g})" if named else "the step size",
    )
    del start
    for values, loss in epochs:
        yield values, loss / len(problem.evidence.ratings)


def generator(seed: int) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed must be a whole number, zero or more, not {seed!r}")
    return np.random.default_rng(seed)
