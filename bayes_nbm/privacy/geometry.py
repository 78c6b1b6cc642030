"""How much the users can say about each latent, judged from the noised counts alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.model import Problem, pairs
from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.latent import Latent
from bayes_nbm.privacy.blocks import family
from bayes_nbm.privacy.statistics import Census

# The share of a user's unit gradient that points at a latent one prior deviation off its best.
ALIGNMENT = 0.16


@dataclass(frozen=True, eq=False)
class Geometry:
    """One latent θ = mean + deviation · z. Mechanisms move z, whose prior is standard normal."""

    latent: Latent
    mass: Array  # about Σ_u |x_u| in each coordinate, for gradients x_u of norm one
    emphasis: Array  # a scale for its gradient that spends the users' norm well

    @classmethod
    def of_each(cls, problem: Problem, census: Census) -> dict[str, Self]:
        geometries = {}
        for name, latent in problem.latents.items():
            if latent.log_precision is not None:
                raise InputError("a release cannot learn a precision; set precision_spread to 0")
            mass: Array
            if family(name) == "item":
                column = (-1,) + (1,) * (len(latent.shape) - 1)
                mass, emphasis = census.mass.reshape(column), census.emphasis.reshape(column)
                mass = mass / np.prod(latent.shape[1:]) ** 0.5
            elif family(name) == "pair":
                features = problem.features
                ends = features if "pair/left" in features else pairs.ends(len(census.mass))
                mass = census.mass[ends["pair/left"]] * census.mass[ends["pair/right"]]
                mass, emphasis = np.float32(mass / census.users), np.ones(())
            else:
                # Every user bears on it, so a small part of their norm is enough.
                mass = 3 * census.users / np.prod(latent.shape) ** 0.5
                emphasis = np.array(0.3 * latent.pace)
            geometries[name] = cls(latent, mass, emphasis)
        return geometries

    @property
    def anchor(self) -> Array:
        """z where nothing has been learned."""
        latent = self.latent
        start = latent.mean if latent.start is None else latent.start
        return np.broadcast_to((start - latent.mean) / latent.deviation, latent.shape)

    def value(self, z: Array) -> np.ndarray:
        return np.asarray(self.latent.mean + self.latent.deviation * z, np.float32)


def values_at(geometries: dict[str, Geometry], position: Arrays) -> Arrays:
    return {name: geometry.value(position[name]) for name, geometry in geometries.items()}


def gradient_scales(geometries: dict[str, Geometry], scales: Arrays) -> Arrays:
    """The factors that turn ∇_θ into `scales` ∘ ∇_z."""
    return {name: scales[name] * g.latent.deviation for name, g in geometries.items()}
