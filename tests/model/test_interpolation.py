from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import stats

import bayes_nbm as nbm
from bayes_nbm.metrics import rating_scores
from bayes_nbm.model import (
    Full,
    Gaussian,
    Interpolation,
    Layer,
    LearnedMean,
    LowRank,
    Model,
    Noise,
    Problem,
    StudentT,
    Tanh,
)
from bayes_nbm.model.constraints import Matrix, Pearson
from bayes_nbm.model.rules import tiles
from bayes_nbm.model.rules.gaussian import log_det_and_solve
from tests import examples, reference

RATINGS = examples.ratings().take(examples.ratings().users < 12)


@cache
def case(likelihood):
    model = examples.model("gp-nbm", block=40, whole_users=True).replace(likelihood=likelihood)
    problem = Problem.of(model, RATINGS, examples.items())
    values = examples.random_values(problem)
    return problem, values, reference.Process(problem, values)


def users(ratings=RATINGS):
    for user, history in enumerate(reference.histories(ratings)):
        times = ratings.times[ratings.users == user]
        yield ratings.user_ids.labels[user], list(history), np.array([*history.values()]), times


@pytest.mark.parametrize("likelihood", [Gaussian(), StudentT(degrees=7)], ids=["normal", "t"])
def test_density_matches_scipy(likelihood):
    problem, values, process = case(likelihood)
    expected = 0
    for _, items, y, times in users():
        mean, k = [process.mean(i, items) for i in items], process.covariance(items, times)
        normal = likelihood.kind == "gaussian"
        law = stats.multivariate_normal(mean, k) if normal else stats.multivariate_t(mean, k, df=7)
        expected += law.logpdf(y)
    for name, latent in problem.latents.items():
        expected += stats.norm.logpdf(values[name], latent.mean, latent.deviation).sum()
    arguments = (problem.model, *problem.arguments())
    found = jax.jit(lambda v: log_density(nbm.numpyro_model, arguments, {}, v)[0])(values)
    assert found == pytest.approx(expected, abs=0.02)


@cache
def long_histories():
    ratings = nbm.synthetic_ratings(4, 200, 420, seed=2)
    ratings = replace(ratings, times=np.where(ratings.items % 3, ratings.items * 50.0, np.nan))
    assert ratings.user_counts.max() > 2 * tiles.WIDTH
    side = pd.DataFrame({"item": ratings.item_ids.labels, "genres": "Drama", "year": 1999})
    problem = Problem.of(case(StudentT(degrees=7))[0].model, ratings, side)
    values = examples.random_values(problem)
    return problem, values, reference.Process(problem, values)


@pytest.mark.parametrize("when", [1.5e9 + 5000, np.nan], ids=["timed", "untimed"])
@pytest.mark.parametrize("length", ["short", "long"])
def test_predictions_match_dense_conditioning(when, length):
    problem, values, process = case(StudentT(degrees=7)) if length == "short" else long_histories()
    fitted, ratings = replace(examples.at(problem, values), unsampled=0.0), problem.evidence.ratings
    fitted, rows, means, variances, counts = examples.without_habits(fitted), [], [], [], []
    for user, rated, y, given in users(ratings):
        for i in range(0, len(fitted.item_ids), 1 if length == "short" else 2):
            # Without a time for the pair, none of the history's is used.
            mean, variance, count = process.condition(i, rated, y, given + 0 * when, when, 7)
            rows.append((user, fitted.item_ids.labels[i], when))
            means.append(fitted.centre + fitted.unit * mean)
            variances.append(fitted.unit**2 * variance)
            counts.append(count)
    pairs = pd.DataFrame(rows, columns=["user", "item", "time"])
    found, degrees = fitted.predictive(pairs, ratings), 7 + np.array(counts)
    law = stats.t(degrees, means, np.sqrt(np.array(variances) * (degrees - 2) / degrees))
    np.testing.assert_allclose(found.mean, means, atol=2e-3)
    np.testing.assert_allclose(found.deviation, law.std(), rtol=1e-3)
    np.testing.assert_allclose(found.quantile(0.99), law.ppf(0.99), atol=5e-3)
    np.testing.assert_allclose(found.log_density(3), law.logpdf(3), atol=1e-2)
    assert stats.kstest(law.cdf(found.sample(20, seed=0)).ravel(), "uniform").pvalue > 0.01


def test_lists_and_explanations_of_long_histories_agree_with_predictions():
    problem, values, _ = long_histories()
    fitted, ratings = (
        examples.without_habits(examples.at(problem, values)),
        problem.evidence.ratings,
    )
    best = fitted.recommend(ratings, by="expected")
    np.testing.assert_allclose(best["score"], fitted.predict_draws(best, ratings)[0], atol=1e-3)
    user = ratings.user_ids.labels[ratings.user_counts.argmax()]
    for item in fitted.item_ids.labels[:4]:
        why = fitted.explain(item, ratings, user=user, n=999, time=5000)
        expected = fitted.predict_draws([(user, item, None, 5000)], ratings).item()
        assert (why.prediction, why.remainder) == pytest.approx((expected, 0), abs=1e-3)


def test_a_user_with_very_many_pairs_is_served_in_lots():
    fitted = examples.fitted("gp-nbm")
    few = pd.DataFrame({"user": 0, "item": fitted.item_ids.labels})
    once, often = (fitted.predict_draws(pd.concat([few] * n), RATINGS)[0] for n in (1, 700))
    np.testing.assert_allclose(often, np.tile(once, 700), atol=1e-5)


@pytest.mark.parametrize("size", [3, 21])
def test_custom_derivative_matches_autodiff(size):
    random = np.random.default_rng(0)
    x, r = random.normal(size=(size, 4)), random.normal(size=size)

    def loss(solver, x, r):
        log_det, solved = solver(x @ x.T + jnp.eye(size), r)
        return log_det.sum() + jnp.log1p(r @ solved) + solved[0]

    def plain(k, r):
        return jnp.linalg.slogdet(k)[1], jnp.linalg.solve(k, r)

    both = jax.jit(jax.value_and_grad(loss, (1, 2)), static_argnums=0)
    found, expected = (jax.tree.leaves(both(s, x, r)) for s in (log_det_and_solve, plain))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-4)


def test_the_gradient_through_one_side_of_s_is_the_whole_gradient(monkeypatch):
    problem, values, _ = case(StudentT(degrees=7))
    arguments = (problem.model, *problem.arguments())

    def gradient():
        return jax.jit(jax.grad(lambda v: log_density(nbm.numpyro_model, arguments, {}, v)[0]))(
            values
        )

    found = gradient()
    monkeypatch.setattr("bayes_nbm.model.rules.interpolation._one_sided", lambda rows: (rows, rows))
    for name, expected in gradient().items():
        np.testing.assert_allclose(found[name], expected, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_intervals_follow_a_strong_trend_into_the_future():
    ratings = nbm.synthetic_ratings(600, 200, 24_000)
    when = np.random.default_rng(0).random(len(ratings))
    ratings = replace(ratings, times=3e7 * when, values=ratings.values + 3 * when, scale=(1, 8))
    train, test = nbm.split(ratings, test_size=0.2, by="time")
    assert nbm.evaluate(nbm.fit("gp-nbm", train), test, train)["coverage"] > 0.86


def test_simulated_ratings_give_back_the_covariance_and_covering_intervals():
    random, n_users, n_items = np.random.default_rng(0), 2500, 20
    tastes = 0.5 * random.normal(size=(n_items, 2))
    truth, offsets = 0.3 + tastes @ tastes.T, 0.3 * random.normal(size=n_items)
    table = random.multivariate_normal(offsets, truth + 0.4 * np.eye(n_items), n_users)
    user, item = np.nonzero(random.random(table.shape) < 0.6)
    frame = pd.DataFrame({"user": user, "item": item, "rating": table[user, item]})
    train, test = nbm.split(nbm.read_ratings(frame), test_size=0.2)
    layers = [
        Layer(name="user", weight=0.1, learn_weight=True),
        Layer(name="taste", basis=LowRank(rank=2, own=0.3)),
    ]
    rule, noise = Interpolation(block=16), Noise(precision_spread=1)
    fitted = nbm.fit(Model(layers=layers, rule=rule, mean=LearnedMean(), noise=noise), train)

    found = [fitted.similarity(0, j)["similarity"].iloc[-1] for j in range(n_items)]
    np.testing.assert_allclose(fitted.unit**2 * np.array(found), truth[0], atol=0.1)
    assert fitted.unit**2 * fitted.tables[0]["item/noise"][0] == pytest.approx(0.4, rel=0.05)
    scores = rating_scores(test.values, fitted.predict(test, train))
    assert scores["coverage"] == pytest.approx(0.9, abs=0.015)


def test_duplicate_items_and_constant_users_survive_float32():
    user, item = np.divmod(np.arange(300 * 70), 70)
    frame = pd.DataFrame({"user": user, "item": item, "rating": 1.0 + user % 5})
    fitted = nbm.fit(examples.model("gp-nbm"), frame, epochs=20)
    predicted = fitted.predict(frame[::71], frame)
    np.testing.assert_allclose(predicted["prediction"], frame["rating"][::71], atol=0.02)
    assert np.isfinite(predicted["rating_sd"]).all()


INDEFINITE = pd.DataFrame([[1, 2], [2, 1]], *[RATINGS.item_ids.labels[:2]] * 2)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"basis": Full()}, "full basis"),
        ({"constraint": Pearson()}, "cannot use pearson"),
        ({"constraint": Matrix(source=INDEFINITE)}, "eigenvalue -1"),
        ({"weight": -1}, "negative weight"),
    ],
)
def test_layers_that_are_no_covariance_are_refused(layer, message):
    with pytest.raises(nbm.InputError, match=f"layer 'bad'.*{message}"):
        nbm.fit(Model(layers=[Layer(name="bad", **layer)], rule=Interpolation()), RATINGS)


def test_tanh_is_refused():
    with pytest.raises(nbm.InputError, match="needs the weighted-mean rule"):
        examples.model("gp-nbm").replace(likelihood=Tanh())
