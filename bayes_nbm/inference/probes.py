"""The quantities by which a chain is judged.

A basis P is identified only up to rotation, so chains that agree on every prediction may differ
in every latent. These quantities are identified, and are the kinds that users ask about.
"""

from typing import NamedTuple

import numpy as np

from bayes_nbm.model.batches import Observations
from bayes_nbm.recommender.posterior import Posterior
from bayes_nbm.recommender.similarity import layer_draws, share_draws

RATED, PREDICTED = 16, 12  # items
COMPARED = 6, 4  # of the predicted items, with of the rated ones


class Probed(NamedTuple):
    """Table rows: what a made-up user has rated, and what is predicted for them."""

    rated: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> Probed:
        # Items are drawn as ratings are, in proportion to their popularity.
        keys = np.random.default_rng(0).exponential(size=len(counts)) / np.maximum(counts, 1e-9)
        items = np.argsort(keys)[: min(RATED + PREDICTED, (counts > 0).sum())]
        rated, rest = np.split(items, [max(len(items) * RATED // (RATED + PREDICTED), 1)])
        return cls(np.sort(rated), rest if len(rest) else np.array([len(counts) - 1]))

    @property
    def compared(self) -> tuple[np.ndarray, np.ndarray]:
        return self.predicted[: COMPARED[0]], self.rated[: COMPARED[1]]


def probes(posterior: Posterior) -> dict[str, np.ndarray]:
    """Predictions, similarities, layer shares and each scalar latent: [draws, entries]."""
    probed = Probed.of(np.asarray(posterior.features.count))
    similarities = layer_draws(posterior, *probed.compared).sum(axis=1)
    return {
        "prediction": _predictions(posterior, probed),
        "similarity": similarities.reshape(posterior.n_draws, -1),
        "layer_share": share_draws(posterior),
    } | {name: draws[:, None] for name, draws in posterior.draws.items() if draws.ndim == 1}


def _predictions(posterior: Posterior, probed: Probed) -> np.ndarray:
    features, (rated, predicted) = posterior.features, probed
    values = features.mean[rated] + np.random.default_rng(1).standard_normal(len(rated))
    count = np.array([len(rated)], np.int32)
    history = Observations(
        items=rated.astype(np.int32),
        values=np.asarray(values, np.float32),
        times=None,
        first=0 * count,
        counts=count,
        totals=count,
        pooled=np.sum(posterior.model.mean.loadings(features)[rated], axis=0, keepdims=True),
    )
    asked = history.asking(0 * predicted, predicted, np.nan * predicted)
    return posterior.centre + posterior.unit * posterior.solver.moments(history, asked, False)[0]
