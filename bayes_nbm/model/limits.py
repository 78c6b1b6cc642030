"""Refusing a fit that is too large, from counts alone and before any feature is computed."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.memory import usable_memory
from bayes_nbm.model import presets
from bayes_nbm.model.constraints import Kernel
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.model import Model
from bayes_nbm.model.rules.base import Size

# With this many items, and hardly one rated twice, the ids are row numbers or the like.
MANY_LONE_ITEMS = 100_000
BYTES_PER_RATING = 60
CHOICE_BYTES = 1e9  # its weights and blocks are bounded, whatever the catalogue
# At the peak: on the host and the device, and for latents also gradients and Adam's moments.
FEATURE_COPIES, LATENT_COPIES, PROFILE_COPIES = 3, 10, 4


def require_feasible(model: Model, evidence: Evidence) -> None:
    size = Size.of(evidence)
    if size.ratings and not _described(evidence):
        rated = np.count_nonzero(evidence.counts)
        if rated >= MANY_LONE_ITEMS and size.ratings < 1.01 * rated:
            raise InputError(
                f"{size.ratings:,} ratings name {rated:,} different items, so there is nothing to "
                "learn about any; check that the item column holds item ids (--columns)"
            )
    if excess := excess_of(model, size):
        ways = ", or ".join(_ways_out(model, evidence, size)) or "use fewer ratings and items"
        raise InputError(f"{model.name} on {size.items:,} items {excess}; {ways}")


def excess_of(model: Model, size: Size, memory: float | None = None) -> str | None:
    """Why the fit is too large for this machine, or for so many usable bytes, if it is."""
    (more, objection), memory = model.rule.cost(model, size), memory or usable_memory()
    if (needed := more + _vectors_and_ratings(model, size)) > memory:
        return f"needs about {needed / 1e9:,.1f} GB, and {memory / 1e9:,.1f} can be used here"
    return objection


def _vectors_and_ratings(model: Model, size: Size) -> float:
    """The bytes that any rule needs at the peak of a fit."""

    def columns(parts: Iterable[Any]) -> int:
        return sum(getattr(part, "rank", 0) for part in parts)

    profile = columns([getattr(model.mean, "implicit", None)])
    factors = [factor for layer in model.layers for factor in layer.constraint.factors]
    # Kernels with one key share their vectors; the descriptors are a copy.
    kernels = {k.key: k for k in (*factors, *model.descriptors) if isinstance(k, Kernel)}
    fixed = profile + columns(kernels.values()) + columns(model.descriptors)
    learned = profile + columns(layer.basis for layer in model.layers)
    by_item, by_user = FEATURE_COPIES * fixed + LATENT_COPIES * learned, PROFILE_COPIES * profile
    return (
        CHOICE_BYTES * bool(model.choice and size.items > 4096)
        + BYTES_PER_RATING * size.ratings
        + 4.0 * (size.items * by_item + size.users * by_user)
    )


def _ways_out(model: Model, evidence: Evidence, size: Size) -> Iterator[str]:
    """Only changes whose own estimate passes."""
    for advice, rule in model.rule.alternatives():
        if not excess_of(model.replace(rule=rule), size):
            yield advice
            break
    for advice, other in (
        ("use gp-nbm", presets.gp_nbm()),
        ("use gp-nbm with rank=8 and audience_rank=16", presets.gp_nbm(rank=8, audience_rank=16)),
    ):
        if not excess_of(other.adapted(evidence), size):
            yield advice
            break
    for fewest in (2, 5, 20, 100) if size.ratings else ():
        kept = evidence.counts[evidence.counts >= fewest]
        total = int(kept.sum())
        if total and not excess_of(model, Size(min(size.users, total), len(kept), total)):
            yield f"keep only the {len(kept):,} items that have {fewest} ratings or more"
            break


def _described(evidence: Evidence) -> bool:
    """Whether side data could tie the items together."""
    items = evidence.items
    return any(data is not None for data in (items.tags, items.text, items.years, items.embeddings))
