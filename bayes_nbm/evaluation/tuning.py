"""A search for better settings with Optuna, judged on a validation part of the ratings."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from bayes_nbm.data import Items, Ratings, read_items, read_ratings, split
from bayes_nbm.errors import DivergenceError, InputError
from bayes_nbm.evaluation.scoring import evaluate
from bayes_nbm.files import StrPath, require_writable
from bayes_nbm.inference.map import fit
from bayes_nbm.inference.training import Training
from bayes_nbm.model import LowRank, Model, presets
from bayes_nbm.model.config import changed, with_settings
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.progress import tracked, without_notices

Space = Mapping[str, BaseDistribution]


class Tuned(NamedTuple):
    """Fit the result with ``fit(tuned.model, ratings, items, **tuned.training)``."""

    model: Model
    training: dict[str, Any]
    settings: dict[str, Any]  # the best trial's changes, by path; none if the start was best
    trials: pd.DataFrame  # trial, validation_rmse or _ndcg, and settings; the first changes nothing


def tune(
    model: Model | str,
    ratings: Any,
    items: Any = None,
    *,
    trials: int = 20,
    study: StrPath | None = None,
    space: Space | None = None,
    holdout: float = 0.1,
    seed: int = 0,
    progress: bool | None = None,
    **training: Any,
) -> Tuned:
    """Minimise the RMSE on a `holdout` share of `ratings` or, for clicks and counts, maximise the
    nDCG of lists. Other keywords go to `fit`.

    The file `study` records each trial, and a later call goes on until there are `trials` in all.
    `space` maps paths such as "rule.neighbours" or "training.epochs" to Optuna distributions.
    """
    if trials < 1:
        raise InputError(f"tuning needs at least 1 trial, not {trials}")
    model, ratings = presets.resolve(model), read_ratings(ratings)
    side = None if items is None else read_items(items)
    train, validation = split(ratings, test_size=holdout, seed=seed)
    rated = model.rated and ratings.kind == "ratings"
    measure, sign = ("rmse", 1) if rated else ("ndcg", -1)
    space = dict(space or usual_space(model, train, side, training))

    def configured(settings: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
        changes = with_settings({}, settings)
        keywords = training | changes.pop("training", {})
        return changed(model, changes), keywords

    def error(settings: Mapping[str, Any]) -> float:
        candidate, keywords = configured(settings)
        candidate = candidate.replace(choice=None) if rated else candidate  # it has no part in RMSE
        try:
            fitted = fit(candidate, train, side, seed=seed, progress=False, **keywords)
        except DivergenceError:
            return math.inf
        with without_notices():
            return sign * evaluate(fitted, validation, train, baselines=False)[measure]

    question = [model.to_config(), training, space, holdout, seed, repr(side)]
    search = _opened(study, _fingerprint(ratings, question))
    for number in tracked(range(len(_finished(search)), trials), "Tuning", progress):
        # Seeded by the trial, so that a resumed search goes as an unbroken one would.
        search.sampler = optuna.samplers.TPESampler(
            seed=(seed + number) % 2**32, constant_liar=False
        )
        trial = search.ask(space if number else None)
        search.tell(trial, error(trial.params))

    finished = _finished(search)
    best = min(finished, key=lambda trial: trial.values[0])
    if best.value == math.inf:
        raise DivergenceError("every trial diverged; lower the learning rate")
    rows = [
        {"trial": k, f"validation_{measure}": sign * t.values[0]} | t.params
        for k, t in enumerate(finished)
    ]
    return Tuned(*configured(best.params), best.params, pd.DataFrame(rows))


def usual_space(
    model: Model, ratings: Ratings, items: Items | None, training: Mapping[str, Any]
) -> Space:
    """Ranges around the present values of the settings that matter most."""
    evidence = Evidence.exact(ratings, items)
    model = model.adapted(evidence)
    keywords = {name: value for name, value in training.items() if name in Training.model_fields}
    usual = Training(**keywords).completed(model, evidence)
    ranges = model.rule.tuning(model)
    if not model.rated:
        ranges = {"precision": (5.0, 2000.0), "per_choice": (0.1, 10.0), "user_power": (0.1, 1.0)}
        ranges = {f"choice.regression.{name}": ends for name, ends in ranges.items()}
    if model.rated and usual.learning_rate:
        ranges["training.learning_rate"] = usual.learning_rate / 3, usual.learning_rate * 3
    if model.rated and usual.epochs and not usual.validation:
        ranges["training.epochs"] = -(-usual.epochs // 2), 2 * usual.epochs
    for layer in model.layers:
        if isinstance(layer.basis, LowRank):
            for name, value in ("own", layer.basis.own), ("shared", layer.basis.shared):
                ranges[f"layers.{layer.name}.basis.{name}"] = value / 2, value * 2
    return {
        path: (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, log=True)
        for path, (low, high) in ranges.items()
        if low > 0
    }


def _opened(path: StrPath | None, fingerprint: str) -> optuna.Study:
    storage = None
    if path is not None:
        if require_writable(path).exists():
            with Path(path).open("rb") as file:
                if file.read(10) not in (b"", b'{"op_code"'):
                    raise InputError(f"{path} is not the record of a study; name another file")
        storage = JournalStorage(JournalFileBackend(str(path)))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = optuna.create_study(storage=storage, study_name="bayes-nbm", load_if_exists=True)
    optuna.logging.set_verbosity(verbosity)
    if search.user_attrs.get("fingerprint", fingerprint) != fingerprint:
        raise InputError(f"{path} records a study of other data or settings; name another file")
    search.set_user_attr("fingerprint", fingerprint)
    return search


def _finished(search: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    return search.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def _fingerprint(ratings: Ratings, question: list[Any]) -> str:
    digest = hashlib.sha256(json.dumps(question, default=repr, sort_keys=True).encode())
    for column in ratings.users, ratings.items, ratings.values, ratings.times:
        digest.update(b"" if column is None else column.tobytes())
    return digest.hexdigest()
