"""A probability for each value of the scale, and a bounded distribution where it has none."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayes_nbm as nbm
from bayes_nbm.model import Layer, Model
from bayes_nbm.model.dirichlet import posterior_shares
from bayes_nbm.model.habits import Habits
from bayes_nbm.model.predictive import Bounded, Predictive, Stars
from tests import examples

IDS = examples.ratings().item_ids.labels.tolist()
STARS = [f"p_{k}" for k in range(1, 6)]


@given(st.dictionaries(st.sampled_from(IDS), st.integers(1, 5)))
def test_every_column_comes_from_the_probabilities(any_fit, history):
    pairs = [("u", item) for item in [*IDS[:6], "unknown"]]
    table = any_fit.predict(pairs, history, probabilities=True)
    assert list(table) == [*any_fit.predict(pairs, history), *STARS]
    p, values = table[STARS].to_numpy(), np.arange(1, 6)
    assert (p > 0).all()
    np.testing.assert_allclose(p.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(p @ values, table["prediction"], atol=1e-5)
    variance = p @ values**2 - (p @ values) ** 2
    np.testing.assert_allclose(variance, table["rating_sd"] ** 2, atol=1e-4)
    for row, lower in zip(p, table["lower"], strict=True):
        assert lower == pytest.approx(np.interp(0.05, row.cumsum() - row / 2, values), abs=1e-4)


def test_quantiles_and_draws_are_values_of_the_scale():
    p = np.array([[0.1, 0.0, 0.6, 0.3]])
    law = Stars(np.zeros(1), np.ones(1), np.array([0.5, 1, 1.5, 2]), p)
    assert [law.quantile(q).item() for q in (0.05, 0.11, 0.69, 0.99)] == [0.5, 1.5, 1.5, 2]
    shares = (law.sample(20_000, seed=0) == law.values).mean(axis=0)
    np.testing.assert_allclose(shares, p[0], atol=0.01)
    assert law.above(1.5).item() == pytest.approx(0.3)


def test_a_habit_is_the_posterior_mean_under_the_mixture():
    alpha, weights = np.array([[4.0, 0.1, 3], [1, 5, 2]]), np.array([0.3, 0.7])
    counts = np.array([[3, 0, 2], [0, 4, 1], [0, 0, 0]])
    found = posterior_shares(counts, alpha, weights)
    for n, shares in zip(counts, found, strict=True):
        fit = [stats.dirichlet_multinomial.logpmf(n, a, n.sum()) if n.any() else 0 for a in alpha]
        kinds = special.softmax(np.log(weights) + fit)
        np.testing.assert_allclose(shares, kinds @ ((alpha + n).T / (alpha + n).sum(axis=1)).T)


@pytest.mark.parametrize("slope", [0.5, -0.5])
def test_a_rare_item_is_lifted_along_the_line_of_means_against_popularity(slope):
    counts = np.tile([1, 3, 9, 27], 25)
    rows = [(u, i, 3 + slope * np.log1p(c)) for i, c in enumerate(counts) for u in range(c)]
    ratings = nbm.read_ratings(rows)
    lifts = Habits.fit(ratings, ratings.values, ratings.n_items).lifts
    slopes = lifts / (np.log1p(counts + 1) - np.log1p(counts))
    np.testing.assert_allclose(slopes, slopes[0])
    assert 1 < slopes[0] / slope < 1.5


def test_a_rare_item_leans_to_the_value_that_its_user_gives_most():
    habits = Habits.alike(np.arange(1.0, 6), True, np.ones(5), 1)
    counts, users = np.array([[5, 2, 2, 2, 30], [30, 2, 2, 2, 5]]), np.array([0, 0, 1, 1])
    estimate, raters = Predictive(np.full(4, 3.0), np.ones(4)), np.array([1, 1000, 1, 1000])
    mean = habits.predictive(estimate, counts, users, 0 * users, raters, (1, 5)).mean
    assert mean[0] > mean[1] + 0.1 and mean[2] < mean[3] - 0.1


@cache
def half_stars():
    """Odd users give half stars, and even ones never do."""
    ratings = nbm.synthetic_ratings(1200, 40, 24_000, seed=3)
    halves = ratings.users % 2 * np.random.default_rng(0).integers(2, size=len(ratings)) / 2
    ratings = replace(ratings, values=ratings.values - halves, scale=(0.5, 5))
    train, test = nbm.split(ratings, test_size=0.3)
    return nbm.fit("mpnbm", train), train, test


def test_a_user_who_never_gives_half_stars_is_not_expected_to():
    fitted, train, test = half_stars()
    table = fitted.predict(test, train, probabilities=True)
    halves = table.filter(regex=r"p_.*\.5").sum(axis=1).groupby(table["user"] % 2).mean()
    assert halves[0] < 0.03 and halves[1] == pytest.approx(0.5, abs=0.05)


def test_shares_and_tails_are_calibrated():
    fitted, train, test = half_stars()
    law = fitted.predictive(test, train)
    seen = (test.values[:, None] == law.values).mean(axis=0)
    np.testing.assert_allclose(law.probabilities.mean(axis=0), seen, atol=0.02)  # 0.005 is chance
    for tail in 0.25, 0.1, 0.05, 0.005:
        missed = np.mean(test.values < law.bound(tail)), np.mean(test.values > law.bound(1 - tail))
        assert max(missed) < 1.1 * tail + 0.003
        assert min(missed) > 0.4 * tail or tail < 0.05


@pytest.mark.parametrize(
    ("seen", "scale", "expected"),
    [
        ([1, 2, 5], None, [1, 2, 3, 4, 5]),
        ([3, 4], (1, 5), [1, 2, 3, 4, 5]),
        ([0, 0.1, 0.3], None, [0, 0.1, 0.2, 0.3]),
        ([0, 30, 100, 255], None, [0, 30, 100, 255]),
        ([-1, 1], None, [-1, 1]),
    ],
)
def test_the_values_are_the_scales_own(seen, scale, expected):
    rows = [(k // 5, k % 5, seen[k % len(seen)]) for k in range(60)]
    problem = nbm.Problem.of("pnbm", nbm.read_ratings(rows, scale=scale))
    assert Habits.among(problem.features).values.tolist() == expected


def test_a_continuous_scale_gets_a_bounded_distribution_and_no_columns():
    frame = examples.ratings().to_frame()
    frame["rating"] += np.random.default_rng(0).random(len(frame))
    fitted = nbm.fit("pnbm", frame, epochs=0)
    draws = fitted.predictive(frame[:50], frame).sample(200, seed=0)
    assert fitted.scale[0] <= draws.min() and draws.max() <= fitted.scale[1]
    with pytest.raises(nbm.InputError, match="continuous"):
        fitted.predict(frame[:1], frame, probabilities=True)


def test_the_bounded_distribution_is_the_beta_of_its_moments():
    law = Bounded.nearest(np.array([8.0]), np.array([1.5]), (0, 10))
    size = 0.8 * 0.2 / 0.15**2 - 1
    beta = stats.beta(0.8 * size, 0.2 * size, scale=10)
    assert (beta.mean(), beta.std()) == pytest.approx((8, 1.5)) and beta.stats("s") < -0.5
    found = law.quantile(0.3), law.above(7), law.log_density(9)
    np.testing.assert_allclose(np.ravel(found), [beta.ppf(0.3), beta.sf(7), beta.logpdf(9)])


def test_a_model_without_habits_says_how_to_get_probabilities():
    fitted = nbm.fit(Model(layers=[Layer(name="ones")]), examples.ratings(), validation=0)
    with pytest.raises(nbm.InputError, match="habits = true"):
        fitted.predict(pd.DataFrame({"user": [0], "item": 1}), None, probabilities=True)
