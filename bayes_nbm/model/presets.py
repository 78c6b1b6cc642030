"""The named models. Priors and weights are for ratings standardised to a deviation of 1.1.

Each part's `private` settings are those that suit a release, where noise drowns most latents.
"""

from collections.abc import Callable
from typing import Any

from bayes_nbm.errors import InputError
from bayes_nbm.model import constraints as c
from bayes_nbm.model.choice.output import Choice
from bayes_nbm.model.layers import Full, Layer, LowRank, Radial
from bayes_nbm.model.likelihoods import Noise, StudentT, Tanh
from bayes_nbm.model.means import ItemMean, LearnedMean
from bayes_nbm.model.model import Model
from bayes_nbm.model.rules.interpolation import Interpolation
from bayes_nbm.model.rules.weighted_mean import WeightedMean


def pnbm(**rule: Any) -> Model:
    """The paper's basic model: one free similarity. Keywords go to `WeightedMean`."""
    # With no constraint to start from, Γ has further to go: hence the wider prior, and φ = 2.
    basis = Full(start=0.1, precision=0.25, private={"start": 0.5, "precision": 2.5})
    layer = Layer(name="ones", basis=basis, weight=2, private={"weight": 1})
    # The thirty largest of noisy similarities are thirty arbitrary ones.
    weighted = WeightedMean(private={"neighbours": "all"}).replace(**rule)
    mean = ItemMean(shrinkage=5, adaptive=True, private={"shrinkage": 0})
    return Model(name="pnbm", layers=[layer], rule=weighted, mean=mean, **_in_every_preset())


def mpnbm(**rule: Any) -> Model:
    """The paper's multi-layer model, with a layer for each kind of item data that is given.
    Keywords go to `WeightedMean`."""

    def layer(name: str, constraint: c.Constraint, weight: float, **options: Any) -> Layer:
        return Layer(name=name, constraint=constraint, basis=Full(), weight=weight, **options)

    # In a release popularity stands in for the ratings, and a noisy Γ for each layer is too many.
    popularity = {"name": "popularity", "constraint": "popularity", "weight": 1}
    side: dict[str, Any] = {"optional": True, "private": {"basis": "constant", "weight": 1}}
    layers = [
        layer("ones", c.Ones(), 0.15, private={"weight": 1}),
        layer("cosine", c.Cosine(), 4, private=popularity),
        layer("jaccard", c.Jaccard(), 6, private=False),
        layer("agreement", c.Product(of=[c.Cosine(), c.Jaccard()]), 200, private=False),
        layer("tags", c.Tags(), 0.3, **side),
        layer("text", c.Text(titles=False), 0.3, **side),
        layer("year", c.Year(), 0.1, **side),
    ]
    return pnbm(**rule).replace(name="mpnbm", layers=layers)


def tanh_mpnbm(**rule: Any) -> Model:
    """`mpnbm` with its estimates squashed into the range of the centred ratings."""
    return mpnbm(**rule).replace(name="tanh-mpnbm", likelihood=Tanh())


def gp_nbm(*, rank: int = 32, audience_rank: int = 128, **rule: Any) -> Model:
    """The default: interpolation over layers from who rated what, learned tastes, and whatever
    times and item data are given.

    rank: of the learned tastes; their radial layer has half of it.
    audience_rank: how many components describe who rated what.
    Other keywords go to `Interpolation`.
    """

    def observed(name: str, constraint: c.Constraint, weight: float, /, **private: Any) -> Layer:
        form = private | {"learn_weight": False} if private else False
        options: dict[str, Any] = {"learn_weight": True, "optional": True, "private": form}
        return Layer(name=name, constraint=constraint, weight=weight, **options)

    def audience(sharpness: float | None = None) -> c.Audience:
        return c.Audience(rank=audience_rank, sharpness=sharpness)

    text, tags = c.Text(rank=32, titles=False), c.Tags(rank=32)
    few = {"rank": "affordable", "own": 0.14, "shared": 0.08, "own_slope": 0}
    taste = LowRank(rank=rank, own_slope=0.2, private=few)
    near = Radial(rank=max(rank // 2, 1), own_slope=0.2, decay="slow")
    agreement = {"name": "agreement", "constraint": "ones", "basis": "offsets", "weight": 0.1}
    layers = [
        observed("user", c.Ones(), 0.1, weight=0.15),
        observed("audience", audience(), 0.02, **agreement),
        observed("audience-near", audience(6), 0.06, weight=0.1, constraint={"sharpness": None}),
        observed("popularity", c.Popularity(), 0.03, weight=0.05),
        observed("niche", c.Product(of=[c.Popularity(), audience(2)]), 0.03),
        # A learned φ on a learned basis would let the mode escape the basis's prior.
        Layer(name="taste", basis=taste),
        Layer(name="taste-near", basis=near, weight=0.13, private=False),
        observed(
            "tags", tags.replace(sharpness=2), 0.02, weight=0.04, constraint={"sharpness": None}
        ),
        observed("text", text, 0.02, weight=0.04),
        observed("year", c.Year(), 0.01, weight=0.04),
        observed("minute", c.RatingTime(seconds=60), 0.03),
        observed("session", c.RatingTime(seconds=1200), 0.03),
        observed("days", c.RatingTime(seconds=172_800), 0.03),
        observed("drift", c.RatingTime(seconds="span", smooth=True), 0.2),
    ]
    spreads: dict[str, Any] = {"precision_spread": 1, "popularity_spread": 0.3, "item_spread": 0.17}
    spreads |= {"amplitude_spread": 0.1}
    return Model(
        name="gp-nbm",
        layers=layers,
        rule=Interpolation(block=64, private={"block": 128}).replace(**rule),
        likelihood=StudentT(),
        mean=LearnedMean(
            implicit=audience(),
            implicit_own=0,
            implicit_shared=0.05,
            taste="taste",
            implicit_taste=0.45,
            near="taste-near",
            implicit_near=0.09,
            adaptive=True,
            private={"kind": "item-mean"},
        ),
        noise=Noise(
            precision=2.2, **spreads, private={"precision": 1.5} | dict.fromkeys(spreads, 0)
        ),
        descriptors=[audience(), c.Popularity(), tags, text, c.Year()],
        **_in_every_preset(),
    )


def _in_every_preset() -> dict[str, Any]:
    return {"cap_outliers": True, "habits": True, "choice": Choice()}


PRESETS: dict[str, Callable[..., Model]] = {
    "gp-nbm": gp_nbm,
    "pnbm": pnbm,
    "mpnbm": mpnbm,
    "tanh-mpnbm": tanh_mpnbm,
}


def resolve(model: Model | str) -> Model:
    """A model as it is, or the preset of that name."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in PRESETS:
        raise InputError(f"the model must be a Model or one of {', '.join(PRESETS)}")
    return PRESETS[model]()
