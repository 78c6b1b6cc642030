"""A model file that is differentially private for each user."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayes_nbm.data import Items, Ratings
from bayes_nbm.data.ratings import Scale, checked_scale
from bayes_nbm.errors import InputError
from bayes_nbm.inference.map import generator
from bayes_nbm.model import Model, presets
from bayes_nbm.model.compilation import single_threaded_blas
from bayes_nbm.model.settings import Settings
from bayes_nbm.privacy.accounting import Spend, require_budget
from bayes_nbm.privacy.catalogue import on_catalogue, public_items, require_apart
from bayes_nbm.privacy.curator import Curator
from bayes_nbm.privacy.geometry import Geometry
from bayes_nbm.privacy.guarantee import enforced
from bayes_nbm.privacy.losses import UserLosses
from bayes_nbm.privacy.mechanisms import Mechanism, PrivateMap
from bayes_nbm.privacy.mechanisms.base import Task
from bayes_nbm.privacy.preparation import Preparation, choices_budget
from bayes_nbm.privacy.statement import new_statement
from bayes_nbm.recommender.recommender import Recommender

logger = logging.getLogger("bayes_nbm")


class Request(Settings):
    epsilon: float
    delta: float
    mechanism: Mechanism


class Plan(NamedTuple):
    """A release that is ready to run. Only `ratings` is private."""

    model: Model
    ratings: Ratings
    listed: Items
    mechanism: Mechanism
    budget: dict[str, Spend]
    claim: dict[str, Any]


def release(
    model: Model | str,
    ratings: Any,
    *,
    epsilon: float,
    delta: float,
    scale: Scale | None = None,
    catalog: Any,
    items: Any = None,
    mechanism: Mechanism | str = "private-map",
    seed: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Recommender:
    """Fit the private form of a model within (ε, δ), for one user added or removed.

    `scale` (none for clicks), `catalog` (the ids of all items) and `items` must be public.
    `mechanism` is "private-map", "private-sgld" or "one-sample", and other keywords are its
    settings, such as `lists`, which moves the budget from ratings (0) to lists (1). A `seed` is
    for tests: it voids the guarantee. The statement is in ``report["privacy"]``. It is certified
    only if the curator bounded and noised all that was read, and δ ≤ min(1e-5, 1 / users).
    """
    public: dict[str, Any] = {
        "epsilon": epsilon,
        "delta": delta,
        "scale": scale,
        "catalog": catalog,
    }
    plan = planned(model, ratings, items, mechanism, settings, seed=seed, **public)
    return train(plan, Curator(plan.ratings.n_users, plan.budget, seed), progress)


def planned(
    model: Model | str,
    ratings: Any,
    items: Any,
    mechanism: Any,
    settings: dict[str, Any],
    *,
    epsilon: float,
    delta: float,
    scale: Scale | None,
    catalog: Any,
    seed: int | None = None,
) -> Plan:
    """The budget is fixed before the ratings are read."""
    model, scale = presets.resolve(model), None if scale is None else checked_scale(scale)
    request = Request(epsilon=epsilon, delta=delta, mechanism=mechanism)
    epsilon, delta = request.epsilon, request.delta
    require_budget(epsilon, delta)
    require_apart(ratings, catalog, items)
    listed = public_items(catalog, items)
    mechanism = request.mechanism.replace(**settings).completed(model, epsilon, len(listed))
    if seed is not None:
        generator(seed)
    if scale is None and (model.choice is None or settings or type(mechanism) is not PrivateMap):
        raise InputError(
            "without a scale, a release is of clicks: it needs the choice output, and takes no "
            "mechanism or settings; for ratings, give their public scale (--scale LO HI)"
        )
    budget = mechanism.budget(epsilon, delta) if scale else choices_budget(epsilon, delta)
    claim = new_statement(
        epsilon,
        delta,
        mechanism.to_config(),
        budget,
        nominal=mechanism.nominal_epsilon(epsilon),
        seeded=seed is not None,
    )
    ratings = on_catalogue(ratings, listed.ids, scale)
    if scale and ratings.kind != "ratings":
        raise InputError(f"these are {ratings.kind}, which have no scale; leave it out")
    return Plan(model, ratings, listed, mechanism, budget, claim)


def train(plan: Plan, curator: Curator, progress: bool | None = None) -> Recommender:
    """Spend the curator's budget, and judge the statement."""
    model, ratings, listed, mechanism, _, claim = plan
    statement, epsilon, rated = dict(claim), claim["epsilon"], ratings.kind == "ratings"
    with single_threaded_blas():
        preparation = Preparation(model, ratings, listed, curator, epsilon=epsilon)
        if rated:
            mechanism.prepare(preparation, curator)
        problem, latent_steps, positions = preparation.problem, 0, []
        if geometries := Geometry.of_each(problem, preparation.census):
            latent_steps = mechanism.latent_steps(curator)
            losses = UserLosses(problem, ratings)
            positions = mechanism.run(Task(geometries, losses, curator, epsilon, progress))
    # A foreign part of the model runs on the ratings, and nothing stops it from keeping them. A
    # foreign mechanism sees only the curator's answers, unless it has asked for more.
    trusted = curator, model, problem.model, None if curator.enforced else mechanism
    if foreign := sorted(set(_foreign_classes(trusted))):
        statement["foreign_code"] = foreign
    else:
        statement = enforced(statement, preparation.census.users)
    if not statement["certified"]:
        logger.warning(f"this release is {statement['guarantee']}")
    draws = {k: np.stack([g.latent.value(z[k]) for z in positions]) for k, g in geometries.items()}
    if not any(_foreign_classes(mechanism)):  # what any other does with its steps is not known
        statement["settings"] = mechanism.settings_used(latent_steps) if rated else {}
        statement["ran"] = {
            "offset_steps": curator.answers("residuals"),
            "latent_steps": latent_steps,
        }
    report = {"method": mechanism.kind, "privacy": statement}
    return Recommender.of(problem, draws, report, scale=ratings.scale)


def _foreign_classes(value: Any) -> Iterator[str]:
    """The names of the classes, at any depth of these settings, that are not the library's."""
    if isinstance(value, Settings | Curator) and not type(value).__module__.startswith(
        "bayes_nbm."
    ):
        yield type(value).__name__
    if isinstance(value, Settings):
        value = dict(value)
    if isinstance(value, dict | tuple | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _foreign_classes(member)
