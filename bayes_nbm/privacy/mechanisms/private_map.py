"""Private MAP: clipped, noised gradients, given to optax."""

from typing import Any

import numpy as np
import optax
from pydantic import Field, PositiveFloat, field_validator

from bayes_nbm.model.tables import Values
from bayes_nbm.privacy.curator import Curator
from bayes_nbm.privacy.geometry import ALIGNMENT
from bayes_nbm.privacy.mechanisms.base import TRAINING, Mechanism, Task, standard_normal
from bayes_nbm.privacy.preparation import Preparation

# The signal is the typical item's mass over the noise of all steps together. Below the first
# number latents learn less than the offsets would; above, offsets get the second over the signal.
WEAKEST_SIGNAL = 17
OFFSETS_SIGNAL = 7
BESIDE_CO_OCCURRENCES = 1.4  # times the first, as those have taught the strongest tastes already
NOISE_RIDGE = 3.2
PRIOR_RIDGE = 0.6


class PrivateMap(Mechanism):
    """The optimiser is given (k g + R z) / (k² + R) for the noised sum g, whose slope in z is
    about k. The ridge R grows with the noise, so what it drowns stays at its start."""

    kind = "private-map"
    clip: PositiveFloat = 1e-3  # C; so small that nearly every user's gradient has one length
    learning_rate: PositiveFloat = 1.0  # of plain descent, falling linearly to a tenth
    optimiser: Any = Field(None, exclude=True)  # from optax, in place of that descent

    @field_validator("optimiser")
    @classmethod
    def _from_optax(cls, optimiser: Any) -> Any:
        if not isinstance(optimiser, optax.GradientTransformation | None):
            raise ValueError(f"give an optax optimiser, not {optimiser!r}")
        return optimiser

    def prepare(self, preparation: Preparation, curator: Curator) -> None:
        # The accountant sees the same steps, whatever earlier answers make them ask.
        spend = curator.budget[TRAINING]
        signal = preparation.census.typical_mass * spend.sampling_rate * spend.steps**0.5
        signal /= spend.noise_multiplier
        weakest = WEAKEST_SIGNAL * (BESIDE_CO_OCCURRENCES if self.co_occurrence_share else 1)
        learns = signal > weakest and preparation.problem.latents
        share = OFFSETS_SIGNAL / signal if learns else 1
        preparation.refine_offsets(TRAINING, int(share * spend.steps))

    def settings_used(self, latent_steps: int) -> dict[str, Any]:
        settings = super().settings_used(latent_steps)
        if latent_steps and self.optimiser:
            del settings["learning_rate"]
            settings["optimiser"] = "the caller's"
        return settings

    def run(self, task: Task) -> list[Values]:
        geometries, spend = task.geometries, task.curator.budget[TRAINING]
        steps, rate = task.curator.left(TRAINING), spend.sampling_rate
        if not steps:
            return [{name: geometry.anchor for name, geometry in geometries.items()}]
        scales = {name: geometry.emphasis for name, geometry in geometries.items()}
        variance = (spend.noise_multiplier / rate) ** 2 / steps
        gains, pulls, position = {}, {}, standard_normal(task)
        for name, geometry in geometries.items():
            slope = ALIGNMENT * geometry.mass * geometry.emphasis
            ridge = NOISE_RIDGE * variance + PRIOR_RIDGE * slope
            gains[name] = np.float32(slope / (slope**2 + ridge) / rate)
            pulls[name] = np.float32(ridge / (slope**2 + ridge))
            jitter = geometry.latent.jitter * (1 - pulls[name]) * position[name]
            position[name] = np.float32(geometry.anchor + jitter)
        schedule = optax.linear_schedule(self.learning_rate, self.learning_rate / 10, steps - 1)
        optimiser = self.optimiser or optax.chain(optax.clip(2.0), optax.sgd(schedule))
        state: Any = optimiser.init(position)
        for _ in task.steps(steps):
            noisy = task.noisy_gradient(position, scales, self.clip)
            direction = {
                k: np.float32(
                    gains[k] * noisy[k] + pulls[k] * g.latent.prior.slope(position[k] - g.anchor)
                )
                for k, g in geometries.items()
            }
            moves, state = optimiser.update(direction, state, position)
            position = {name: z + np.asarray(moves[name]) for name, z in position.items()}
        return [position]
