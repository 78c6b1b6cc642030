"""From the ratings to a `Problem` that holds nothing but public and noised values."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_nbm.data import Items, Ratings
from bayes_nbm.errors import InputError
from bayes_nbm.model import Model, Problem
from bayes_nbm.model.constraints import Audience
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.tables import Tables
from bayes_nbm.privacy.accounting import Spend, calibrate
from bayes_nbm.privacy.catalogue import public_items
from bayes_nbm.privacy.cooccurrence import CO_OCCURRENCE, CoOccurrence
from bayes_nbm.privacy.curator import Curator
from bayes_nbm.privacy.forms import declared_form, paid_parts
from bayes_nbm.privacy.statistics import Census, ItemOffsets

# Each statistic's part of their μ² = Σ steps / multiplier², and its steps.
STATISTICS = {"moments": (1 / 30, 1), "counts": (7 / 30, 1), "offsets": (22 / 30, 3)}


def statistics_budget(
    epsilon: float, delta: float, share: float = 0.3, together: float = 0.0
) -> dict[str, Spend]:
    """The spends of a `Preparation`. Of the μ² of (ε, δ), the co-occurrences take `together`, and
    the other statistics `share`, less what the offsets give up for them."""
    parts = {name: (share * part, steps) for name, (part, steps) in STATISTICS.items()}
    if together:
        offsets, steps = parts["offsets"]
        parts["offsets"] = offsets * (1 - together), steps
        # Whatever the two shares, training keeps at least half of its part of the rest.
        fitting = min((1 - together) * (1 + share) / 2 / sum(p for p, _ in parts.values()), 1)
        parts = {name: (fitting * part, steps) for name, (part, steps) in parts.items()}
        parts[CO_OCCURRENCE] = together, 1
    return _spends(epsilon, delta, parts)


def choices_budget(epsilon: float, delta: float) -> dict[str, Spend]:
    """All of (ε, δ), for clicks or counts."""
    parts = {"moments": (0.005, 1), "counts": (0.15, 1), CO_OCCURRENCE: (0.845, 1)}
    return _spends(epsilon, delta, parts)


def _spends(epsilon: float, delta: float, parts: dict[str, tuple[float, int]]) -> dict[str, Spend]:
    whole = calibrate(epsilon, delta).noise_multiplier
    return {k: Spend(whole * (n / part) ** 0.5, steps=n) for k, (part, n) in parts.items()}


class Preparation:
    """Spends the `statistics_budget` on `ratings` from `on_catalogue`, and gives `problem`."""

    def __init__(
        self, model: Model, ratings: Ratings, items: Items, curator: Curator, *, epsilon: float
    ) -> None:
        rated = ratings.kind == "ratings"
        if (rated and not ratings.scale_declared) or ratings.item_ids != items.ids:
            raise InputError("the ratings must come from on_catalogue, with these items' ids")
        self._curator, self._items = curator, public_items(items)
        # The scale of clicks would tell whether there are any.
        self._scale = ratings.scale if rated else (1.0, 1.0)
        self.census, self._kind = Census.take(ratings, curator), ratings.kind
        model = declared_form(model if rated else model.choices_only(), epsilon)
        self._given = self.census.habits(self._scale).features() if model.habits else Tables()
        self._together = None
        if model.choice and CO_OCCURRENCE in curator.budget:
            self._together = CoOccurrence.take(ratings, self.census, curator)
            for kernel in model.kernels:
                if isinstance(kernel, Audience):
                    self._given[kernel.key] = self._together.directions(kernel.rank)
        evidence = self._evidence(np.zeros(len(items) + 1))
        model = paid_parts(model if self._together else model.replace(choice=None), evidence)
        self._model = model.adapted(evidence)
        descriptors = self._model.described(evidence, evidence.features()).descriptors
        self._offsets = ItemOffsets(ratings, self.census, np.asarray(descriptors))
        if rated:
            self.refine_offsets("offsets", curator.left("offsets"))

    def refine_offsets(self, purpose: str, steps: int) -> None:
        """Spend `steps` of the budget for `purpose` on better item offsets."""
        for _ in range(steps):
            self._offsets.refine(self._curator, purpose)
            vars(self).pop("problem", None)

    @cached_property
    def problem(self) -> Problem:
        problem = Problem.given(self._model, self._evidence(self._offsets.values))
        if self._together is None or problem.model.choice is None:
            return problem
        described = problem.model.choice.described(problem.features)
        chooser = self._together.chooser(self.census, self._scale, self._kind, described)
        return replace(problem, given_chooser=chooser)

    def _evidence(self, offsets: np.ndarray) -> Evidence:
        return self.census.evidence(self._items, self._scale, offsets, self._given)
