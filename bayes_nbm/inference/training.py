"""How a MAP fit is trained, and the defaults that follow from the model and the data."""

from functools import lru_cache
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
import optax
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SkipValidation

from bayes_nbm.errors import InputError
from bayes_nbm.inference.epochs import site_of
from bayes_nbm.model import Model, Problem
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.rules.base import Size
from bayes_nbm.model.settings import Settings
from bayes_nbm.model.tables import PAIR, Axis

# An epoch of SGD moves a pair at most so many times as far as Newton's method would.
LARGEST_LOAD = 1.0


class Training(Settings):
    """The keywords of `fit`. Whatever is left None is chosen by the model's rule.

    optimiser: "adam", any from optax, or the paper's "sgd", whose epoch moves as one step of
        `learning_rate` on its summed error, or less for a pair of items that very many users share.
    gradient: "exact", or "authors", who hold the weighted mean's denominator fixed.
    batch_size: the users in a step, or the rule's "largest".
    validation: the share held out to stop after `patience` epochs without a clear gain.
    restarts: fits from different starts; predictions average them.
    fast: fewer epochs, and the lean form of each part of the model.
    """

    optimiser: SkipValidation[Literal["adam", "sgd"] | optax.GradientTransformation | None] = None
    learning_rate: PositiveFloat | None = None
    gradient: Literal["exact", "authors"] | None = None
    epochs: NonNegativeInt | None = None
    batch_size: PositiveInt | Literal["largest"] | None = None
    validation: float | None = Field(None, ge=0, lt=1)
    patience: PositiveInt | None = None
    restarts: PositiveInt | None = None
    fast: bool = False

    def completed(self, model: Model, evidence: Evidence) -> Self:
        """These settings, with the rule's defaults for those that were left None."""
        if not model.rated:  # Its mode has a closed form, so nothing is trained or validated.
            self = self.replace(validation=0, epochs=0, restarts=1, gradient=None)
        named = self.optimiser in ("adam", "sgd", None)
        if not (named or isinstance(self.optimiser, optax.GradientTransformation)):
            raise InputError(f"optimiser: adam, sgd or an optax optimiser, not {self.optimiser!r}")
        if not named and self.learning_rate is not None:
            raise InputError("learning_rate: an optax optimiser brings its own")
        asked = {name: value for name, value in self if value is not None}
        asked |= {} if named else {"learning_rate": None}
        plain = self.replace(gradient="exact", restarts=1, patience=2)
        return plain.replace(**model.rule.training(model, Size.of(evidence), dict(self)) | asked)

    def transformation(
        self, problem: Problem, steps: int
    ) -> tuple[optax.GradientTransformation, dict[str, Any]]:
        """The optax optimiser for epochs of `steps` steps, and the numbers to set in its state.

        They are not part of the optimiser, so that its compiled epoch serves any of them.
        """
        if not isinstance(self.optimiser, str):
            assert self.optimiser is not None
            return self.optimiser, {}
        assert self.learning_rate is not None and self.epochs is not None
        if self.optimiser == "sgd":
            # The loss is α_R times the paper's error, and each batch stands for all the data.
            rate = self.learning_rate / problem.model.noise.precision / steps
            model, counts = problem.model, problem.observed.counts
            load = self.learning_rate * model.rule.curvatures(model, problem.features, counts)
            return sgd(), {"rate": rate, "damping": 1 / np.maximum(load / LARGEST_LOAD, 1)}
        paces = tuple((name, latent.pace) for name, latent in problem.latents.items())
        return adam(paces), {"rate": self.learning_rate, "total_steps": self.epochs * steps}

    def to_config(self) -> dict[str, Any]:
        named = self.optimiser is None or isinstance(self.optimiser, str)
        return super().to_config() | {"optimiser": self.optimiser if named else "optax"}


# Equal settings give the same optimiser, by which its compiled epoch is found again.
@lru_cache
def sgd() -> optax.GradientTransformation:
    """Plain descent, with a `damping` factor for each pair of items."""

    def given(rate: Any, damping: Any) -> optax.GradientTransformation:
        def moves(slopes: Any, _: Any) -> Any:
            return {
                k: -rate * g * (damping if Axis.of(k) is PAIR else 1) for k, g in slopes.items()
            }

        return optax.stateless(moves)

    return optax.inject_hyperparams(given)(rate=1.0, damping=1.0)


@lru_cache
def adam(paces: tuple[tuple[str, float], ...]) -> optax.GradientTransformation:
    """Adam, with a rate that falls linearly to zero."""
    pace = dict(paces)

    def given(rate: Any, total_steps: Any) -> optax.GradientTransformation:
        def schedule(step: Any) -> Any:
            return rate * jnp.maximum(1 - step / total_steps, 0)

        return optax.chain(
            # One flat vector compiles to a few kernels instead of a few for each latent.
            optax.flatten(optax.adam(schedule, b1=0.7, b2=0.99)),
            optax.stateless(lambda moves, _: {k: pace[site_of(k)] * v for k, v in moves.items()}),
        )

    return optax.inject_hyperparams(given)(rate=1.0, total_steps=1.0)
