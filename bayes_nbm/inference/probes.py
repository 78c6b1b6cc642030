"""The quantities by which a chain is judged.

A basis P is identified only up to rotation, so chains that agree on every prediction may differ
in every latent. These quantities are identified, and cheap enough to follow at each iteration.
"""

from collections.abc import Callable

import numpy as np

from bayes_nbm.inference.target import Target, compiled_with, latents_at
from bayes_nbm.model import Model
from bayes_nbm.model.arrays import Arrays
from bayes_nbm.model.rules import Query

RATED, PREDICTED, COMPARED = 16, 12, 4  # items


def probe(target: Target) -> Callable[[Arrays], Arrays]:
    """From a position to predictions for a made-up user, similarities and the scalar latents."""
    features, evidence = target.problem.features, target.problem.evidence
    random = np.random.default_rng(0)
    # Items are drawn as ratings are, in proportion to their popularity.
    keys = random.exponential(size=evidence.n_items) / np.maximum(evidence.counts, 1e-9)
    items = np.argsort(keys)[: min(RATED + PREDICTED, (evidence.counts > 0).sum())]
    rated, targets = np.split(items, [max(len(items) * RATED // (RATED + PREDICTED), 1)])
    targets = targets if len(targets) else np.array([evidence.n_items - 1])
    query = Query(
        items=rated,
        values=evidence.means[rated] + random.standard_normal(len(rated)),
        times=np.full(len(rated), np.nan),
        valid=np.ones(len(rated), bool),
        pooled=target.model.mean.footprints(features)[rated].sum(axis=0),
        count=np.array(len(rated)),
        targets=targets,
        target_times=np.full(len(targets), np.nan),
    )
    query, follow = target.devices.replicated(query), compiled_with(_measure, target.model)

    def measure(position: Arrays) -> Arrays:
        found = follow(target.features, position, query)
        found = {name: np.asarray(value) for name, value in found.items()}
        return found | {"prediction": evidence.centre + evidence.unit * found["prediction"]}

    return measure


def _measure(model: Model, features: Arrays, position: Arrays, query: Query) -> Arrays:
    values = latents_at(model, features, position)
    tables = model.tables(features, values)
    layers = model.rule.similarities(model, tables, query.targets[:COMPARED], query.items[:2])
    return {name: value[None] for name, value in values.items() if value.ndim == 0} | {
        "prediction": model.rule.condition(model, tables, query, rated=False).mean,
        "similarity": layers.sum(axis=0).ravel(),
    }
