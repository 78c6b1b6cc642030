"""The numbers of a fitted model. A point estimate is a posterior with one draw."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_nbm.data import Ids
from bayes_nbm.errors import DivergenceError
from bayes_nbm.model import Model, Problem
from bayes_nbm.model.choice.chooser import Chooser
from bayes_nbm.model.choice.output import usual_liked_from
from bayes_nbm.model.habits import Habits
from bayes_nbm.model.rules.base import Solver
from bayes_nbm.model.tables import Tables, Values
from bayes_nbm.recommender.streaming import DrawTables
from bayes_nbm.recommender.thinning import thinned


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Item-side arrays only: no user's id or history is kept."""

    model: Model
    item_ids: Ids
    titles: np.ndarray | None
    scale: tuple[float, float]
    centre: float
    unit: float
    features: Tables
    draws: Values  # the latents, each [draws, ...]
    report: dict[str, Any]  # how it was made, as JSON values
    # The share of each item's Laplace variance that the draws do not show: 1 for a point estimate,
    # 1 − T for draws at temperature T.
    unsampled: float = 1.0
    calibration: float = 1.0  # multiplies the variance of a new rating
    transforms: dict[str, Any] = field(default_factory=dict)  # from item data to features
    tags: dict[str, list[int]] = field(default_factory=dict)  # the rows that have each
    chooser: Chooser | None = None
    order: str = "liked"  # of its lists, unless another is asked for

    @classmethod
    def of(
        cls,
        problem: Problem,
        draws: Values,
        report: dict[str, Any],
        *,
        scale: tuple[float, float] | None = None,
        unsampled: float = 1.0,
    ) -> Self:
        """The result of your own inference.

        draws: each of `problem.latents`, with draws on the first axis.
        report: JSON values that say how it was made.
        scale: the lowest and highest rating; by default the training data's.
        unsampled: 0 if the draws are from the posterior itself.
        """
        evidence = problem.evidence
        draws = {name: np.asarray(draws[name], np.float32) for name in problem.latents}
        if not all(np.isfinite(draw).all() for array in draws.values() for draw in array):
            raise DivergenceError("the fitted values are not finite; lower the step size")
        return cls(
            problem.model,
            evidence.ids,
            evidence.items.titles,
            (scale or evidence.ratings.scale) if problem.model.rated else (1.0, 1.0),
            evidence.centre,
            evidence.unit,
            problem.features,
            draws,
            report,
            unsampled,
            transforms=evidence.transforms,
        )

    def __repr__(self) -> str:
        counts = f"{len(self.item_ids):,} items, {self.n_draws:,} draw{'s' * (self.n_draws > 1)}"
        return f"{type(self).__name__}({self.model.name}, {counts})"

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @property
    def n_draws(self) -> int:
        return next((len(array) for array in self.draws.values()), 1)

    @cached_property
    def tables(self) -> DrawTables:
        """For each draw, everything that the rule reads."""
        return DrawTables(self.model, self.features, self.draws)

    @cached_property
    def solver(self) -> Solver:
        return self.tables.solver()

    @cached_property
    def choosing(self) -> Chooser:
        """The choice output or, for a model without one, popularity."""
        counts = np.asarray(self.features.count[:-1])
        return self.chooser or Chooser(counts, usual_liked_from(self.scale))

    @cached_property
    def habits(self) -> Habits | None:
        return Habits.among(self.features)

    @cached_property
    def unsampled_variance(self) -> np.ndarray:
        """For each item, what the spread of the draws leaves out of its expected rating's."""
        if not self.unsampled:
            return np.zeros(len(self.features.count), np.float32)
        total = sum(np.asarray(draw.laplace_variance) for draw in self.tables)
        return self.unsampled * np.asarray(total) / self.n_draws

    def thinned(self, n_draws: int) -> Self:
        """This model with about so many evenly spaced draws: smaller, and faster to serve."""
        return thinned(self, n_draws)

    def rows(self, items: Any) -> np.ndarray:
        """The table row of each item id; unknown ones share the last."""
        codes = self.item_ids.codes(items)
        return np.where(codes < 0, len(self.item_ids), codes)
