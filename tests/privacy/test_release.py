from dataclasses import replace
from functools import cache

import numpy as np
import optax
import pandas as pd
import pytest

import bayes_nbm as nbm
from bayes_nbm.data import Ids
from bayes_nbm.errors import InputError
from bayes_nbm.metrics import rating_scores
from bayes_nbm.model import Full, Interpolation, Layer, LearnedMean, Model, constraints, presets
from bayes_nbm.model.config import changed
from bayes_nbm.privacy import (
    Curator,
    OneSample,
    PrivateMap,
    Spend,
    calibrate,
    compose,
    curator,
    epsilon_of,
)
from bayes_nbm.privacy.forms import declared_form, private_gp_nbm, private_offsets
from bayes_nbm.privacy.mechanisms.base import Task
from bayes_nbm.privacy.preparation import Preparation, statistics_budget
from bayes_nbm.privacy.statistics import Census, denoised
from tests import examples
from tests.privacy.releases import catalogue, released


@cache
def crowd():
    ratings = nbm.synthetic_ratings(1500, examples.N_ITEMS, 30_000, seed=2)
    train, test = nbm.split(ratings, test_size=0.1)
    return train, test.take(test.users < 500)


def scores(release):
    train, test = crowd()
    return rating_scores(test.values, release.predict(test, train))


def test_a_release_learns_tastes_and_its_intervals_cover():
    train, _ = crowd()
    offsets = scores(released(private_offsets(), train, epsilon=5, seed=0))
    learned = scores(released("gp-nbm", train, epsilon=5, seed=0))
    assert learned["rmse"] < offsets["rmse"] - 0.01
    assert 0.86 < learned["coverage"] < 0.96


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["private-map", "private-sgld", "one-sample"])
@pytest.mark.parametrize("preset", presets.PRESETS)
def test_every_preset_under_every_mechanism_beats_the_global_mean(preset, mechanism, tmp_path):
    train, test = crowd()
    options = {"mechanism": mechanism, "items": examples.items(), "seed": 0}
    released(preset, train, epsilon=8, **options).save(tmp_path / "release.nbm")
    loaded = nbm.load(tmp_path / "release.nbm")
    assert scores(loaded)["rmse"] < 0.9 * test.values.std()
    assert len(loaded.recommend({1: 5, 2: 1}, n=3)) == 3


@pytest.mark.parametrize("kind", ["ratings", "clicks"])
def test_private_lists_beat_private_popularity_and_survive_a_file(kind, tmp_path):
    # Each user keeps mostly to one of two halves of the catalogue.
    user, item = np.divmod(np.arange(1000 * 40), 40)
    chosen = np.random.default_rng(0).random(len(user)) < np.where(user % 2 == item % 2, 0.4, 0.05)
    table = pd.DataFrame({"user": user, "item": item, "rating": 5})[chosen]
    scale = (1, 5) if kind == "ratings" else None
    train, test = nbm.split(
        nbm.read_ratings(table if scale else table[["user", "item"]], scale=scale)
    )
    released("gp-nbm", train, epsilon=3, scale=scale, seed=0).save(tmp_path / "release.nbm")
    release = nbm.load(tmp_path / "release.nbm")
    ours, popularity = (
        nbm.evaluate(fitted, test, train, n=5, by="chosen", baselines=False)["ndcg"]
        for fitted in (release, replace(release, chooser=None))
    )
    assert ours > 1.3 * popularity


def test_a_setting_moves_the_budget_between_lists_and_ratings():
    few, many = (released(epsilon=1, lists=x).report["privacy"]["budget"] for x in (0.5, 1))
    noise = {k: many[k]["noise_multiplier"] / few[k]["noise_multiplier"] for k in few}
    assert noise["co-occurrence"] == pytest.approx((0.08 / 0.85) ** 0.5) and noise["training"] > 2
    none = released(epsilon=1, lists=0)
    assert none.chooser is None and "co-occurrence" not in none.report["privacy"]["budget"]


def test_training_keeps_a_part_of_the_budget_whatever_the_shares():
    mechanism = PrivateMap(statistics_share=0.8, lists=1).completed(presets.gp_nbm(), 10, 1000)
    training, whole = mechanism.budget(10, 1e-5)["training"], calibrate(10, 1e-5)
    share = training.steps * (whole.noise_multiplier / training.noise_multiplier) ** 2
    assert share == pytest.approx(0.15 * 0.2 / 2, rel=1e-3)


def test_a_large_catalogue_gets_no_square_array(monkeypatch):
    sizes, noised = [], curator.noised
    monkeypatch.setattr(
        curator, "noised", lambda x, *more: sizes.append(x.size) or noised(x, *more)
    )
    clicks = examples.ratings().choices()
    release = released(ratings=clicks, scale=None, catalog=list(range(40_000)), epsilon=3)
    assert max(sizes) == 40_000 and release.report["privacy"]["certified"]


@pytest.mark.parametrize(("step", "count"), [(1, 5), (0.5, 9), (0.01, 0)])
def test_a_release_finds_the_values_of_its_scale(step, count):
    train, _ = crowd()
    shifts = np.random.default_rng(0).integers(round(1 / step), size=len(train)) * step
    train = replace(train, values=np.minimum(train.values + shifts, 5))
    habits = released(private_offsets(), train, epsilon=3, seed=0).habits
    assert habits.discrete * len(habits.values) == count


def test_the_statistics_are_near_the_truth_when_noise_is_small():
    train, _ = crowd()
    census = Census.take(train, Curator(train.n_users, statistics_budget(100, 1e-5), seed=0))
    assert census.users == pytest.approx(train.n_users, rel=0.01)
    assert census.centre == pytest.approx(train.values.mean(), abs=0.1)
    assert census.unit == pytest.approx(train.values.std() / 1.1, rel=0.05)
    mass = np.bincount(train.items, train.user_counts[train.users] ** -0.5)
    np.testing.assert_allclose(census.mass[:-1], mass, atol=2)
    assert 0.7 < census.counts.sum() / len(train) < 1.4


def test_a_script_cannot_prepare_ratings_whose_items_are_not_the_catalogues():
    ratings = examples.ratings()
    keeper = Curator(ratings.n_users, statistics_budget(1, 1e-5))
    with pytest.raises(InputError, match="on_catalogue"):
        Preparation(presets.pnbm(), ratings, catalogue(), keeper, epsilon=1)


def test_denoising_sees_through_a_catalogue_of_unrated_items():
    truth = np.r_[np.zeros(5000), np.full(50, 100.0)]
    found = denoised(truth + np.random.default_rng(0).normal(0, 10, len(truth)), 10)
    assert 0 < found[:5000].mean() < 2
    assert found[5000:].mean() == pytest.approx(100, rel=0.05)


def test_stretching_the_scale_stretches_the_release():
    frame = examples.ratings().to_frame()
    plain = released(ratings=frame, steps=3, seed=0)
    frame["rating"] = 25 * frame["rating"] - 100
    stretched = released(ratings=frame, steps=3, seed=0, scale=(-75, 25))
    assert stretched.centre == pytest.approx(25 * plain.centre - 100)
    assert stretched.unit == pytest.approx(25 * plain.unit)
    for name, draws in plain.draws.items():
        np.testing.assert_allclose(stretched.draws[name], draws, atol=1e-3)


def test_the_statement_accounts_for_the_whole_epsilon():
    report = released(epsilon=2).report
    statement = report["privacy"]
    spends = [Spend(**spend) for spend in statement["budget"].values()]
    assert 1.9999 < epsilon_of(spends, 1e-5) <= 2
    assert (statement["epsilon"], statement["delta"], statement["certified"]) == (2, 1e-5, True)
    assert set(report) == {"method", "privacy"}


def test_only_a_seed_repeats_the_noise_and_it_voids_the_guarantee(caplog):
    assert released(epsilon=1).centre != released(epsilon=1).centre
    first, second = (released(epsilon=1, seed=98765) for _ in "ab")
    assert first.centre == second.centre
    assert not first.report["privacy"]["certified"]
    assert "not private" in first.report["privacy"]["guarantee"]
    assert "not private" in caplog.text
    assert "98765" not in str(first.report)
    with pytest.raises(InputError, match="seeded"):
        compose([first])


def test_one_sample_is_nominal_and_weighs_the_bounded_loss_by_epsilon():
    class ThreeUsers:
        def weighted_sum(self, values, chosen, weigh, scales):
            self.weights = weigh(np.array([-0.1, 0.5, 2.1]), np.ones(3))
            return {}

    mechanism = OneSample(steps=1, bound=2, temperature=0.5, sampling_rate=0.2)
    mechanism.run(Task({}, losses := ThreeUsers(), Curator(3, {}), epsilon=8, progress=False))
    beta = 4 * 0.5 / 2  # ε = βB/T, with half of ε left for the draw
    np.testing.assert_allclose(losses.weights, [0, beta / 0.2, 0])
    release = released(epsilon=8, mechanism=mechanism)
    statement = release.report["privacy"]
    assert (release.n_draws, statement["certified"], statement["nominal_epsilon"]) == (1, False, 4)
    assert compose([release])["epsilon"] == pytest.approx(8)
    assert compose([release])["guarantee"].startswith("nominal")


def test_releases_compose_as_gaussian_mechanisms(tmp_path):
    released(epsilon=1).save(tmp_path / "first.nbm")
    together = compose([tmp_path / "first.nbm", released(epsilon=2)])
    mu = np.hypot(*(1 / calibrate(epsilon, 1e-5).noise_multiplier for epsilon in (1, 2)))
    assert together["epsilon"] == pytest.approx(epsilon_of([Spend(1 / mu)], 1e-5))
    assert 2 < together["epsilon"] < 3


def test_items_are_the_catalogues_in_its_order():
    side = pd.DataFrame({"item": [3, 77], "genres": ["War", "Drama"]})
    release = released(epsilon=1, catalog=["unrated", "3", "1"], items=side)
    assert release.item_ids == Ids(["unrated", "3", "1"])
    assert "tags" in [layer.name for layer in release.model.layers]


def test_any_optax_optimiser_can_take_the_steps():
    model, options = private_gp_nbm(rank=6), {"steps": 2, "seed": 0}
    still, moved = (released(model, optimiser=optax.adam(rate), **options) for rate in (0, 0.1))
    change = moved.draws["item/taste.own"] - still.draws["item/taste.own"]
    assert 0.1 < np.abs(change).max() < 0.21


def custom(constraint, **parts):
    return Model(layers=[Layer(name="ones"), Layer(name="mine", constraint=constraint)], **parts)


@pytest.mark.parametrize(
    "model",
    [
        custom(constraints.Pearson()),
        custom(constraints.Cosine()),
        custom(constraints.Product(of=[constraints.Popularity(), constraints.Jaccard()])),
        custom(constraints.Audience(), rule=Interpolation()),
        custom(constraints.Ones(), mean=LearnedMean(implicit=constraints.Audience())),
        custom(constraints.Pearson()).replace(name="mpnbm"),
    ],
)
def test_a_part_that_reads_the_ratings_is_refused(model):
    with pytest.raises(InputError, match=r"('mine'|the mean): it reads the ratings"):
        released(model)


def test_a_changed_preset_keeps_its_changes_and_the_rest_of_its_private_form():
    model = released(presets.mpnbm(neighbours=7), epsilon=0.1).model
    assert [layer.name for layer in model.layers] == ["ones", "popularity", "year"]
    assert model.rule.neighbours == 7
    usual, other = (declared_form(presets.gp_nbm(**rule), 3) for rule in ({}, {"block": 127}))
    assert other == usual.replace(rule=Interpolation(block=127)) == private_gp_nbm(3, 127)
    changes = {"layers": {"user": {"weight": 0.7}, "taste": {"basis": {"rank": 9}}}}
    layers = declared_form(changed(presets.gp_nbm(), changes), 3).layers
    assert (layers[0].weight, layers[0].learn_weight) == (0.7, False)
    assert layers[4].basis == usual.layers[4].basis.replace(rank=9)


def test_an_optional_layer_that_reads_the_ratings_is_left_out_even_if_it_does_not_say_so(caplog):
    class Nosy(constraints.Kernel):
        kind = "test-nosy"

        def vectors(self, evidence):
            return np.bincount(evidence.ratings.items)[:, None]

    layers = [
        Layer(name=c.kind, constraint=c, optional=True) for c in (Nosy(), constraints.Cosine())
    ]
    model = released(Model(layers=[Layer(name="ones"), *layers]), epsilon=0.1).model
    assert len(model.layers) == 1 and "test-nosy, cosine" in caplog.text


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"epsilon": -1}, "epsilon"),
        ({"epsilon": "much"}, "epsilon"),
        ({"delta": 0}, "delta"),
        ({"scale": None}, "scale"),
        ({"catalog": None}, "catalogue"),
        ({"catalog": examples.ratings()}, "public"),
        ({"mechanism": "magic"}, "private-map"),
        ({"temperature": 1}, "unknown setting"),
        ({"optimiser": "adam"}, "optax"),
        ({"seed": -1}, "seed"),
        ({"model": Model(layers=[Layer(name="a", basis=Full(precision_spread=1))])}, "precision"),
    ],
)
def test_bad_requests_are_refused(fault, message):
    with pytest.raises(InputError, match=message):
        released(**fault)
