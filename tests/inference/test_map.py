import jax
import numpy as np
import optax
import pandas as pd
import pytest

import bayes_nbm as nbm
from bayes_nbm.inference.training import Training
from bayes_nbm.inference.validation import is_clear
from bayes_nbm.model import Full, Layer, Model, Problem
from bayes_nbm.model.evidence import Evidence
from tests import examples, reference

RATINGS = examples.ratings()
FRAME = RATINGS.to_frame()


def test_sgd_takes_the_papers_step():
    ratings, basis = (
        nbm.synthetic_ratings(25, 9, 120, seed=3),
        Full(prior="zero-mean", precision=0.1),
    )
    model = Model(layers=[Layer(name="s", basis=basis)])
    fitted = nbm.fit(model, ratings, learning_rate=0.2, epochs=1, batch_size=1000, validation=0)
    n = ratings.n_items + 1
    gradient = reference.Paper(ratings, np.full((n, n), 0.5), kappa=1.5).gradient(authors=True)
    decay = basis.precision / model.noise.precision
    expected = 0.5 - 0.2 * (gradient[np.tril_indices(n, -1)] + decay * 0.5)
    np.testing.assert_allclose(fitted.draws["pair/s.gamma"][0], expected, atol=1e-5)


def test_any_optax_optimiser_lowers_the_loss():
    fitted = nbm.fit("pnbm", RATINGS, optimiser=optax.rmsprop(0.02), epochs=8, validation=0)
    losses = [point["loss"] for point in fitted.report["curve"]]
    assert losses[-1] < losses[0] - 0.01 and fitted.report["training"]["optimiser"] == "optax"


def test_early_stopping_keeps_the_best_epoch_and_refits_on_everything():
    fitted = nbm.fit("pnbm", RATINGS, learning_rate=2, epochs=50)
    errors = [point["validation_rmse"] for point in fitted.report["curve"]]
    best = fitted.report["best_epoch"]
    assert len(errors) <= best + 3 < 50 and errors[best] == min(errors)
    np.testing.assert_array_equal(fitted.features["item/count"][:-1], RATINGS.item_counts)


def test_sgd_does_not_overshoot_where_very_many_users_share_a_pair():
    crowd = nbm.synthetic_ratings(15_000, 12, 60_000)
    report = nbm.fit("pnbm", crowd).report
    start, *later = (point["validation_rmse"] for point in report["curve"])
    assert report["training"]["optimiser"] == "sgd" and max(later) < start - 0.002


def test_data_that_have_grown_a_little_compile_nothing(caplog):
    model, ratings = examples.model("gp-nbm"), nbm.synthetic_ratings(100, 36, 1500)
    nbm.fit(model, ratings.take((ratings.items > 0) & (ratings.users > 0)), epochs=1)
    with jax.log_compiles():
        fitted = nbm.fit(model, ratings, epochs=2, learning_rate=0.1)
    assert "Compiling" not in caplog.text and len(fitted.draws["item/mean.own"][0]) == 37


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_a_second_fit_compiles_nothing(optimiser, caplog):
    settings = {"optimiser": optimiser, "epochs": 1, "validation": 0}
    first = nbm.fit("pnbm", RATINGS, **settings)
    with jax.log_compiles():
        second = nbm.fit("pnbm", RATINGS, **settings)
    assert "Compiling" not in caplog.text
    np.testing.assert_array_equal(*(fit.draws["pair/ones.gamma"] for fit in (first, second)))


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_gain_counts_only_beyond_its_standard_error_and_a_thousandth_of_the_rmse(unit):
    before = np.full(400, 2.0 * unit)
    scattered = before + unit * np.resize([1.0, -1.0], 400)  # with a standard error of 0.05
    assert is_clear(before, scattered - 0.06 * unit) and is_clear(before, 0.9985**2 * before)
    for after in scattered - 0.04 * unit, 0.9995**2 * before, before:
        assert not is_clear(before, after)


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_divergence_names_the_step_and_the_setting(optimiser):
    with pytest.raises(nbm.InputError, match=r"step \d+; lower learning_rate \(now 1e\+06\)"):
        nbm.fit(examples.model("gp-nbm"), RATINGS, optimiser=optimiser, learning_rate=1e6)


def test_a_shifted_stretched_shuffled_file_gives_the_same_model(any_fit):
    moved = FRAME.assign(rating=25 * FRAME["rating"] - 70).sample(frac=1, random_state=0)
    other = nbm.fit(any_fit.model, moved, examples.items(), epochs=3)
    found, expected = other.predict(FRAME[:50], moved), any_fit.predict(FRAME[:50], FRAME)
    for column in "prediction", "lower", "upper":
        np.testing.assert_allclose((found[column] + 70) / 25, expected[column], atol=1e-3)


DEGENERATE = {
    "one rating": ([1], [1], [3]),
    "one user": ([1, 1, 1], [1, 2, 3], [1, 4, 5]),
    "one item": ([1, 2, 3], [1, 1, 1], [1, 4, 5]),
    "all equal": ([1, 1, 2], [1, 2, 3], [0.1, 0.1, 0.1]),
    "no shared users": ([1, 2, 3], [1, 2, 3], [1, 4, 5]),
}


@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.parametrize("name", ["tanh-mpnbm", pytest.param("gp-nbm", marks=pytest.mark.slow)])
def test_degenerate_ratings_give_finite_predictions(name, case):
    frame = pd.DataFrame(dict(zip(["user", "item", "rating"], DEGENERATE[case], strict=True)))
    unclipped = nbm.fit(name, frame).predictive([(1, 1), (1, 3), (9, 9)], frame)
    assert abs(unclipped.mean - frame["rating"].mean()).max() < 0.1 + np.ptp(frame["rating"])
    assert np.isfinite(unclipped.deviation).all()


def test_a_free_precision_is_left_to_the_samplers():
    with pytest.raises(nbm.InputError, match="use sample"):
        nbm.fit(Model(layers=[Layer(name="s", basis=Full(precision_spread=1))]), RATINGS)


def test_restarts_become_draws():
    fitted = nbm.fit("pnbm", RATINGS, restarts=2, epochs=1, validation=0)
    assert fitted.n_draws == 2 and not np.array_equal(*fitted.draws["pair/ones.gamma"])


def test_the_model_runs_under_numpyros_own_svi():
    import jax
    from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value

    problem = Problem.of(examples.model("pnbm"), RATINGS)

    def model(*arguments):
        nbm.numpyro_model(problem.model, *arguments)

    start = init_to_value(values=problem.start(np.random.default_rng(0)))
    svi = SVI(model, autoguide.AutoDelta(model, init_loc_fn=start), optax.adam(0.02), Trace_ELBO())
    losses = svi.run(jax.random.key(0), 200, *problem.arguments(), progress_bar=False).losses
    ours = nbm.fit(
        problem.model, RATINGS, optimiser="adam", epochs=200, batch_size=999, validation=0
    )
    assert ours.report["curve"][-1]["loss"] * len(RATINGS) == pytest.approx(
        float(losses[-1]), rel=2e-3
    )


@pytest.mark.parametrize(
    "options", [{"epoch": 3}, {"optimiser": "lbfgs"}, {"seed": -1}, {"devices": 99}]
)
def test_bad_options_are_named(options):
    with pytest.raises(nbm.InputError, match=next(iter(options))):
        nbm.fit("pnbm", RATINGS, **options)


def test_the_authors_gradient_is_refused_where_it_means_nothing():
    with pytest.raises(nbm.InputError, match="the interpolation rule has only the exact one"):
        nbm.fit("gp-nbm", RATINGS, gradient="authors")


@pytest.mark.parametrize(
    ("asked", "epochs"),
    [
        ({}, 5),
        ({"fast": True}, 1),
        ({"batch_size": 500}, 8),
        ({"fast": True, "batch_size": 500}, 3),
    ],
)
def test_many_steps_spare_epochs_unless_the_batch_is_your_own(asked, epochs):
    dense = Evidence.exact(nbm.synthetic_ratings(500, 10, 4000))
    assert Training(**asked).completed(nbm.presets.gp_nbm(), dense).epochs == epochs


def test_fast_halves_the_ranks_of_a_changed_preset_too():
    lean = nbm.fit(nbm.presets.gp_nbm(block=127), RATINGS, fast=True, epochs=0).model
    assert [layer.basis.rank for layer in lean.layers if "taste" in layer.name] == [16, 8]
    assert lean.mean.implicit.rank == 64


def test_own_validation_ratings_choose_the_epoch_and_a_callback_follows():
    (train, held), seen = nbm.split(RATINGS, test_size=0.2), []

    def follow(point, so_far):
        rule = examples.without_habits(so_far)
        seen.append(point | {"rmse": nbm.evaluate(rule, held, train)["rmse"]})

    fitted = nbm.fit("pnbm", train, validation=held.to_frame(), callback=follow)
    assert len(fitted.report["curve"]) > 2
    assert all(any(p.items() <= s.items() for s in seen) for p in fitted.report["curve"])
    errors = [point["rmse"] for point in seen]
    assert errors == pytest.approx([point["validation_rmse"] for point in seen])
    best = nbm.evaluate(examples.without_habits(fitted), held, train)["rmse"]
    assert best == pytest.approx(min(errors))
    np.testing.assert_array_equal(fitted.features.count[:-1], train.item_counts)


def test_a_fit_goes_on_from_a_fitted_model(any_fit):
    same = nbm.fit(any_fit.model, RATINGS, examples.items(), start=any_fit, epochs=0, validation=0)
    found, expected = (fit.predict_draws(FRAME[:50], FRAME) for fit in (same, any_fit))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_start_is_matched_by_id_when_users_and_items_have_changed(any_fit):
    if not any_fit.report.get("best_epoch", 1):  # It stopped where a cold fit starts.
        any_fit = nbm.fit(any_fit.model, RATINGS, examples.items(), epochs=3, validation=0)
    other = FRAME.query("item != 0 and user > 5")
    warm, cold = (
        nbm.fit(any_fit.model, other, examples.items()[1:], start=start, epochs=0, validation=0)
        for start in (any_fit, None)
    )
    earlier = any_fit.predict_draws(other[:200], other)
    near, far = (np.std(fit.predict_draws(other[:200], other) - earlier) for fit in (warm, cold))
    assert near < far
    if any_fit.model.name == "gp-nbm":
        assert near < 0.7 * far
    else:
        gammas = (fit.matrix([3, 9, 20], layer="cosine", of="basis") for fit in (warm, any_fit))
        np.testing.assert_array_equal(*gammas)


def test_a_start_that_shares_nothing_is_refused():
    with pytest.raises(nbm.InputError, match="shares no latent"):
        nbm.fit("pnbm", RATINGS, start=examples.fitted("gp-nbm"))
