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
from bayes_nbm.model.gaussian import log_det_and_solve
from tests import examples, reference

RATINGS = examples.ratings().take(examples.ratings().users < 12)


@cache
def case(likelihood):
    model = examples.model("gp-nbm", block=40, whole_users=True).replace(likelihood=likelihood)
    problem = Problem.of(model, RATINGS, examples.items())
    values = examples.random_values(problem)
    return problem, values, reference.Process(problem, values)


def users():
    for user, history in enumerate(reference.histories(RATINGS)):
        times = RATINGS.times[RATINGS.users == user]
        yield RATINGS.user_ids.labels[user], list(history), np.array([*history.values()]), times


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


@pytest.mark.parametrize("when", [1.5e9 + 5000, np.nan], ids=["timed", "untimed"])
def test_predictions_match_dense_conditioning(when):
    problem, values, process = case(StudentT(degrees=7))
    fitted, rows, means, variances = examples.at(problem, values), [], [], []
    for user, rated, y, given in users():
        for i, item in enumerate(fitted.item_ids.labels):
            keep, times = np.array(rated) != i, given + 0 * when  # no time asked: none used
            others = list(np.array(rated)[keep])
            moment = when if keep.all() else times[~keep][0]
            k = process.covariance([*others, i], np.append(times[keep], moment))
            residuals = y[keep] - [process.mean(j, others) for j in others]
            weights = np.linalg.solve(k[:-1, :-1], k[:-1, -1])
            distance = residuals @ np.linalg.solve(k[:-1, :-1], residuals)
            rows.append((user, item, when))
            means.append(process.mean(i, others) + weights @ residuals)
            variances.append(
                (k[-1, -1] - weights @ k[:-1, -1]) * (7 + distance) / (5 + len(others))
            )
    pairs = pd.DataFrame(rows, columns=["user", "item", "time"])
    expected = fitted.centre + fitted.unit * np.array(means)
    np.testing.assert_allclose(fitted.predict_draws(pairs, RATINGS)[0], expected, atol=2e-3)
    object.__setattr__(fitted, "unsampled", 0.0)
    found = fitted.predict(pairs, RATINGS)["rating_sd"]
    np.testing.assert_allclose(found, fitted.unit * np.sqrt(variances), rtol=1e-3)


@pytest.mark.parametrize("size", [3, 21])
def test_custom_derivative_matches_autodiff(size):
    random = np.random.default_rng(0)
    x, r = random.normal(size=(size, 4)), random.normal(size=size)

    def loss(solver, x, r):
        log_det, solved = solver(x @ x.T + jnp.eye(size), r)
        return log_det + jnp.log1p(r @ solved) + solved[0]

    def plain(k, r):
        return jnp.linalg.slogdet(k)[1], jnp.linalg.solve(k, r)

    both = jax.jit(jax.value_and_grad(loss, (1, 2)), static_argnums=0)
    found, expected = (jax.tree.leaves(both(s, x, r)) for s in (log_det_and_solve, plain))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-4)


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
