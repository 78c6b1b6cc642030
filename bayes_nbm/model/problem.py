"""A model together with its training data, ready for inference."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.memory import require_memory
from bayes_nbm.model import outliers, presets
from bayes_nbm.model.batches import Batch, Epoch, Observations
from bayes_nbm.model.choice.choices import Choices
from bayes_nbm.model.choice.chooser import Chooser
from bayes_nbm.model.choice.regression import Design
from bayes_nbm.model.compilation import compiled
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.habits import Habits
from bayes_nbm.model.latents import Latents
from bayes_nbm.model.limits import require_feasible
from bayes_nbm.model.model import Model
from bayes_nbm.model.rules.base import Size
from bayes_nbm.model.tables import Array, Tables, Values

MOST_CELLS_BY_USER = 1 << 28  # users × the longest history


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ByUser:
    """All the data as one batch, and where each entry lies in a table with a row for each user."""

    batch: Batch
    users: Array
    positions: Array
    shape: tuple[int, int] = field(metadata={"static": True})
    ratings: Array | None = None  # that table, if it is observed

    def spread(self, entries: Array) -> Array:
        table = jnp.zeros(self.shape, entries.dtype)
        return table.at[self.users, self.positions].add(jnp.where(self.batch.valid, entries, 0))


@dataclass(frozen=True, eq=False)
class Problem:
    """For your own inference, pass `arguments()` to `numpyro_model`:

    mcmc = MCMC(NUTS(functools.partial(numpyro_model, problem.model)), ...)
    mcmc.run(key, *problem.arguments())
    """

    model: Model
    evidence: Evidence
    features: Tables
    given_chooser: Chooser | None = None  # where the evidence withholds what it is fitted to

    @classmethod
    def of(cls, model: Model | str, ratings: Any, items: Any = None) -> Self:
        """`model` or a preset's name, on anything that `read_ratings` and `read_items` take."""
        return cls.given(presets.resolve(model), Evidence.read(ratings, items))

    @classmethod
    def given(cls, model: Model, evidence: Evidence) -> Self:
        model = model.adapted(evidence)
        require_feasible(model, evidence)
        given, habits = evidence.raw, None
        if model.cap_outliers and given is not None:
            capped = outliers.capped(given)
            evidence = evidence if capped is given else evidence.of_ratings(capped)
        if model.habits and given is not None:
            habits = Habits.fit(given, evidence.ratings.values, evidence.n_items)
        return cls(
            model, evidence, model.features(evidence) | (habits.features() if habits else {})
        )

    @cached_property
    def latents(self) -> Latents:
        return self.model.latents(self.features)

    @cached_property
    def observed(self) -> Observations:
        evidence, loadings = self.evidence, self.model.mean.loadings(self.features)
        return Observations.of(evidence.ratings, evidence.centre, evidence.unit, loadings)

    @cached_property
    def chooser(self) -> Chooser | None:
        """The choice output at its mode. It shares no latent with the ratings."""
        choice = self.model.choice
        if choice is None or self.given_chooser is not None:
            return self.given_chooser
        return choice.fit(self.evidence.ratings, self.features)

    def choice_arguments(self, *, observed: bool = True) -> tuple[Tables, Design]:
        """As `arguments`, for the regression of the choice output. Its arrays are dense."""
        if self.model.choice is None:
            raise InputError("this model has no choice output")
        x = Choices.of(self.evidence.ratings).matrix()
        size = 24.0 * x.shape[1] * sum(x.shape)
        require_memory(size, "the density of the choices", "take fewer users and items")
        design, dense = self.model.choice.regression.design(x), jax.device_put(x.toarray())
        return self.features, design._replace(x=dense, observed=dense if observed else None)

    def start(self, random: np.random.Generator) -> Values:
        """Where a fit begins: a value for each latent."""
        return {name: latent.initial(random) for name, latent in self.latents.items()}

    def epoch(
        self,
        random: np.random.Generator,
        *,
        batch_size: int | Literal["largest"] | None = None,
        shards: int = 1,
        fit: bool = False,
    ) -> Epoch:
        """A fresh shuffle, with about `batch_size` users in a step. A `fit` prefers fewer."""
        counts, rule = self.observed.counts, self.model.rule
        if batch_size is None:
            usual = rule.training_steps(Size.of(self.evidence)) if fit else rule.usual_steps
            steps = max(usual, rule.fewest_steps(counts, self.features))
        elif batch_size == "largest":
            steps = rule.fewest_steps(counts, self.features)
        else:
            steps = -(-len(counts) // batch_size)
        return rule.epoch(counts, random, steps=steps, shards=shards)

    def arguments(
        self, seed: int = 0, *, observed: bool = True, by_user: bool | None = None
    ) -> tuple[Tables, ByUser | Batch]:
        """The features and all the data: a deterministic density.

        seed: fixes how users are cut into blocks.
        observed: False leaves the ratings to be drawn, as NumPyro's `Predictive` needs.
        by_user: False gives only the sum over users. By default, True wherever the data fit.
        """
        self.model.require_rated()
        counts = self.observed.counts
        epoch = self.epoch(np.random.default_rng(seed), batch_size=len(counts))
        batch, users, positions = _whole(epoch, self.observed)
        data = ByUser(batch, users, positions, (len(counts), int(counts.max())))
        features = jax.device_put(self.features)
        if not (np.prod(data.shape) <= MOST_CELLS_BY_USER if by_user is None else by_user):
            return features, data.batch
        return features, replace(data, ratings=data.spread(data.batch.values)) if observed else data


@compiled
def _whole(epoch: Epoch, observed: Observations) -> tuple[Batch, Array, Array]:
    return epoch.batch(observed, epoch.windows[0]), *epoch.locate(observed, epoch.windows[0])[:2]
