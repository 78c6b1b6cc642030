"""A model together with its training data, ready for inference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import jax
import numpy as np

from bayes_nbm.data import read_items, read_ratings
from bayes_nbm.model.arrays import Arrays
from bayes_nbm.model.batches import Batch, Epoch, Observations
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.latent import Latents
from bayes_nbm.model.model import Model


@dataclass(frozen=True, eq=False)
class Problem:
    """For your own inference, pass `arguments()` to `numpyro_model`:

    mcmc = MCMC(NUTS(functools.partial(numpyro_model, problem.model)), ...)
    mcmc.run(key, *problem.arguments())
    """

    model: Model
    evidence: Evidence
    features: Arrays

    @classmethod
    def of(cls, model: Model, ratings: Any, items: Any = None) -> Self:
        side = None if items is None else read_items(items)
        return cls.given(model, Evidence.exact(read_ratings(ratings), side))

    @classmethod
    def given(cls, model: Model, evidence: Evidence) -> Self:
        model = model.adapted(evidence)
        return cls(model, evidence, model.features(evidence))

    @cached_property
    def latents(self) -> Latents:
        return self.model.latents(self.features)

    @cached_property
    def observed(self) -> Observations:
        evidence, footprints = self.evidence, self.model.mean.footprints(self.features)
        return Observations.of(evidence.ratings, evidence.centre, evidence.unit, footprints)

    def start(self, random: np.random.Generator) -> Arrays:
        return {name: latent.initial(random) for name, latent in self.latents.items()}

    def epoch(
        self,
        random: np.random.Generator,
        *,
        batch_size: int | Literal["largest"] | None = None,
        shards: int = 1,
    ) -> Epoch:
        """A fresh shuffle, with about `batch_size` users in a step."""
        counts, rule = self.observed.counts, self.model.rule
        if batch_size is None:
            steps = max(rule.usual_steps, rule.fewest_steps(counts, self.features))
        elif batch_size == "largest":
            steps = rule.fewest_steps(counts, self.features)
        else:
            steps = -(-len(counts) // batch_size)
        return rule.epoch(counts, random, steps=steps, shards=shards)

    def arguments(self, seed: int = 0) -> tuple[Arrays, Batch]:
        """The features and all the data as one fixed batch: a deterministic density."""
        epoch = self.epoch(np.random.default_rng(seed), batch_size=len(self.observed.counts))
        batch = jax.jit(Epoch.batch)(epoch, self.observed, epoch.windows[0])
        return jax.device_put(self.features), batch
