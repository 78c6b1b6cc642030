"""The privacy statement of a model file, and what several releases cost together. No JAX."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from bayes_nbm.errors import InputError
from bayes_nbm.privacy.accounting import Spend, epsilon_of
from bayes_nbm.privacy.guarantee import SEEDED, WEAKEST_FIRST, guarantee_at, judged
from bayes_nbm.recommender.storage import read_header

UNIT = "one user with all their ratings, added or removed"
ASSUMPTIONS = {
    "public": "the scale, catalogue, item data, model and settings owe nothing to the ratings",
    "rows": "each person has one user id, and the file's format keeps users' rows apart",
    "arithmetic": "rounded float64 noise counts as exact; time and memory use are not seen",
    "randomness": "ChaCha20, keyed anew by the system for each draw, cannot be predicted",
    "output": "only this file is published, and every other release is counted too",
    "code": "a mechanism of the caller's own reaches the ratings only through its task's methods",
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
    """What the author of a mechanism claims, as JSON values. It is never certified, since it
    cannot know what ran. `nominal` is the part of ε that a posterior draw spends."""
    if not nominal >= 0:
        raise InputError(f"the nominal part of ε cannot be {nominal}")
    if not epsilon_of(list(budget.values()), delta) + nominal <= epsilon:
        raise RuntimeError(f"this budget exceeds ε = {epsilon:g}")
    statement = {
        "unit": UNIT,
        "epsilon": float(epsilon),
        "delta": float(delta),
        "guarantee": SEEDED if seeded else None,
        "certified": False,
        "mechanism": mechanism["kind"],
        "settings": {name: value for name, value in mechanism.items() if name != "kind"},
        "budget": {purpose: asdict(spend) for purpose, spend in budget.items()},
        "nominal_epsilon": float(nominal),
        "assumptions": dict(ASSUMPTIONS),
    }
    return judged(statement)


def statement_of(release: Any) -> dict[str, Any]:
    """The statement of a release, or of the model file at that path."""
    saved = isinstance(release, str | os.PathLike)
    report = read_header(release).get("report") if saved else release.report
    statement = report.get("privacy") if isinstance(report, dict) else None
    if not isinstance(statement, dict):
        raise InputError(f"{release} is no private release, so no ε covers it")
    try:
        return judged(statement)
    except KeyError, TypeError:
        raise InputError(f"the privacy statement of {release} is damaged") from None


def compose(releases: Iterable[Any], delta: float | None = None) -> dict[str, Any]:
    """The ε of all `releases` together, for a user who is in each; by default at their least δ.

    The guarantee is the weakest that any of them has at that δ.
    """
    statements = [statement_of(release) for release in releases]
    if not statements:
        raise InputError("there are no releases to compose")
    try:
        spends = [Spend(**spend) for one in statements for spend in one["budget"].values()]
        nominal = sum(float(one["nominal_epsilon"]) for one in statements)
        delta = min(float(one["delta"]) for one in statements) if delta is None else delta
        guarantee = min((guarantee_at(one, delta) for one in statements), key=WEAKEST_FIRST.index)
        if not all(0 <= one["nominal_epsilon"] < math.inf for one in statements):
            raise ValueError
    except AttributeError, KeyError, TypeError, ValueError:
        raise InputError("a privacy statement is damaged") from None
    if guarantee == SEEDED:
        raise InputError("a seeded release is not private, so no ε covers it")
    return {
        "releases": len(statements),
        "unit": UNIT,
        "epsilon": epsilon_of(spends, delta) + nominal,
        "delta": delta,
        "guarantee": guarantee,
    }
