"""How a MAP fit is trained, and the defaults that follow from the model and the data."""

from functools import lru_cache
from typing import Any, Literal, Self

import optax
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SkipValidation

from bayes_nbm.errors import InputError
from bayes_nbm.inference.epochs import site_of
from bayes_nbm.model import Full, Model, Problem, WeightedMean
from bayes_nbm.model.settings import Settings

# From this many ratings, a sliver of them is enough to validate on, and gradients are steadier.
MANY_RATINGS = 500_000


class Training(Settings):
    """Whatever is left None is chosen by `completed`."""

    # "sgd" is the paper's: an epoch moves as one step of this rate on its summed error.
    optimiser: SkipValidation[Literal["adam", "sgd"] | optax.GradientTransformation | None] = None
    learning_rate: PositiveFloat | None = None
    gradient: Literal["exact", "authors"] | None = None  # the authors hold the denominator fixed
    epochs: NonNegativeInt | None = None
    batch_size: PositiveInt | Literal["largest"] | None = None  # users in a step
    validation: float | None = Field(None, ge=0, lt=1)  # the share held out for early stopping
    patience: PositiveInt = 2  # epochs without a clear gain on that share before it stops
    restarts: PositiveInt | None = None  # fits from different starts; predictions average them
    fast: bool = False

    def completed(self, model: Model, n_ratings: int) -> Self:
        named = self.optimiser in ("adam", "sgd", None)
        if not (named or isinstance(self.optimiser, optax.GradientTransformation)):
            raise InputError(f"optimiser: adam, sgd or an optax optimiser, not {self.optimiser!r}")
        if not named and self.learning_rate is not None:
            raise InputError("learning_rate: an optax optimiser brings its own")
        defaults: dict[str, Any]
        if isinstance(model.rule, WeightedMean):
            free = any(isinstance(layer.basis, Full) for layer in model.layers)
            optimiser = self.optimiser or ("sgd" if free else "adam")
            many = n_ratings >= MANY_RATINGS
            defaults = {
                "optimiser": optimiser,
                "learning_rate": 0.3 if optimiser == "sgd" else 0.02,
                # With few ratings, one step on all of them overshoots.
                "batch_size": "largest" if many and optimiser == "sgd" else None,
                "gradient": "authors" if optimiser == "sgd" else "exact",
                "epochs": 1 if self.fast else 30,
                "validation": min(0.1, (4_000 if many else 10_000) / n_ratings),
                "restarts": 1,
            }
        else:
            epochs = 8 if n_ratings < 3e6 else 6 if n_ratings < 3e7 else 3
            defaults = {
                "optimiser": "adam",
                "learning_rate": 0.15,
                "gradient": "exact",
                "epochs": min(epochs // 2 + 1, 3) if self.fast else epochs,
                "validation": 0.0,
                "restarts": 1,
            }
        if not named:
            del defaults["learning_rate"]
        return self.replace(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def attempts(self, model: Model, n_ratings: int) -> list[Self]:
        """The completed settings and, if SGD was only a default, those to fall back on.

        SGD sums the users' gradients, and overshoots where very many share a pair of items.
        """
        first = self.completed(model, n_ratings)
        if first.optimiser != "sgd" or self.optimiser or self.learning_rate:
            return [first]
        return [first, self.replace(optimiser="adam").completed(model, n_ratings)]

    def transformation(self, problem: Problem, steps: int) -> optax.GradientTransformation:
        """The optax optimiser, for epochs of `steps` steps."""
        if not isinstance(self.optimiser, str):
            assert self.optimiser is not None
            return self.optimiser
        assert self.learning_rate is not None and self.epochs is not None
        if self.optimiser == "sgd":
            # The loss is α_R times the paper's error, and each batch stands for all the data.
            return sgd(self.learning_rate / problem.model.noise.precision / steps)
        paces = tuple((name, latent.pace) for name, latent in problem.latents.items())
        return adam(self.learning_rate, self.epochs * steps, paces)

    def to_config(self) -> dict[str, Any]:
        named = self.optimiser is None or isinstance(self.optimiser, str)
        return super().to_config() | {"optimiser": self.optimiser if named else "optax"}


# Equal settings give the same optimiser, by which its compiled epoch is found again.
sgd = lru_cache(optax.sgd)


@lru_cache
def adam(
    rate: float, total_steps: int, paces: tuple[tuple[str, float], ...]
) -> optax.GradientTransformation:
    """Adam, with a rate that falls linearly to zero over the second half."""
    half, pace = max(total_steps // 2, 1), dict(paces)
    schedule = optax.linear_schedule(rate, 0.0, half, transition_begin=half)
    return optax.chain(
        # One flat vector compiles to a few kernels instead of a few for each latent.
        optax.flatten(optax.adam(schedule, b1=0.8, b2=0.99)),
        optax.stateless(lambda moves, _: {k: pace[site_of(k)] * v for k, v in moves.items()}),
    )
