"""What every mechanism provides."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from bayes_nbm.model import Model
from bayes_nbm.model.constraints import Audience
from bayes_nbm.model.settings import Part
from bayes_nbm.model.tables import Values
from bayes_nbm.privacy.accounting import Spend, calibrate
from bayes_nbm.privacy.curator import Curator
from bayes_nbm.privacy.geometry import Geometry, gradient_scales, values_at
from bayes_nbm.privacy.losses import UserLosses
from bayes_nbm.privacy.preparation import Preparation, statistics_budget
from bayes_nbm.privacy.terms import Sums
from bayes_nbm.progress import tracked

TRAINING = "training"
FEW_ITEMS = 400


@dataclass(frozen=True, eq=False)
class Task:
    """What a mechanism works with. The two `noisy_` methods keep a release certified."""

    geometries: dict[str, Geometry]
    _losses: UserLosses
    curator: Curator
    epsilon: float
    progress: bool | None

    @property
    def losses(self) -> UserLosses:
        """Losses and gradients without noise, for a mechanism that vouches for itself."""
        self.curator.waive()
        return self._losses

    def steps(self, count: int) -> Iterable[int]:
        return tracked(range(count), "Training", self.progress)

    def noisy_gradient(self, position: Values, scales: Values, clip: float) -> Sums:
        """Spend one step on Σ x_u / max(clip, ‖x_u‖) + noise, for x_u = scales ∘ ∇_z ℓ_u."""
        values = values_at(self.geometries, position)
        scales = gradient_scales(self.geometries, scales)
        return self.curator._ask(TRAINING, self._losses.gradients(values, clip=clip, scales=scales))

    def noisy_sum(self, function: Callable[[Any, Any], Mapping[str, Any]]) -> Sums:
        """Spend one step on Σ x_u / max(1, ‖x_u‖) + noise, for x_u = function(rated, values).

        It is a JAX function of one user: the mask of their items, and their standardised ratings.
        """
        return self.curator._ask(TRAINING, self._losses.each_user(function))


class Mechanism(Part):
    """Its settings, and so its budget, follow from public values only."""

    statistics_share: float = Field(0.3, gt=0, lt=1)  # of the budget, for counts and offsets
    lists: float = Field(0.5, ge=0, le=1)  # from all for ratings to all that helps lists
    co_occurrence_share: float | None = Field(None, ge=0, le=0.85)  # else it follows from `lists`
    sampling_rate: float = Field(1.0, gt=0, le=1)  # q
    steps: int | None = Field(None, ge=1, le=100_000)

    most_passes: ClassVar[int] = 16  # by default, each user is read no more often

    def completed(self, model: Model, epsilon: float, n_items: int) -> Self:
        passes = min(self.most_passes, model.rule.private_passes)
        steps = self.steps or round(passes / self.sampling_rate)
        share = self.co_occurrence_share
        if share is None:
            # Ratings gain from co-occurrences too, once the offsets have had what they need.
            shared = epsilon >= 2 and any(isinstance(k, Audience) for k in model.kernels)
            usual = np.clip(0.25 + 0.2 * np.log(epsilon), 0.25, 0.62)
            few = min(n_items / FEW_ITEMS, 1) ** 0.5  # Their noise grows as the root of the items.
            ends = 0.3 * shared * few, usual * few, 0.85
            share = round(float(np.interp(self.lists, [0, 0.5, 1], ends)), 3)
        return self.replace(steps=steps, co_occurrence_share=share if model.choice else 0)

    def budget(self, epsilon: float, delta: float) -> dict[str, Spend]:
        assert self.steps is not None
        shares = self.statistics_share, self.co_occurrence_share or 0
        budget = statistics_budget(epsilon, delta, *shares)
        budget[TRAINING] = calibrate(
            epsilon,
            delta,
            sampling_rate=self.sampling_rate,
            steps=self.steps,
            beside=list(budget.values()),
        )
        return budget

    def nominal_epsilon(self, epsilon: float) -> float:
        """The part of ε that is spent outside the curator, and so is only nominal."""
        return 0.0

    def prepare(self, preparation: Preparation, curator: Curator) -> None:
        """A chance to improve the statistics before the latents are learned."""

    def latent_steps(self, curator: Curator) -> int:
        """How many steps `run` will take, once `prepare` has had its share of the budget."""
        return curator.left(TRAINING) if TRAINING in curator.budget else self.steps or 0

    def settings_used(self, latent_steps: int) -> dict[str, Any]:
        """The settings that had an effect. Those that a mechanism adds are for the latents."""
        settings = {name: value for name, value in self.to_config().items() if name != "kind"}
        if latent_steps:
            return settings
        kept = "statistics_share", "lists", "co_occurrence_share", "sampling_rate"
        return {name: settings[name] for name in kept}

    def run(self, task: Task) -> list[Values]:
        """The positions z to release."""
        raise NotImplementedError


def standard_normal(task: Task) -> Values:
    """Noise in the shape of the latents that owes nothing to the noise of any query."""
    random: np.random.Generator = task.curator.random()
    return {name: random.standard_normal(g.latent.shape) for name, g in task.geometries.items()}
