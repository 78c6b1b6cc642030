"""Ω, the observed side of a layer."""

from bayes_nbm.model.constraints.audience import Audience
from bayes_nbm.model.constraints.base import Constraint, Kernel, Ones, Product
from bayes_nbm.model.constraints.closeness import Popularity, RatingTime, Year
from bayes_nbm.model.constraints.content import Tags, Text
from bayes_nbm.model.constraints.corating import Cosine, Jaccard, Pearson
from bayes_nbm.model.constraints.matrix import Matrix

__all__ = [
    "Audience",
    "Constraint",
    "Cosine",
    "Jaccard",
    "Kernel",
    "Matrix",
    "Ones",
    "Pearson",
    "Popularity",
    "Product",
    "RatingTime",
    "Tags",
    "Text",
    "Year",
]
