"""The baseline from which a user's ratings deviate."""

import numpy as np
from pydantic import Field

from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.constraints import Audience
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.latent import Latent, Latents
from bayes_nbm.model.settings import Part


class Mean(Part):
    def features(self, evidence: Evidence, known: Arrays) -> Arrays:
        return {}

    def latents(self, features: Arrays, of_layers: Latents) -> Latents:
        return {}

    def tables(self, values: Arrays) -> Arrays:
        """At least ``item/offset`` and ``item/offset_variance``, the doubt left in it."""
        raise NotImplementedError

    def footprints(self, arrays: Arrays) -> Array:
        """What each item adds to the profile of a user who rated it: [..., items, k]."""
        return arrays["item/count"][..., None][..., :0]

    def baseline(self, rows: Arrays, pooled: Array, count: Array) -> Array:
        """m for gathered items, from the summed footprints and count of the user's *other* ones."""
        return rows["item/offset"]


class ItemMean(Mean):
    """r̄_i, the item's mean in the training data, as in the paper."""

    kind = "item-mean"

    def tables(self, values: Arrays) -> Arrays:
        variance = values["item/noise"] / (values["item/count"] + 2)
        return {"item/offset": values["item/mean"], "item/offset_variance": variance}


class LearnedMean(Mean):
    """m_ui = own · b̃_i + shared · F_i β̃ + z_u · W_i,  with
    W_i = implicit_own · W̃_i + implicit_shared · F_i Ũ + implicit_taste · P_i Ỹ.

    P is the low-rank basis of the layer named `taste`: what users rate foretells their tastes.
    z_u is the user's implicit profile (see `Audience`). It leaves out item i itself, so that a
    rating looks the same in training as when it is predicted. Tildes are standard normal.
    """

    kind = "learned"
    own: float = Field(0.35, gt=0)
    shared: float = Field(0.3, ge=0)
    implicit: Audience | None = None
    implicit_own: float = Field(0.1, ge=0)
    implicit_shared: float = Field(0.1, ge=0)
    taste: str | None = None
    implicit_taste: float = Field(0.5, ge=0)

    def features(self, evidence: Evidence, known: Arrays) -> Arrays:
        return {} if self.implicit is None else self.implicit.features(evidence, known)

    def latents(self, features: Arrays, of_layers: Latents) -> Latents:
        n_items, n_descriptors = features["item/descriptors"].shape
        counts = features["item/count"]
        shrunk = features["item/mean"] * counts / (counts + 10)
        latents = {"item/mean.own": Latent((n_items,), start=shrunk / np.float32(self.own))}
        if self.shared:
            # The extra coefficient is an intercept: busy users pull the plain average their way.
            latents["mean.shared"] = Latent((n_descriptors + 1,))
        if self.implicit is not None:
            latents["item/implicit.own"] = Latent((n_items, self.implicit.rank))
            latents["implicit.shared"] = Latent((n_descriptors + 1, self.implicit.rank))
            if (vectors := of_layers.get(f"item/{self.taste}.own")) is not None:
                latents["implicit.taste"] = Latent((vectors.shape[1], self.implicit.rank))
        return latents

    def tables(self, values: Arrays) -> Arrays:
        def regression(coefficients: Array) -> Array:
            return values["item/descriptors"] @ coefficients[1:] + 0.5 * coefficients[0]

        offset = self.own * values["item/mean.own"]
        if self.shared:
            offset += self.shared * regression(values["mean.shared"])
        precision = self.own**-2 + values["item/count"] / values["item/noise"]
        tables = {"item/offset": offset, "item/offset_variance": 1 / precision}
        if self.implicit is not None:
            weights = self.implicit_own * values["item/implicit.own"]
            weights += self.implicit_shared * regression(values["implicit.shared"])
            if "implicit.taste" in values:
                vectors = values[f"item/{self.taste}.vectors"][..., : len(values["implicit.taste"])]
                weights += self.implicit_taste * vectors @ values["implicit.taste"]
            tables["item/implicit"] = weights
        return tables

    def footprints(self, arrays: Arrays) -> Array:
        if self.implicit is None:
            return super().footprints(arrays)
        return arrays[self.implicit.footprint_key]

    def baseline(self, rows: Arrays, pooled: Array, count: Array) -> Array:
        if self.implicit is None:
            return rows["item/offset"]
        profile = self.implicit.profile(rows, pooled, count)
        return rows["item/offset"] + (profile * rows["item/implicit"]).sum(-1)
