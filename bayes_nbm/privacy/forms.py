"""The private form of a model: the same, without what would read the ratings unpaid."""

import logging

from bayes_nbm.errors import InputError
from bayes_nbm.model import (
    Constant,
    Full,
    Interpolation,
    Layer,
    LearnedMean,
    LowRank,
    Model,
    Noise,
    Offsets,
    StudentT,
    WeightedMean,
    presets,
)
from bayes_nbm.model.constraints import Constraint, Popularity, Tags, Text, Year
from bayes_nbm.privacy.statistics import UnpaidError, Withheld

SIDE_DATA = (Tags(rank=32), Text(rank=32, titles=False), Year())


def private_offsets() -> Model:
    """The baseline: private item offsets, and each user's own level from their history."""
    return Model(
        name="offsets",
        layers=[Layer(name="user", weight=0.15)],
        rule=Interpolation(),
        likelihood=StudentT(),
        noise=Noise(precision=1.5),
    )


def private_gp_nbm(rank: int, block: int = 128) -> Model:
    """Only `taste` is learned. The other layers cost nothing: they follow from public data and
    from the offsets and counts, which are already paid for."""
    offsets = private_offsets()
    layers = [
        *offsets.layers,
        Layer(name="agreement", basis=Offsets(), weight=0.1),
        Layer(name="popularity", constraint=Popularity(), weight=0.05),
        Layer(name="taste", basis=LowRank(rank=rank, own=0.14, shared=0)),
        *(Layer(name=k.kind, constraint=k, weight=0.04, optional=True) for k in SIDE_DATA),
    ]
    rule = Interpolation(block=block)
    return offsets.replace(name="gp-nbm", layers=layers, rule=rule, descriptors=SIDE_DATA)


def private_form(model: Model, evidence: Withheld, epsilon: float) -> Model:
    """A preset becomes its tuned private form. Any other model loses the unpaid parts that are
    optional or that came with its preset; `Problem.given` then refuses those that remain."""
    preset = presets.PRESETS[model.name]() if model.name in presets.PRESETS else None
    if model != preset:
        return _without_unpaid(model, preset, evidence)
    if not isinstance(model.rule, WeightedMean):
        # Each further column spreads the users' norm thinner, which only a large ε affords.
        return private_gp_nbm(rank=3 if epsilon < 6 else 4 if epsilon < 25 else 6)
    layers = [Layer(name="ones", basis=Full())]
    if len(model.layers) > 1:
        # Popularity stands in for cosine and Jaccard, and one noisy Γ for each layer is too many.
        layers.append(Layer(name="popularity", constraint=Popularity(), basis=Full()))
        layers += [
            Layer(name=k.kind, constraint=k, basis=Constant(), optional=True) for k in SIDE_DATA
        ]
    # The twenty largest of noisy similarities are twenty arbitrary ones.
    return model.replace(layers=layers, rule=model.rule.replace(neighbours="all"))


def _without_unpaid(model: Model, preset: Model | None, evidence: Withheld) -> Model:
    def unpaid(constraint: Constraint) -> bool:
        try:
            if constraint.available(evidence):
                constraint.rows(evidence)
        except InputError as error:
            return isinstance(error, UnpaidError)
        return False

    inherited = [] if preset is None else [layer.constraint for layer in preset.layers]
    dropped = [
        layer.name
        for layer in model.layers
        if (layer.optional or layer.constraint in inherited) and unpaid(layer.constraint)
    ]
    layers = [layer for layer in model.layers if layer.name not in dropped]
    descriptors = [kernel for kernel in model.descriptors if not unpaid(kernel)]
    if len(descriptors) < len(model.descriptors):
        dropped.append("descriptors of who rated what")
    mean = model.mean
    if preset is not None and isinstance(mean, LearnedMean) and mean.implicit is not None:
        mean = mean.replace(implicit=None)
        dropped.append("the implicit mean")
    if not layers:
        raise UnpaidError("every layer reads the ratings, which the budget does not pay for")
    if dropped:
        logging.getLogger("bayes_nbm").warning(
            f"left out, as they would read the ratings unpaid: {', '.join(dropped)}"
        )
    return model.replace(layers=layers, descriptors=descriptors, mean=mean)
