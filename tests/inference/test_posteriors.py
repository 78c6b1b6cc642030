"""The samplers against answers that are known."""

import numpy as np
import pytest

import bayes_nbm as nbm
from bayes_nbm.model import Full, Layer, Model
from experiments import sampling_checks as checks


@pytest.mark.parametrize("temperature", [1, 0.1])
@pytest.mark.parametrize("batch_size", [25, 100])
def test_sgld_matches_a_closed_form(batch_size, temperature):
    run = {"chains": 1, "burn_in": 40, "draws": 200, "thin": 2}
    found = checks.against_closed_form(batch_size=batch_size, temperature=temperature, **run)
    assert found["mean_error"] < 0.2
    assert found["variance_ratio"] == pytest.approx(1, abs=0.1)


def test_nuts_matches_a_closed_form():
    run = {"chains": 1, "burn_in": 60, "draws": 150}
    found = checks.against_closed_form(sampler="nuts", temperature=0.5, **run)
    assert found["mean_error"] < 0.15
    assert found["variance_ratio"] == pytest.approx(1, abs=0.1)


def test_svi_matches_a_nearly_independent_closed_form():
    run = {"burn_in": 40, "draws": 200}
    found = checks.against_closed_form(sampler="svi", temperature=0.3, **run)
    assert found["mean_error"] < 0.3
    assert found["variance_ratio"] == pytest.approx(1, abs=0.15)


def test_a_precision_that_the_data_cannot_see_keeps_its_prior():
    layer = Layer(name="unseen", basis=Full(precision_spread=0.5), weight=1e-6)
    run = {"chains": 1, "draws": 300, "thin": 4, "burn_in": 20, "temperature": 1}
    fitted = nbm.sample(Model(layers=[layer]), nbm.synthetic_ratings(40, 20, 300), **run)
    log_precision = fitted.draws["unseen.log_precision"]
    assert log_precision.mean() == pytest.approx(0, abs=0.12)
    assert log_precision.std() == pytest.approx(0.5, rel=0.2)
    spread = fitted.draws["pair/unseen.gamma"].std(axis=1)
    assert np.mean(spread * np.sqrt(2.5 * np.exp(log_precision))) == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_sgld_agrees_with_nuts_under_the_tanh_likelihood():
    train, test = nbm.split(nbm.synthetic_ratings(100, 30, 600), test_size=0.1, seed=0)
    exact = nbm.sample("tanh-mpnbm", train, sampler="nuts", draws=1000, burn_in=300)
    # With six ratings a user, the default step's bias would exceed the Monte Carlo error.
    fine = {"step_size": 0.01, "draws": 300, "thin": 24, "burn_in": 400}
    other = nbm.sample("tanh-mpnbm", train, temperature=1, **fine)
    found = checks.agreement(exact, other, test, train)
    assert found["nuts_r_hat"] < 1.02 and found["mean_rms_z"] < 1.6
    assert found["sd_ratio"] == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_simulation_based_calibration():
    for ranks in checks.calibration_ranks(100, **checks.SBC_FINE_STEP).values():
        assert checks.uniformity(ranks) > 0.002
