"""How much the users can say about each latent, judged from the noised counts alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.model import Problem
from bayes_nbm.model.latents import Latent
from bayes_nbm.model.rules import pairs
from bayes_nbm.model.tables import ITEM, PAIR, Axis, Tables, Values
from bayes_nbm.privacy.statistics import Census

# The share of a user's unit gradient that points at a latent one prior deviation off its best.
ALIGNMENT = 0.16


@dataclass(frozen=True, eq=False)
class Geometry:
    """One latent θ = mean + deviation · z. Mechanisms move z, whose prior is standard."""

    latent: Latent
    mass: Any  # about Σ_u |x_u| in each coordinate, for gradients x_u of norm one
    emphasis: Any  # a scale for its gradient that spends the users' norm well

    @classmethod
    def of_each(cls, problem: Problem, census: Census) -> dict[str, Self]:
        geometries = {}
        for name, latent in problem.latents.items():
            if latent.log_precision is not None:
                raise InputError("a release cannot learn a precision; set precision_spread to 0")
            mass: Any
            if Axis.of(name) is ITEM:
                column = (-1,) + (1,) * (len(latent.shape) - 1)
                mass, emphasis = census.mass.reshape(column), census.emphasis.reshape(column)
                mass = mass / np.prod(latent.shape[1:]) ** 0.5
            elif Axis.of(name) is PAIR:
                features = problem.features
                ends = features if Tables.left in features else pairs.ends(len(census.mass))
                mass = census.mass[ends.left] * census.mass[ends.right]
                mass, emphasis = np.float32(mass / census.users), np.ones(())
            else:
                # Every user bears on it, so a small part of their norm is enough.
                mass = 3 * census.users / np.prod(latent.shape) ** 0.5
                emphasis = np.array(0.2 * latent.pace)
            geometries[name] = cls(latent, mass, emphasis)
        return geometries

    @property
    def anchor(self) -> Any:
        """z where nothing has been learned."""
        return self.latent.standardised(self.latent.start)


def values_at(geometries: dict[str, Geometry], position: Values) -> Values:
    return {name: geometry.latent.value(position[name]) for name, geometry in geometries.items()}


def gradient_scales(geometries: dict[str, Geometry], scales: Values) -> Values:
    """The factors that turn ∇_θ into `scales` ∘ ∇_z."""
    return {name: scales[name] * g.latent.deviation for name, g in geometries.items()}
