"""Ways to learn the latents privately. A subclass with a `kind` of its own is a new one."""

from bayes_nbm.privacy.mechanisms.base import Mechanism
from bayes_nbm.privacy.mechanisms.langevin import OneSample, PrivateSgld
from bayes_nbm.privacy.mechanisms.private_map import PrivateMap

__all__ = ["Mechanism", "OneSample", "PrivateMap", "PrivateSgld"]
