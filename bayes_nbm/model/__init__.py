"""The probabilistic model: constraints, bases, layers, rules, likelihoods and the density.

`density` is not imported here: predicting does not need NumPyro, which is slow to load.
"""

from bayes_nbm.model import constraints, presets
from bayes_nbm.model.bases import Basis, Constant, Full, LowRank, Offsets, Radial
from bayes_nbm.model.layer import Layer
from bayes_nbm.model.likelihoods import Gaussian, Likelihood, StudentT, Tanh
from bayes_nbm.model.means import ItemMean, LearnedMean, Mean
from bayes_nbm.model.model import Model
from bayes_nbm.model.noise import Noise
from bayes_nbm.model.problem import Problem
from bayes_nbm.model.rules import Interpolation, Rule, WeightedMean

__all__ = [
    "Basis",
    "Constant",
    "Full",
    "Gaussian",
    "Interpolation",
    "ItemMean",
    "Layer",
    "LearnedMean",
    "Likelihood",
    "LowRank",
    "Mean",
    "Model",
    "Noise",
    "Offsets",
    "Problem",
    "Radial",
    "Rule",
    "StudentT",
    "Tanh",
    "WeightedMean",
    "constraints",
    "presets",
]
