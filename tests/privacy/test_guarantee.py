"""What is called certified, and what the statement says of the run."""

from functools import cache
from types import SimpleNamespace
from typing import ClassVar

import jax
import numpy as np
import optax
import pandas as pd
import pytest

from bayes_nbm.errors import InputError
from bayes_nbm.model import Layer, Model, StudentT, constraints
from bayes_nbm.privacy import Mechanism, PrivateMap, compose, new_statement, statistics_budget
from bayes_nbm.privacy.forms import private_offsets
from bayes_nbm.privacy.guarantee import CERTIFIED, CLAIMED, LOOSE
from tests.privacy.releases import released


class Noiseless(Mechanism):
    kind = "noiseless"

    def run(self, task):
        start = {name: geometry.anchor for name, geometry in task.geometries.items()}
        return [task.losses.clipped_sum(start, np.ones(task.losses.n_users, bool), clip=1)]


class Vouching(PrivateMap):
    """It inherits the `kind` of a certified mechanism, and bounds a query of its own."""

    def prepare(self, preparation, curator):
        curator.ask("training", lambda chosen: {"users": 1e6 * chosen.sum()})


class Counting(PrivateMap):
    def prepare(self, preparation, curator):
        curator.sample(1)
        super().prepare(preparation, curator)


class Greedy(Mechanism):
    """Each user's vector is a million times too long, and one is not even finite."""

    kind = "greedy"
    answers: ClassVar = []

    def run(self, task):
        def vector(rated, values):
            return {"top": 1e6 * rated / (rated.sum() != 2), "all": 1e6 * values.sum()}

        self.answers.append(task.noisy_sum(vector))
        start = {name: geometry.anchor for name, geometry in task.geometries.items()}
        self.answers.append(task.noisy_gradient(start, dict.fromkeys(start, 1e6), clip=1e-9))
        return [start]


class OwnLikelihood(StudentT):
    pass


class OwnConstraint(constraints.Ones):
    pass


@cache
def certified():
    return released(epsilon=1)


def verdict(release):
    statement = release.report["privacy"]
    assert statement["certified"] == (statement["guarantee"] == CERTIFIED)
    return statement["guarantee"]


def nested(constraint):
    return Model(layers=[Layer(name="a", constraint=constraints.Product(of=[constraint]))])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Noiseless", {"mechanism": Noiseless()}),
        ("Vouching", {"mechanism": Vouching()}),
        ("Counting", {"mechanism": Counting()}),
        ("OwnLikelihood", {"model": private_offsets().replace(likelihood=OwnLikelihood())}),
        ("OwnConstraint", {"model": nested(OwnConstraint())}),
    ],
)
def test_foreign_code_that_sees_the_ratings_is_not_certified(name, options, caplog):
    release = released(epsilon=1, **options)
    assert verdict(release) == CLAIMED and CLAIMED in caplog.text
    assert release.report["privacy"]["foreign_code"] == [name]
    assert compose([certified(), release])["guarantee"] == CLAIMED


def test_a_mechanism_that_only_asks_the_curator_is_bounded_and_certified():
    rows = [(0, 1, 5), (0, 2, 5), (0, 3, 1), (1, 1, 5), (1, 2, 1)]
    release = released(ratings=rows, epsilon=1e4, mechanism=Greedy(steps=2))
    assert verdict(release) == CERTIFIED and "foreign_code" not in release.report["privacy"]
    noise = release.report["privacy"]["budget"]["training"]["noise_multiplier"]
    for answer, users in zip(Greedy.answers, (1, 2), strict=True):
        flat = np.concatenate([np.ravel(array) for array in answer.values()])
        assert np.linalg.norm(flat) < users + 2 * noise * len(flat) ** 0.5
    assert np.linalg.norm(Greedy.answers[0]["top"]) > 0.3


def test_a_function_of_one_user_sees_no_number_and_cannot_call_back():
    seen = []

    class Nosy(Mechanism):
        kind = "nosy"

        def run(self, task):
            task.noisy_sum(lambda rated, values: seen.append(values) or {"x": values})
            task.noisy_sum(lambda rated, values: jax.debug.callback(seen.append, values) or {})

    with pytest.raises(InputError, match="call back"):
        released(mechanism=Nosy(steps=2))
    (traced,) = seen
    assert (
        traced.shape == (42,)
        and isinstance(traced, jax.core.Tracer)
        and traced.to_concrete_value() is None
    )


def test_a_statement_made_by_hand_is_a_claim():
    claim = (1, 1e-5, {"kind": "private-map"}, statistics_budget(1, 1e-5))
    release = SimpleNamespace(report={"privacy": new_statement(*claim)})
    assert verdict(release) == compose([release])["guarantee"] == CLAIMED
    with pytest.raises(InputError, match="nominal"):
        new_statement(*claim, nominal=-5)


@pytest.mark.parametrize(
    ("delta", "expected"), [(0.1, LOOSE), (1e-4, LOOSE), (1e-5, CERTIFIED), (1e-9, CERTIFIED)]
)
def test_delta_must_be_small_alone_and_in_composition(delta, expected):
    assert verdict(released(epsilon=1, delta=delta)) == expected
    assert compose([certified(), certified()], delta)["guarantee"] == expected


def test_delta_is_held_against_a_noised_count_of_the_users():
    crowd = pd.DataFrame({"user": np.arange(120_000), "item": 1, "rating": 3})
    loose, tight = (released(private_offsets(), crowd, epsilon=1, delta=d) for d in (1e-5, 1e-6))
    assert (verdict(loose), verdict(tight)) == (LOOSE, CERTIFIED)
    assert compose([tight], 1e-5)["guarantee"] == LOOSE
    counted = 1 / tight.report["privacy"]["largest_delta"]
    assert 1e-6 < abs(counted - 120_000) < 1000


def test_an_optimiser_sees_only_noised_values_and_is_named():
    release = released(steps=2, optimiser=optax.adam(0.1))
    statement = release.report["privacy"]
    assert verdict(release) == CERTIFIED
    assert statement["ran"] == {"offset_steps": 3, "latent_steps": 2}
    assert {"optimiser", "clip"} <= set(statement["settings"])
    assert "learning_rate" not in statement["settings"]


def test_a_model_without_latents_takes_no_langevin_steps():
    release = released(private_offsets(), epsilon=1, mechanism="private-sgld", sampling_rate=1)
    assert release.report["privacy"]["ran"] == {"offset_steps": 3, "latent_steps": 0}
    assert "temperature" not in release.report["privacy"]["settings"]
