"""Rules turn the similarity and a user's other ratings into a prediction."""

from bayes_nbm.model.rules.base import Conditional, Query, Rule
from bayes_nbm.model.rules.interpolation import Interpolation
from bayes_nbm.model.rules.weighted_mean import WeightedMean

__all__ = ["Conditional", "Interpolation", "Query", "Rule", "WeightedMean"]
