"""The privacy statement of a model file, and what several releases cost together. No JAX."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from bayes_nbm.errors import InputError
from bayes_nbm.privacy.accounting import Spend, epsilon_of
from bayes_nbm.recommender.storage import read_header

UNIT = "one user with all their ratings, added or removed"
CERTIFIED = "certified"
NOMINAL = "nominal: it holds only for an exact posterior draw, and MCMC gives none"
SEEDED = "not private: whoever knows or guesses the seed can subtract the noise"
ASSUMPTIONS = {
    "public": "the scale, catalogue, item data, model and settings owe nothing to the ratings",
    "rows": "each person has one user id, and the file's format keeps users' rows apart",
    "arithmetic": "float64 noise and rounding count as exact; time and memory use are not seen",
    "randomness": "NumPy's PCG64, keyed anew by the system for each draw, cannot be predicted",
    "output": "only this file is published, and every other release is counted too",
}


def new_statement(
    epsilon: float,
    delta: float,
    mechanism: Mapping[str, Any],
    budget: Mapping[str, Spend],
    *,
    nominal: float = 0.0,
    seeded: bool = False,
) -> dict[str, Any]:
    """JSON values, all of them public. `nominal` is the part of ε that a posterior draw spends."""
    if not epsilon_of(list(budget.values()), delta) + nominal <= epsilon:
        raise RuntimeError(f"this budget exceeds ε = {epsilon:g}")
    return {
        "unit": UNIT,
        "epsilon": float(epsilon),
        "delta": float(delta),
        "guarantee": SEEDED if seeded else NOMINAL if nominal else CERTIFIED,
        "certified": not (seeded or nominal),
        "mechanism": mechanism["kind"],
        "settings": {name: value for name, value in mechanism.items() if name != "kind"},
        "budget": {purpose: asdict(spend) for purpose, spend in budget.items()},
        "nominal_epsilon": float(nominal),
        "assumptions": dict(ASSUMPTIONS),
    }


def statement_of(release: Any) -> dict[str, Any]:
    """The statement of a release, or of the model file at that path."""
    saved = isinstance(release, str | os.PathLike)
    report = read_header(release).get("report") if saved else release.report
    statement = report.get("privacy") if isinstance(report, dict) else None
    if not isinstance(statement, dict):
        raise InputError(f"{release} is no private release, so no ε covers it")
    return statement


def compose(releases: Iterable[Any], delta: float | None = None) -> dict[str, Any]:
    """The ε of all `releases` together, for a user who is in each; by default at their least δ."""
    statements = [statement_of(release) for release in releases]
    if not statements:
        raise InputError("there are no releases to compose")
    try:
        spends = [Spend(**spend) for one in statements for spend in one["budget"].values()]
        nominal = sum(float(one["nominal_epsilon"]) for one in statements)
        delta = min(float(one["delta"]) for one in statements) if delta is None else delta
        seeded = any(one["guarantee"] == SEEDED for one in statements)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError("a privacy statement is damaged") from None
    if seeded:
        raise InputError("a seeded release is not private, so no ε covers it")
    return {
        "releases": len(statements),
        "unit": UNIT,
        "epsilon": epsilon_of(spends, delta) + nominal,
        "delta": delta,
        "guarantee": NOMINAL if nominal else CERTIFIED,
    }
