"""A model is a value: mean + layers + rule + likelihood."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from bayes_nbm.errors import InputError, naming
from bayes_nbm.model.arrays import Arrays
from bayes_nbm.model.constraints import Kernel, RatingTime
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.latent import Latents
from bayes_nbm.model.layer import Layer
from bayes_nbm.model.likelihoods import Gaussian, Likelihood
from bayes_nbm.model.means import ItemMean, Mean
from bayes_nbm.model.noise import Noise
from bayes_nbm.model.rules import Rule, WeightedMean
from bayes_nbm.model.settings import Settings

# A layer keeps its arrays under its name, beside those of these other parts.
RESERVED = {"mean", "implicit", "noise"}


class Model(Settings):
    name: str = "custom"
    layers: tuple[Layer, ...] = Field(min_length=1)
    rule: Rule = Field(default_factory=WeightedMean)
    likelihood: Likelihood = Field(default_factory=Gaussian)
    mean: Mean = Field(default_factory=ItemMean)
    noise: Noise = Field(default_factory=Noise)
    # F: where their data are given, these kernels' vectors predict the latents of each item.
    descriptors: tuple[Kernel, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [layer.name for layer in self.layers]
        if len(set(names) - RESERVED) < len(names):
            raise ValueError(f"layers need distinct names other than {', '.join(sorted(RESERVED))}")
        self.rule.check(self)
        return self

    def adapted(self, evidence: Evidence) -> Self:
        """This model without the optional layers and descriptors whose data were not given."""
        layers = [layer for layer in self.layers if layer.constraint.available(evidence)]
        for layer in self.layers:
            if layer not in layers and not layer.optional:
                kind = layer.constraint.kind
                source = "ratings" if kind == RatingTime.kind else "item data (--items)"
                raise InputError(f"layer {layer.name!r} needs {kind} data, which the {source} lack")
        descriptors = [kernel for kernel in self.descriptors if kernel.available(evidence)]
        return self.replace(layers=layers, descriptors=descriptors)

    def features(self, evidence: Evidence) -> Arrays:
        """Everything that is computed before inference, all of it item-side."""
        features = evidence.features()
        columns = [np.zeros((evidence.n_items, 0))]
        for kernel in self.descriptors:
            with naming(f"descriptor {kernel.kind!r}"):
                features |= kernel.features(evidence, features)
            columns.append(kernel.descriptors(features[kernel.key]))
        features["item/descriptors"] = np.hstack(columns)
        with naming("the mean"):
            features |= self.mean.features(evidence, features)
        features |= self.rule.features(self, evidence, features)
        return {
            name: array if name in self.rule.indices else np.asarray(array, np.float32)
            for name, array in features.items()
        }

    def latents(self, features: Arrays) -> Latents:
        latents = self.noise.latents(features)
        for layer in self.layers:
            latents |= layer.latents(features)
        return latents | self.mean.latents(features, latents)

    def tables(self, features: Arrays, values: Arrays) -> Arrays:
        """Features, the `values` of the latents and all that follows from them.

        Each item's row depends on that item alone, so this also works on gathered rows.
        """
        tables = features | values
        tables |= self.noise.tables(tables)
        for layer in self.layers:
            tables |= layer.basis.tables(layer.name, tables)
        tables |= self.mean.tables(tables)
        information = tables["item/count"] / tables["item/noise"]
        doubts = (layer.basis.doubt(layer.phi(tables), information) for layer in self.layers)
        tables["item/doubt"] = sum(doubts, tables["item/offset_variance"])
        return tables | self.rule.tables(self, tables)
