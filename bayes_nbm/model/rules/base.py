"""What every rule provides. No caller needs to know which rule it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.errors import InputError, naming
from bayes_nbm.model.batches import NEVER, Batch, Epoch, Observations, cut_blocks
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.layers import Layer
from bayes_nbm.model.likelihoods import Gaussian, Likelihood, Noise
from bayes_nbm.model.means import ItemMean, Mean
from bayes_nbm.model.settings import Part, Releasable
from bayes_nbm.model.tables import Array, Tables

# Conditioning may cost the cube of a history, so solvers are given no more ratings of one user.
LONGEST_HISTORY = 2304
# Adam gains more from further steps than from further epochs, up to about so many of each.
EPOCH_STEPS, FIT_STEPS = 80, 400


class Parts(Releasable):
    """The parts of a `Model` that its rule works with."""

    name: str = "custom"
    layers: tuple[Layer, ...]
    likelihood: Likelihood = Field(default_factory=Gaussian)
    mean: Mean = Field(default_factory=ItemMean)
    noise: Noise = Field(default_factory=Noise)


class Size(NamedTuple):
    users: int
    items: int
    ratings: int

    @classmethod
    def of(cls, evidence: Evidence) -> Size:
        """Whether a private release runs must not depend on the ratings, so there it has none."""
        raw, n_items = evidence.raw, len(evidence.ids)
        return cls(0, n_items, 0) if raw is None else cls(raw.n_users, n_items, len(raw))


class Terms(NamedTuple):
    """One standardised prediction from a history of H ratings, taken apart."""

    mean: Array
    baseline: Array
    weights: Array  # [H]
    residuals: Array  # [H]
    layer_parts: Array  # [layers], which add up to weights · residuals


@dataclass(frozen=True, eq=False)
class Solver:
    """Conditions users on their histories, under each of the `draws` of a fitted model."""

    model: Parts
    rule: Rule
    draws: Sequence[Tables]

    def moments(self, history: Observations, asked: Observations, rated: bool) -> np.ndarray:
        """[3, draws, pairs]: each rating's mean, that mean's variance, and the rating's noise.

        If `rated`, every pair is in the history, and is predicted from the rest of it.
        """
        raise NotImplementedError

    def terms(self, history: Observations, asked: Observations) -> list[Terms]:
        """For each draw, the terms of the one pair asked about, which is not in the history."""
        raise NotImplementedError

    def means(self, history: Observations, items: np.ndarray) -> np.ndarray:
        """[users, items], over all draws. Where the user rated the item, it may be anything."""
        n_users = len(history.counts)
        users, untimed = (
            np.arange(n_users).repeat(len(items)),
            np.full(n_users * len(items), np.nan),
        )
        asked = history.asking(users, np.tile(items, n_users), untimed)
        return self.moments(history, asked, False)[0].mean(axis=0).reshape(n_users, -1)

    def tastes(self, count: int, random: np.random.Generator) -> np.ndarray:
        """[count, items]: users' expected residuals before any rating, drawn at the first draw."""
        return np.zeros((count, len(self.draws[0].count)), np.float32)

    def noise(self) -> np.ndarray:
        """[items]: the variance of a typical user's ratings, at the first draw."""
        return np.asarray(self.draws[0].noise)

    def evidence_on_scale(self, counts: np.ndarray) -> np.ndarray:
        """How many of so many ratings bear on the likelihood's scale for their user."""
        return 0 * counts


class Rule(Part, Releasable):
    """A rule must write `log_likelihood` and `solver`. By default it reads S from per-item
    vectors, and trains with Adam on blocks of ratings."""

    indices: ClassVar[frozenset[str]] = frozenset()  # the keys of its integer features
    usual_steps: ClassVar[int] = 16  # in an epoch, unless the data need more
    large_products: ClassVar[bool] = False  # whether a step multiplies items × items arrays
    private_passes: ClassVar[int] = 16  # how often a release reads each user by default

    @property
    def width(self) -> int:
        """How many of one user's ratings a block holds, where they must be cut into blocks."""
        return 32

    def log_likelihood(self, model: Parts, tables: Tables, batch: Batch) -> Array:
        """[blocks, width]: terms that add up, over a user's ratings, to that user's value."""
        raise NotImplementedError

    def simulate(self, model: Parts, tables: Tables, batch: Batch, key: Array) -> Array:
        """[blocks, width]: the batch's ratings, drawn anew."""
        raise NotImplementedError

    def solver(self, model: Parts, draws: Sequence[Tables]) -> Solver:
        raise NotImplementedError

    def check(self, model: Parts) -> None:
        """Raise ValueError if the rule cannot work with the model's other parts."""
        if not model.layers:
            raise ValueError("layers: a model needs at least one")

    def cost(self, model: Parts, size: Size) -> tuple[float, str | None]:
        """The bytes that a fit needs besides vectors and ratings, and any objection to its work."""
        return 0, None

    def alternatives(self) -> list[tuple[str, Rule]]:
        """Settings that may pass where these cost too much, each with the advice that gives it."""
        return []

    def features(self, model: Parts, evidence: Evidence, known: Tables) -> Tables:
        features = Tables()
        for layer in model.layers:
            with naming(f"layer {layer.name!r}"):
                features |= layer.constraint.features(evidence, known | features)
        return features

    def tables(self, model: Parts, tables: Tables) -> Tables:
        return Tables()

    def factors(self, layer: Layer, tables: Tables, rows: Array, columns: Array) -> Array:
        """The layer's Ω and Γ between items: [2, rows, columns]."""
        a = tables.gather(rows, time=jnp.full(len(rows), -NEVER))
        b = tables.gather(columns, time=jnp.full(len(columns), NEVER))
        both = layer.constraint.between(a, b), layer.basis.between(layer.name, a, b)
        return jnp.stack([jnp.broadcast_to(factor, (len(rows), len(columns))) for factor in both])

    def similarities(self, model: Parts, tables: Tables, rows: Array, columns: Array) -> Array:
        """Each layer's φ (Ω∘Γ) between items: [layers, rows, columns]."""
        return jnp.stack(
            [t.phi(tables) * self.factors(t, tables, rows, columns).prod(0) for t in model.layers]
        )

    def fewest_steps(self, counts: np.ndarray, features: Tables) -> int:
        """The steps of an epoch at this rule's largest batch, for users with these counts."""
        # A step touches every item's latents, so it should read several ratings for each.
        return -(-int(counts.sum()) // min(max(32_768, 4 * len(features.count)), 262_144))

    def epoch(
        self, counts: np.ndarray, random: np.random.Generator, *, steps: int, shards: int
    ) -> Epoch:
        return cut_blocks(
            counts, random, steps=steps, shards=shards, width=self.width, whole_users=True
        )

    def training_steps(self, size: Size) -> int:
        """The steps of an epoch in a MAP fit, unless the data need more."""
        return min(max(size.ratings // (3 * size.items), self.usual_steps), EPOCH_STEPS)

    def training(self, model: Parts, size: Size, asked: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults for the settings of `fit` that were not `asked` for."""
        steps = self.usual_steps if asked["batch_size"] else self.training_steps(size)
        epochs = min(-(-FIT_STEPS // steps), 8) if size.ratings < 3e7 else 3
        epochs = min(-(-EPOCH_STEPS // steps), 3) if asked["fast"] else epochs
        rate = 0.2 if asked["fast"] else 0.15
        return {"optimiser": "adam", "learning_rate": rate, "epochs": epochs, "validation": 0.0}

    def curvatures(self, model: Parts, features: Tables, counts: np.ndarray) -> Array | float:
        """About how sharply the summed squared error bends in each pair's latents, for users with
        these counts. SGD shortens the steps that would overshoot."""
        return 0.0

    def with_gradient(self, gradient: str | None) -> Self:
        if gradient == "authors":
            raise InputError(f"gradient: the {self.kind} rule has only the exact one")
        return self

    def tuning(self, model: Parts) -> dict[str, tuple[Any, Any]]:
        """The ranges that `tune` searches for this rule, by their paths in a configuration."""
        return {}


def apart(times: Array) -> Array:
    """`times` [..., n], with each missing one far from all others."""
    return jnp.where(jnp.isnan(times), NEVER * (1 + jnp.arange(times.shape[-1])), times)
