"""The private form of a model: what its parts declare, without what would read the ratings."""

import logging

from bayes_nbm.model import Model, presets
from bayes_nbm.model.config import changed
from bayes_nbm.model.constraints import Audience
from bayes_nbm.model.evidence import Evidence, UnpaidError


def declared_form(model: Model, epsilon: float) -> Model:
    """`model` with the `private` settings of each of its parts."""
    return Model(**model.mapped(lambda part: part.in_release(epsilon)))


def private_gp_nbm(rank: int, block: int = 128) -> Model:
    """Only `taste` is learned. The other layers cost nothing: they follow from public data and
    from the offsets, counts and co-occurrences, which are already paid for."""
    model = declared_form(presets.gp_nbm(block=block), epsilon=1)
    return changed(model, {"layers": {"taste": {"basis": {"rank": rank}}}})


def private_offsets() -> Model:
    """The baseline: private item offsets, and each user's own level from their history."""
    model = private_gp_nbm(rank=1)
    return model.replace(name="offsets", layers=model.layers[:1], descriptors=(), choice=None)


def paid_parts(model: Model, evidence: Evidence) -> Model:
    """Optional parts that would read the ratings are left out; `Problem.given` refuses others."""
    unpaid = [t for t in model.layers if t.optional and t.constraint.unpaid(evidence)]
    if unpaid and len(unpaid) == len(model.layers):
        raise UnpaidError("every layer reads the ratings, which the budget does not pay for")
    # Without co-occurrences, the layers that are made from them go as a matter of course.
    if names := ", ".join(t.name for t in unpaid if not isinstance(t.constraint, Audience)):
        logging.getLogger("bayes_nbm").warning(
            f"left out, as they read the ratings unpaid: {names}"
        )
    return model.replace(
        layers=[layer for layer in model.layers if layer not in unpaid],
        descriptors=[kernel for kernel in model.descriptors if not kernel.unpaid(evidence)],
    )
