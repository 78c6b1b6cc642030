"""The similarity itself, draw by draw."""

import jax.numpy as jnp
import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.model import Model
from bayes_nbm.model.arrays import Array, Arrays, compiled
from bayes_nbm.recommender.posterior import Posterior

SHARE_ITEMS = 200


def layer_draws(posterior: Posterior, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """φ (Ω∘Γ) between table rows: [draws, layers, rows, columns]."""
    return np.stack([_layers(posterior.model, draw, rows, columns) for draw in posterior.tables])


def share_draws(posterior: Posterior) -> np.ndarray:
    """Each layer's share of Σ |φ (Ω∘Γ)| over pairs of the most rated items: [draws, layers]."""
    items = np.argsort(-posterior.features["item/count"][:-1], kind="stable")[:SHARE_ITEMS]
    sizes = np.stack([_sizes(posterior.model, draw, items) for draw in posterior.tables])
    return sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-30)


def summary(draws: np.ndarray, name: str, level: float) -> dict[str, np.ndarray]:
    """The mean over the first axis, and the ends of the central credible interval."""
    if not 0 < level < 1:
        raise InputError(f"the level of an interval must lie between 0 and 1, not {level}")
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {name: draws.mean(axis=0), "lower": lower, "upper": upper}


def _layers_of(model: Model, tables: Arrays, rows: Array, columns: Array) -> Array:
    return model.rule.similarities(model, tables, rows, columns)


def _sizes_of(model: Model, tables: Arrays, items: Array) -> Array:
    distinct = items[:, None] != items
    return (distinct * jnp.abs(_layers_of(model, tables, items, items))).sum(axis=(1, 2))


_layers = compiled(_layers_of, static_argnums=0)
_sizes = compiled(_sizes_of, static_argnums=0)
