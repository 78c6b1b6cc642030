"""Mechanisms that release draws. With U = −log prior + β Σ_u ℓ_u, both take `langevin_step`."""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from bayes_nbm.inference.sgld import langevin_step
from bayes_nbm.model.tables import Array, Values
from bayes_nbm.privacy.accounting import Spend, langevin_step_size
from bayes_nbm.privacy.geometry import ALIGNMENT, Geometry, gradient_scales, values_at
from bayes_nbm.privacy.mechanisms.base import TRAINING, Mechanism, Task, standard_normal
from bayes_nbm.privacy.preparation import statistics_budget

LOSS_CURVATURE = 0.02  # of Σ_u ℓ_u in z, for each unit of mass


class Langevin(Mechanism):
    sampling_rate: float = Field(0.25, gt=0, le=1)
    step_size: float = Field(0.15, gt=0, le=1)  # h
    temperature: PositiveFloat = 1.0  # T

    def start(self, task: Task) -> Values:
        """A draw at this temperature around the anchor: public but for the noised offsets."""
        spread = min(self.temperature, 1) ** 0.5
        return {k: task.geometries[k].anchor + spread * z for k, z in standard_normal(task).items()}

    def moved(
        self, task: Task, position: Values, roots: Values, pull: Values, xi: Values
    ) -> Values:
        """One step, for `roots` G^½ and the data's `pull` β G^½ ∇Σℓ."""
        slopes = {
            k: roots[k] * g.latent.prior.slope(position[k]) for k, g in task.geometries.items()
        }
        return {
            k: langevin_step(
                z, roots[k], slopes[k] + pull[k], xi[k], self.step_size, self.temperature
            )
            for k, z in position.items()
        }


class PrivateSgld(Langevin):
    """The Langevin noise is the privacy noise, so (ε, δ) covers the chain whether it mixes or not.

    With G^½ ∇ℓ_u clipped to C, the noise multiplier is q √(2T/h) / (βC). The budget fixes that
    number, and β follows: a smaller ε gives the data less weight against the prior.
    """

    kind = "private-sgld"
    clip: PositiveFloat = 1e-3  # C
    temperature: PositiveFloat = 0.3
    draws: PositiveInt = 4  # kept from the second half; any number costs the same

    def beta(self, spend: Spend) -> float:
        at_one = langevin_step_size(spend, clip=self.clip, temperature=self.temperature, beta=1)
        return (at_one / self.step_size) ** 0.5

    def run(self, task: Task) -> list[Values]:
        spend = task.curator.budget[TRAINING]
        force = self.beta(spend) * self.clip
        roots = {name: _clipped_root(g, force) for name, g in task.geometries.items()}
        kept = np.linspace(spend.steps - 1, spend.steps // 2, self.draws).astype(int)
        position, draws = self.start(task), []
        # The curator's noise in the pull is the Langevin noise, by the choice of β.
        factor, no_more = force / spend.sampling_rate, dict.fromkeys(roots, 0)
        for step in task.steps(spend.steps):
            noisy = task.noisy_gradient(position, roots, self.clip)
            position = self.moved(
                task, position, roots, {k: factor * g for k, g in noisy.items()}, no_more
            )
            if step in kept:
                draws.append({name: np.float32(z) for name, z in position.items()})
        return draws


class OneSample(Langevin):
    """One draw from prior × exp(−β Σ_u clip(ℓ_u, 0, B)) at temperature T has ε = βB/T, if it is
    exact. A finite chain's is not, so that ε is nominal. The statistics keep their own (ε, δ)."""

    kind = "one-sample"
    statistics_share: float = Field(0.5, gt=0, lt=1)  # of ε itself, as the two parts add
    bound: PositiveFloat = 1.5  # B
    most_passes = 8

    def budget(self, epsilon: float, delta: float) -> dict[str, Spend]:
        together = self.co_occurrence_share or 0
        return statistics_budget(epsilon * self.statistics_share, delta, 1, together)

    def nominal_epsilon(self, epsilon: float) -> float:
        return epsilon * (1 - self.statistics_share)

    def run(self, task: Task) -> list[Values]:
        assert self.steps is not None
        geometries = task.geometries
        beta = self.nominal_epsilon(task.epsilon) * self.temperature / self.bound
        roots = {k: (1 + beta * LOSS_CURVATURE * g.mass) ** -0.5 for k, g in geometries.items()}
        scales = gradient_scales(geometries, roots)

        def weigh(losses: np.ndarray, norms: np.ndarray) -> np.ndarray:
            return beta / self.sampling_rate * ((losses > 0) & (losses < self.bound))

        position = self.start(task)
        for _ in task.steps(self.steps):
            chosen = task.curator.sample(self.sampling_rate)
            drift = task.losses.weighted_sum(values_at(geometries, position), chosen, weigh, scales)
            position = self.moved(task, position, roots, drift, standard_normal(task))
        return [position]


def _clipped_root(geometry: Geometry, force: float) -> Array:
    """G^½ = (1 + curvature)^−½. Clipping undoes the typical G^½, which divides the curvature."""
    slope = force * ALIGNMENT * np.asarray(geometry.mass)
    typical = float(np.exp(np.average(np.log(slope), weights=slope)))
    # x = 1 / G^½ of the typical coordinate solves x² = 1 + typical · x.
    return (1 + slope * (typical / 2 + (1 + typical**2 / 4) ** 0.5)) ** -0.5
