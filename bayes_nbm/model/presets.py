"""The named models. Priors and weights are for ratings standardised to a deviation of 1.1."""

from collections.abc import Callable
from typing import Any

from bayes_nbm.errors import InputError
from bayes_nbm.model.bases import Full, LowRank, Radial
from bayes_nbm.model.constraints import (
    Audience,
    Constraint,
    Cosine,
    Jaccard,
    Ones,
    Popularity,
    Product,
    RatingTime,
    Tags,
    Text,
    Year,
)
from bayes_nbm.model.layer import Layer
from bayes_nbm.model.likelihoods import StudentT, Tanh
from bayes_nbm.model.means import LearnedMean
from bayes_nbm.model.model import Model
from bayes_nbm.model.noise import Noise
from bayes_nbm.model.rules import Interpolation, WeightedMean


def pnbm(**rule: Any) -> Model:
    """The paper's basic model: one free similarity. Keywords go to `WeightedMean`."""
    # With no constraint to start from, Γ has further to go: hence the wider prior, and φ = 2.
    layer = Layer(name="ones", basis=Full(start=0.1, precision=0.25), weight=2)
    return Model(name="pnbm", layers=[layer], rule=WeightedMean(**rule))


def mpnbm(**rule: Any) -> Model:
    """The paper's multi-layer model, with a layer for each kind of item data that is given."""

    def layer(name: str, constraint: Constraint, weight: float, optional: bool = False) -> Layer:
        return Layer(
            name=name, constraint=constraint, basis=Full(), weight=weight, optional=optional
        )

    layers = [
        layer("ones", Ones(), 0.15),
        layer("cosine", Cosine(), 4),
        layer("jaccard", Jaccard(), 6),
        layer("agreement", Product(of=[Cosine(), Jaccard()]), 200),
        layer("tags", Tags(), 0.3, optional=True),
        layer("text", Text(titles=False), 0.3, optional=True),
        layer("year", Year(), 0.1, optional=True),
    ]
    return Model(name="mpnbm", layers=layers, rule=WeightedMean(**rule))


def tanh_mpnbm(**rule: Any) -> Model:
    """`mpnbm` with its estimates squashed into the range of the centred ratings."""
    return mpnbm(**rule).replace(name="tanh-mpnbm", likelihood=Tanh())


def gp_nbm(*, rank: int = 32, audience_rank: int = 128, **rule: Any) -> Model:
    """The default: interpolation over layers from who rated what, learned tastes, and whatever
    times and item data are given. Other keywords go to `Interpolation`."""

    def observed(name: str, constraint: Constraint, weight: float) -> Layer:
        return Layer(
            name=name, constraint=constraint, weight=weight, learn_weight=True, optional=True
        )

    def audience(sharpness: float | None = None) -> Audience:
        return Audience(rank=audience_rank, sharpness=sharpness)

    text = Text(rank=32, titles=False)
    layers = [
        observed("user", Ones(), 0.1),
        observed("audience", audience(), 0.02),
        observed("audience-near", audience(6), 0.06),
        observed("popularity", Popularity(), 0.03),
        observed("niche", Product(of=[Popularity(), audience(2)]), 0.03),
        # A learned φ on a learned basis would let the mode escape the basis's prior.
        Layer(name="taste", basis=LowRank(rank=rank)),
        Layer(name="taste-near", basis=Radial(rank=max(rank // 2, 1)), weight=0.13),
        observed("tags", Tags(rank=32, sharpness=2), 0.02),
        observed("text", text, 0.02),
        observed("year", Year(), 0.01),
        observed("minute", RatingTime(seconds=60), 0.03),
        observed("session", RatingTime(seconds=1200), 0.03),
        observed("days", RatingTime(seconds=172_800), 0.03),
    ]
    return Model(
        name="gp-nbm",
        layers=layers,
        rule=Interpolation(**rule),
        likelihood=StudentT(),
        mean=LearnedMean(implicit=audience(), taste="taste"),
        noise=Noise(precision=2.2, precision_spread=1, popularity_spread=0.3, item_spread=0.15),
        descriptors=[audience(), Popularity(), Tags(rank=32), text, Year()],
    )


PRESETS: dict[str, Callable[..., Model]] = {
    "gp-nbm": gp_nbm,
    "pnbm": pnbm,
    "mpnbm": mpnbm,
    "tanh-mpnbm": tanh_mpnbm,
}


def hurried(model: Model) -> Model:
    """What `fast` fits: gp-nbm at half the ranks, and any interpolation rule on smaller blocks."""
    if model == gp_nbm():
        model = gp_nbm(rank=16, audience_rank=64)
    if isinstance(rule := model.rule, Interpolation) and not rule.whole_users:
        return model.replace(rule=rule.replace(block=min(rule.block, 32)))
    return model


def resolve(model: Model | str) -> Model:
    """A model as it is, or the preset of that name."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in PRESETS:
        raise InputError(f"the model must be a Model or one of {', '.join(PRESETS)}")
    return PRESETS[model]()
