"""Neighbouring data sets through the whole pipeline.

The second run is handed the first one's noised answers. Its true sums must then be within one of
the first's, and its file the same to the byte: nothing else can have reached the file.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_nbm.model import presets
from bayes_nbm.privacy import Curator, PrivateMap, PrivateSgld
from bayes_nbm.privacy.release import planned, train
from bayes_nbm.recommender import storage
from tests import examples
from tests.privacy.releases import GENEROUS, catalogue, released

ALL_ITEMS = list(examples.items()["item"])
SMALL = examples.model("gp-nbm")
EVERY_KIND_OF_LATENT = SMALL.replace(
    layers=[
        layer.replace(private=None, basis=layer.basis.replace(private=None))
        for layer in SMALL.layers
    ],
    mean=SMALL.mean.replace(implicit=None, private=None),
    noise=SMALL.noise.replace(private=None),
)
SET_UPS = {
    "default": (presets.gp_nbm(), PrivateMap(steps=3), None),
    "all latents": (EVERY_KIND_OF_LATENT, PrivateMap(steps=2), examples.items()),
    "paper": (presets.tanh_mpnbm(), PrivateMap(steps=2), None),
    "candidates": (examples.model("pnbm", candidates=6), PrivateMap(steps=2), None),
    "sgld": (presets.gp_nbm(), PrivateSgld(steps=2, sampling_rate=1), None),
    "clicks": (presets.gp_nbm(), PrivateMap(), examples.items()),
}
NEWCOMERS = {
    "extreme": {1: 1e30, 2: -1e30, 3: 5, 4: np.inf, 5: np.nan},
    "rated everything": {item: 1 + 4 * (k % 2) for k, item in enumerate(ALL_ITEMS)},
    "alone rates an item": {999: 5, 1: 1},
    "rates unlisted items": {"secret": 5, 123456: 1},
}


class Witness(Curator):
    """Keeps the true sums and the noised ones, and gives the answers to `replay`, if any."""

    def __init__(self, n_users, budget, replay):
        super().__init__(n_users, budget, seed=0)
        self.sums, self.noised, self.replay = [], [], replay

    def _noised(self, purpose, sums):
        self.sums.append(sums)
        self.noised.append(super()._noised(purpose, sums))
        return (self.replay or self.noised)[len(self.noised) - 1]


def run(name, ratings, replay=None):
    """The true sums, the answers given and the release."""
    model, mechanism, items = SET_UPS[name]
    ratings, scale = (ratings, (1, 5)) if name != "clicks" else (ratings[["user", "item"]], None)
    public = {"epsilon": GENEROUS, "delta": 1e-5, "scale": scale, "catalog": catalogue()}
    plan = planned(model, ratings, items, mechanism, {}, **public)
    witness = Witness(plan.ratings.n_users, plan.budget, replay)
    return witness.sums, witness.noised, train(plan, witness)


@cache
def original(name):
    return run(name, examples.ratings().to_frame())


def joined(rated, user="a stranger"):
    newcomer = pd.DataFrame({"user": user, "item": list(rated), "rating": list(rated.values())})
    return pd.concat([newcomer, examples.ratings().to_frame()], ignore_index=True)


def saved(release, folder):
    release.save(folder / "release.nbm")
    return (folder / "release.nbm").read_bytes()


def check_neighbour(name, ratings, folder):
    sums, answers, release = original(name)
    moved, _, other = run(name, ratings, answers)
    distances = [
        np.sqrt(sum(((a[key] - b[key]) ** 2).sum() for key in a))
        for a, b in zip(sums, moved, strict=True)
    ]
    assert max(distances) <= 1 + 1e-6
    assert saved(other, folder) == saved(release, folder)
    return distances


@pytest.mark.parametrize("newcomer", NEWCOMERS)
@pytest.mark.parametrize("name", SET_UPS)
def test_one_user_moves_no_sum_past_its_bound_and_nothing_else(name, newcomer, tmp_path):
    distances = check_neighbour(name, joined(NEWCOMERS[newcomer]), tmp_path)
    sums, _, release = original(name)
    assert ["gram"] in map(list, sums)
    assert set(sums[-1]) == (set(release.draws) or {"gram"})  # the latents were trained
    if newcomer == "rated everything":
        assert min(distances) > 0.8  # so the bound is not met by being slack
    if newcomer == "rates unlisted items":
        assert max(distances) < 1e-6


@settings(max_examples=12)
@given(
    rated=st.dictionaries(st.sampled_from(ALL_ITEMS), st.floats(-10, 10), min_size=1),
    user=st.sampled_from([-1, "007", 10**6]),
    name=st.sampled_from(list(SET_UPS)),
)
def test_any_user_added(rated, user, name, tmp_path_factory):
    check_neighbour(name, joined(rated, user), tmp_path_factory.mktemp("release"))


def test_the_busiest_user_removed(tmp_path):
    ratings = examples.ratings()
    rest = ratings.take(ratings.users != ratings.user_counts.argmax())
    assert max(check_neighbour("all latents", rest, tmp_path)) > 0.99


@pytest.mark.parametrize("mechanism", ["private-map", "private-sgld", "one-sample"])
def test_with_fresh_noise_keys_shapes_and_metadata_are_the_same(mechanism, tmp_path):
    def outline(ratings):
        options = {"mechanism": mechanism, "steps": 2, "sampling_rate": 1}
        released("gp-nbm", ratings, **options).save(tmp_path / "release.nbm")
        header, groups = storage.read(tmp_path / "release.nbm")
        # Which steps trained the latents follows from the noised counts.
        header["report"]["privacy"] |= {"ran": "noised", "settings": "noised"}
        shapes = {(g, k): (a.shape, a.dtype) for g in groups for k, a in groups[g].items()}
        return header | {"centre": "noised", "unit": "noised", "choice": "noised"}, shapes

    nobody = pd.DataFrame({"user": [], "item": [], "rating": []})
    expected = outline(examples.ratings())
    assert outline(joined(NEWCOMERS["alone rates an item"])) == expected
    assert outline(nobody) == expected


def test_a_release_of_no_clicks_does_not_say_so(tmp_path):
    nobody = pd.DataFrame({"user": [1], "item": ["unlisted"], "rating": 1})
    _, answers, release = run("clicks", nobody)
    other = run("clicks", nobody.assign(item=1), answers)[2]
    assert saved(other, tmp_path) == saved(release, tmp_path)


def test_the_noise_in_a_release_is_what_its_statement_says():
    sums, answers, release = original("paper")
    budget = release.report["privacy"]["budget"]
    budget = [
        budget[name] for name in ("counts", "moments", "co-occurrence", "offsets", "training")
    ]
    deviations = [spend["noise_multiplier"] for spend in budget for _ in range(spend["steps"])]
    noise = [
        np.concatenate([np.ravel(answer[key] - true[key]) for key in true]) / deviation
        for true, answer, deviation in zip(sums, answers, deviations, strict=True)
    ]
    assert np.concatenate(noise[:-2]).std() == pytest.approx(1, abs=0.15)
    assert np.concatenate(noise[-2:]).std() == pytest.approx(1, abs=0.04)
    assert all(draws.all() for draws in noise)


def test_the_privacy_noise_of_sgld_is_its_langevin_noise():
    # Without users, z ← (1 − hG) z + √(2hTG) ξ. At G near one its variance is T / (1 − h/2).
    nobody = pd.DataFrame({"user": [], "item": [], "rating": []})
    mechanism = PrivateSgld(steps=30, step_size=0.4, temperature=2, draws=1, sampling_rate=0.5)
    catalog = list(range(100))
    release = released("pnbm", nobody, epsilon=1, catalog=catalog, mechanism=mechanism, seed=0)
    z = (release.draws["pair/ones.gamma"] - 0.5) * 2.5**0.5
    assert z.var() == pytest.approx(2 / (1 - 0.2), rel=0.1)
