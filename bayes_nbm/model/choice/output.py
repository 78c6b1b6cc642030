"""The settings of the choice output, and its fit."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from bayes_nbm.data import Ratings
from bayes_nbm.model.choice import mixing
from bayes_nbm.model.choice.choices import Choices
from bayes_nbm.model.choice.chooser import Chooser
from bayes_nbm.model.choice.layers import Sequence, Spectrum, side_layer
from bayes_nbm.model.choice.regression import Regression, Spread
from bayes_nbm.model.choice.weights import Weights
from bayes_nbm.model.constraints import Kernel, Tags, Text, Year
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.settings import SWITCH, Releasable
from bayes_nbm.model.tables import Tables

HIDDEN_PAIRS = 20_000  # at most: ample for a dozen parameters
# Smaller data are fitted again with the hidden pairs put back; larger do without this share.
REFIT_PAIRS, SPARED_SHARE = 500_000, 0.01
CLUSTER_RANK = 64


class Choice(Releasable):
    """Which items a user will choose. All but the regression may be set to False.

    regression, spectrum: layers from who chose what.
    sequence: a layer from the order of choices, where there are times.
    side: kernels on item data, shared with the ratings' layers. They serve items that nobody chose.
    """

    regression: Regression = Field(default_factory=Regression)
    spectrum: Annotated[Spectrum | None, SWITCH] = Field(default_factory=Spectrum)
    sequence: Annotated[Sequence | None, SWITCH] = Field(default_factory=Sequence)
    side: tuple[Kernel, ...] = Field(
        default_factory=lambda: (Tags(rank=32), Text(rank=32, titles=False), Year())
    )

    def adapted(self, evidence: Evidence) -> Self:
        return self.replace(side=[kernel for kernel in self.side if kernel.usable(evidence)])

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        for kernel in self.side:
            known = known | kernel.features(evidence, known)
        return known

    def described(self, features: Tables) -> dict[str, Weights]:
        """The layers that follow from item data alone."""
        vectors = [
            kernel.descriptors(np.asarray(features[kernel.key])[:-1]) for kernel in self.side
        ]
        return {"side": side_layer(np.hstack(vectors))} if vectors else {}

    def fit(self, ratings: Ratings, features: Tables) -> Chooser:
        """Hide some choices, make the layers from the rest, and learn their mix on the hidden."""
        data, random = Choices.of(ratings), np.random.default_rng(0)
        refit = len(data.users) < REFIT_PAIRS
        budget = HIDDEN_PAIRS if refit else min(HIDDEN_PAIRS, SPARED_SHARE * len(data.users))
        users = mixing.probed_users(data, budget, random)
        questions = {"any time": replace(data, times=None)}
        questions |= {} if data.times is None else {"next": data}
        hidden = {
            name: mixing.hide(question, users[k :: len(questions)], random)
            for k, (name, question) in enumerate(questions.items())
        }
        kept = ~np.any(list(hidden.values()), axis=0)
        rest = data.take(kept)
        layers, spread = self._layers(rest, features)
        mixes = {
            name: mixing.learn(
                layers,
                replace(rest, times=None) if asked.times is None else rest,
                asked.take(hidden[name]),
                random,
            )
            for name, asked in questions.items()
        }
        if refit:
            layers, spread = self._layers(data, features)
        counts = data.item_counts * kept.mean()  # at the level on which the link was learned
        return Chooser(counts, _liked_from(ratings), ratings.kind, layers, mixes, spread)

    def _layers(self, data: Choices, features: Tables) -> tuple[dict[str, Weights], Spread | None]:
        x = data.matrix()
        spectrum = self.spectrum and self.spectrum.fit(x)
        regression, spread = self.regression.fit(
            x, lambda: (spectrum or Spectrum(rank=CLUSTER_RANK).fit(x)).vectors[:, :CLUSTER_RANK]
        )
        layers: dict[str, Weights] = {"regression": regression}
        if spectrum:
            layers["spectrum"] = spectrum
        if self.sequence and data.times is not None:
            layers["sequence"] = self.sequence.fit(data)
        return layers | self.described(features), spread


def liked_threshold(scale: tuple[float, float]) -> float:
    """The lowest rating that counts as liked: three quarters up the scale, such as 4 of 1 to 5."""
    return scale[0] + 0.75 * (scale[1] - scale[0])


def usual_liked_from(scale: tuple[float, float]) -> float:
    """Where the rating values are not known, take the scale to have five of them."""
    return liked_threshold(scale) - (scale[1] - scale[0]) / 8


def _liked_from(ratings: Ratings) -> float:
    """Halfway between the lowest liked rating and the one below it, such as 3.5 of 1 to 5."""
    threshold = liked_threshold(ratings.scale)
    liked = ratings.values >= threshold
    if liked.all() or not liked.any():
        return threshold
    return float(ratings.values[liked].min() + ratings.values[~liked].max()) / 2
