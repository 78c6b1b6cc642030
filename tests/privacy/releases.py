"""Releases of the shared example data."""

from functools import cache

import bayes_nbm as nbm
from tests import examples

# At this ε even 150 users have enough to say for private MAP to learn the latents.
GENEROUS = 300


def released(model="gp-nbm", ratings=None, **options):
    public = {"epsilon": GENEROUS, "delta": 1e-5, "scale": (1, 5), "catalog": catalogue()}
    ratings = examples.ratings() if ratings is None else ratings
    return nbm.release(model, ratings, **public | options)


@cache
def catalogue():
    return nbm.read_items(examples.items()[["item", "title"]])
