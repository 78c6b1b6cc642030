"""The paper's open question where it has an exact answer: is an exact posterior draw private?

The regression of choices on choices is conjugate, and reads the data only through G = Σ z zᵀ. Here
each user's z has length one, and G is either exact or noised by the curator.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import bayes_nbm as nbm
from bayes_nbm.data import Items, Ratings
from bayes_nbm.model.choice.choices import Choices
from bayes_nbm.model.choice.chooser import Chooser
from bayes_nbm.model.choice.mixing import UNLEARNED
from bayes_nbm.model.choice.weights import Neighbours
from bayes_nbm.privacy import Curator, audit, calibrate, on_catalogue
from bayes_nbm.privacy.cooccurrence import denoised_spectrum
from bayes_nbm.privacy.terms import Squares
from experiments.common import Study

ITEMS, DELTA = 400, 1e-5
PRECISION = 5.0  # α, about that of the default regression on rows of this length


def regression(model: Any, clicks: Ratings, items: Items, epsilon: float | None, draw: bool) -> Any:
    """A recommender whose only layer is the mode of γ, or one exact draw of it."""
    z = Choices.of(on_catalogue(clicks, items.ids, None)).matrix().toarray().astype(float)
    z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1)
    (n_users, size), gram, precision = z.shape, z.T @ z, PRECISION
    if epsilon is not None:
        spend = calibrate(epsilon, DELTA)
        gram = Curator(n_users, {"G": spend}).ask("G", Squares("G", z.__getitem__, size))["G"]
        values, vectors, edge = denoised_spectrum(gram, spend.noise_multiplier, size)
        gram, precision = (vectors * values) @ vectors.T, PRECISION + edge / 2
    inverse = np.linalg.inv(gram + precision * np.eye(size))
    gamma = np.eye(size) - inverse / inverse.diagonal()
    if draw:  # γ_·i ~ N(mode, σ² (P − P_·i P_i· / P_ii)), with σ² = 1 / items
        free = np.linalg.cholesky(inverse) @ np.random.default_rng().standard_normal((size, size))
        gamma += (free - inverse * free.diagonal() / inverse.diagonal()) / np.sqrt(size)
    layers: Any = {"regression": Neighbours(gamma.astype(np.float32))}
    chooser = Chooser(np.ones(size), 1.0, "clicks", layers, {"any time": UNLEARNED})
    # A release of no clicks is a model of this catalogue that knows nothing else.
    nobody = clicks.take(np.zeros(len(clicks), bool))
    blank = nbm.release(model, nobody, epsilon=1, delta=DELTA, catalog=items)
    return replace(blank, chooser=chooser, report={})


def draws(study: Study) -> None:
    """On ml-100k as clicks, among its most rated films."""
    train, test = (part.choices() for part in study.split("ml-100k"))
    train = train.most_rated(ITEMS)
    test = test.take(train.item_ids.codes(test.item_ids)[test.items] >= 0)
    items, rows = nbm.read_items([*train.item_ids.labels]), []
    for epsilon in None, 10, 3:
        for draw in False, True:
            method = partial(regression, epsilon=epsilon, draw=draw)
            scores = nbm.evaluate(method("gp-nbm", train, items), test, train, n=10)
            attacks = audit("gp-nbm", train, method=method).summary().set_index("attack")
            rows.append(
                {"epsilon": epsilon, "draw": draw}
                | {name: scores[name] for name in ("ndcg", "popularity_ndcg")}
                | dict(attacks.loc["co-occurrence", ["auc", "epsilon_lower"]])
            )
    study.save("privacy_draws", rows)


if __name__ == "__main__":
    Study.from_command_line("private_draws", __doc__).run(draws)
