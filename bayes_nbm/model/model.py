"""A model is a value: layers, and the outputs that read them."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from bayes_nbm.errors import InputError, naming
from bayes_nbm.model import outliers
from bayes_nbm.model.choice.output import Choice
from bayes_nbm.model.constraints import Kernel
from bayes_nbm.model.evidence import DEVIATION, Evidence, Source
from bayes_nbm.model.latents import Latents
from bayes_nbm.model.layers import Layer, LowRank
from bayes_nbm.model.means import LearnedMean
from bayes_nbm.model.rules.base import Parts, Rule
from bayes_nbm.model.rules.unrated import Unrated
from bayes_nbm.model.rules.weighted_mean import WeightedMean
from bayes_nbm.model.settings import SWITCH
from bayes_nbm.model.tables import Tables, Values

# A layer keeps its arrays under its name, beside those of these other parts.
RESERVED = {"mean", "implicit", "noise"}


class Model(Parts):
    """A neighbourhood model of how users rate and of what they choose. Either may be absent.

    Each part may be given as an object, a kind, or a dictionary.

    layers: the terms of the similarity S.
    rule: how S and a user's other ratings give a prediction; by default, the paper's.
        With "unrated" and no layers, the model has only its choice output.
    likelihood, noise: how ratings scatter around it, in shape and in size.
    mean: the baseline from which ratings deviate.
    descriptors: F. Where their data are given, these kernels' vectors predict each item's latents.
    cap_outliers: let a far rating count only as far as another of the same item confirms it.
    habits: predict a probability for each value of the scale, by how each user uses it.
    choice: the second output, on which lists are ranked: a `Choice`, True, or False for none.
    """

    rule: Rule = Field(default_factory=WeightedMean)
    descriptors: tuple[Kernel, ...] = ()
    cap_outliers: bool = False
    habits: bool = False
    choice: Annotated[Choice | None, SWITCH] = None

    @property
    def rated(self) -> bool:
        """Whether the model has the output of ratings."""
        return not isinstance(self.rule, Unrated)

    def require_rated(self) -> None:
        if not self.rated:
            raise InputError(
                "this model has no ratings: it only knows what users choose, so rank by that; if "
                "the data do hold ratings, fit again with --columns rating=NAME and --scale"
            )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [layer.name for layer in self.layers]
        if len(set(names) - RESERVED) < len(names):
            raise ValueError(f"layers need distinct names other than {', '.join(sorted(RESERVED))}")
        for setting in self._lacking_tastes(self.layers):
            raise ValueError(f"mean.{setting} must be the name of a layer with a low-rank basis")
        if not (self.rated or self.choice):
            raise ValueError("a model needs an output: a rule for ratings, or a choice")
        self.rule.check(self)
        return self

    def _lacking_tastes(self, layers: tuple[Layer, ...]) -> list[str]:
        tastes = [None, *(layer.name for layer in layers if isinstance(layer.basis, LowRank))]
        settings = ("taste", "near") if isinstance(self.mean, LearnedMean) else ()
        return [setting for setting in settings if getattr(self.mean, setting) not in tastes]

    def kept_beside(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Dropping a layer of tastes also drops the mean's use of it."""
        fields = super().kept_beside(changes)
        if "layers" in changes:
            lacking = self._lacking_tastes(Parts(layers=changes["layers"]).layers)
            fields["mean"] = self.mean.replace(**dict.fromkeys(lacking))
        return fields

    def adapted(self, evidence: Evidence) -> Self:
        """This model without the optional layers and descriptors whose data were not given, and
        without its ratings output if the data are clicks or counts."""
        choice = self.choice and self.choice.adapted(evidence)
        if evidence.raw is not None and evidence.raw.kind != "ratings":
            if not choice:
                evidence.raw.require_rated("a model without a choice output")
            return self.replace(choice=choice).choices_only()
        layers = [layer for layer in self.layers if layer.constraint.usable(evidence)]
        for layer in self.layers:
            if layer not in layers and not layer.optional:
                lacking = next(f for f in layer.constraint.factors if not f.usable(evidence))
                source = "ratings" if lacking.reads is Source.RATINGS else "item data (--items)"
                raise InputError(
                    f"layer {layer.name!r} needs {lacking.kind} data, which the {source} lack"
                )
        descriptors = [kernel for kernel in self.descriptors if kernel.usable(evidence)]
        return self.replace(layers=layers, descriptors=descriptors, choice=choice)

    def choices_only(self) -> Self:
        return type(self)(name=self.name, layers=(), rule=Unrated(), choice=self.choice)

    @property
    def kernels(self) -> list[Kernel]:
        """Every kernel that its layers, descriptors and choice output read."""
        factors = [factor for layer in self.layers for factor in layer.constraint.factors]
        factors += self.choice.side if self.choice else ()
        return [k for k in (*factors, *self.descriptors) if isinstance(k, Kernel)]

    def features(self, evidence: Evidence) -> Tables:
        """Everything that is computed before inference, all of it item-side."""
        features = self.described(evidence, evidence.features())
        if self.cap_outliers and evidence.raw is not None:
            # A history counts as far as the ratings that were learned from, or any ordinary one.
            values, reach = evidence.raw.values, outliers.DEVIATIONS * DEVIATION
            low, high = (np.array([values.min(), values.max()]) - evidence.centre) / evidence.unit
            features |= Tables.of(history_range=[min(low, -reach), max(high, reach)])
        with naming("the mean"):
            features |= self.mean.features(evidence, features)
        features |= self.rule.features(self, evidence, features)
        features |= self.choice.features(evidence, features) if self.choice else {}
        return features | {
            key: np.asarray(features[key], np.float32)
            for key in features.keys() - self.rule.indices
        }

    def described(self, evidence: Evidence, features: Tables) -> Tables:
        """`features` with F, and the vectors that it is made from."""
        columns = [np.zeros((len(features.count), 0))]
        for kernel in self.descriptors:
            with naming(f"descriptor {kernel.kind!r}"):
                features = features | kernel.features(evidence, features)
            columns.append(kernel.descriptors(np.asarray(features[kernel.key])))
        return features | Tables.of(descriptors=np.hstack(columns, dtype=np.float32))

    def latents(self, features: Tables) -> Latents:
        latents = self.noise.latents(features)
        for layer in self.layers:
            latents |= layer.latents(features)
        return latents | self.mean.latents(features, latents)

    def tables(self, features: Tables, values: Values) -> Tables:
        """Features, the `values` of the latents and all that follows from them.

        Each item's row depends on that item alone, so this also works on gathered rows.
        """
        tables = features | values
        tables |= self.noise.tables(tables)
        for layer in self.layers:
            tables |= layer.basis.tables(layer.name, tables)
        tables |= self.mean.tables(tables)
        information = tables.count / tables.noise
        hidden = [t.basis.laplace_variance(t.phi(tables), information) for t in self.layers]
        tables |= Tables.of(laplace_variance=sum(hidden, tables.offset_variance))
        return tables | self.rule.tables(self, tables)
