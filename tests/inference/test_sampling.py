"""The driver: results, settings, checkpoints and diagnostics."""

import json
import logging
import os
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_nbm as nbm
from bayes_nbm.cli import main
from bayes_nbm.errors import DivergenceError
from bayes_nbm.evaluation.traces import trace_plot
from bayes_nbm.inference import checkpoints
from bayes_nbm.inference.diagnostics import summarise, traces_of
from bayes_nbm.inference.noise import standard_noise
from bayes_nbm.inference.nuts import NUTS
from bayes_nbm.inference.sampler import Chain, Sampler, Transition
from bayes_nbm.inference.sghmc import SGHMC
from bayes_nbm.inference.sgld import SGLD
from bayes_nbm.inference.variational import MeanField
from tests import examples

RATINGS = nbm.synthetic_ratings(60, 12, 400)
SHORT = {"draws": 5, "thin": 2, "burn_in": 4, "map_epochs": 0}


@pytest.fixture(scope="module")
def sampled():
    model = nbm.presets.gp_nbm(rank=2, audience_rank=4, block=8)
    return nbm.sample(model, RATINGS, chains=1, draws=10, thin=2, burn_in=30, map_epochs=0)


def assert_same(a, b):
    assert a.report == b.report
    for name, draws in a.draws.items():
        np.testing.assert_array_equal(draws, b.draws[name])


def test_predictions_average_the_draws_and_count_their_spread(sampled):
    draws, predicted = sampled.predict_draws(RATINGS, RATINGS), sampled.predict(RATINGS, RATINGS)
    assert len(draws) == 10 and draws.std(axis=0).min() > 0
    by_rule = examples.without_habits(sampled).predict(RATINGS, RATINGS)
    np.testing.assert_allclose(by_rule["prediction"], draws.mean(axis=0).clip(1, 5))
    assert (by_rule["expected_sd"] > draws.std(axis=0)).all()
    inside = (predicted["lower"] <= RATINGS.values) & (RATINGS.values <= predicted["upper"])
    assert 0.85 < inside.mean() < 0.99


@pytest.fixture(scope="module")
def default():
    return nbm.sample("pnbm", RATINGS)


def test_by_default_a_small_problem_gets_nuts_at_temperature_one_until_it_has_mixed(default):
    report = default.report
    assert (report["method"], report["temperature"], report["stopped"]) == ("nuts", 1, "mixed")
    table, chains = nbm.diagnostics(default), report["sampler"]["chains"]
    assert chains == 4 and default.n_draws == chains * report["sampler"]["draws"]
    assert table["r_hat"].max() <= 1.01 and table[["ess_bulk", "ess_tail"]].min(axis=None) >= 400
    assert set(table["quantity"]) == {"prediction", "similarity"}
    assert np.isfinite(nbm.to_arviz(default)["sample_stats"]["energy"]).all()
    nearest = default.similar_items(0)
    assert (nearest["lower"] < nearest["upper"]).mean() > 0.7


def test_nuts_is_not_chosen_for_many_ratings():
    assert NUTS().affordable(nbm.Problem.of("pnbm", RATINGS))
    assert not NUTS().affordable(nbm.Problem.of("pnbm", nbm.synthetic_ratings(500, 300, 20_000)))


@pytest.mark.parametrize(
    ("settings", "method"),
    [({}, "sghmc"), ({"step_size": 0.01}, "sgld"), ({"max_depth": 3}, "nuts")],
)
def test_settings_choose_the_sampler_that_has_them_and_a_short_run_stays_short(settings, method):
    report = nbm.sample("pnbm", RATINGS, **SHORT, **settings).report
    assert (report["method"], report["stopped"], report["sampler"]["draws"]) == (method, "draws", 5)
    assert report["work_minutes"] < 0.01


def test_a_run_stops_at_its_budget_and_a_larger_one_extends_it(tmp_path, caplog):
    run = {"sampler": "sghmc", "checkpoint": tmp_path}
    with caplog.at_level(logging.WARNING, "bayes_nbm"):
        short = nbm.sample("pnbm", RATINGS, budget=0.002, **run)
    assert short.report["stopped"] == "budget" and "larger budget goes on" in caplog.text
    assert short.report["work_minutes"] == pytest.approx(0.002, abs=0.001)
    longer = nbm.sample("pnbm", RATINGS, budget=0.006, **run)
    before, after = (
        one.draws["pair/ones.gamma"].reshape(2, one.n_draws // 2, -1) for one in (short, longer)
    )
    assert after.shape[1] > 2 * before.shape[1]
    np.testing.assert_array_equal(after[:, : before.shape[1]], before)
    assert nbm.sample("pnbm", RATINGS, budget=0.002, **run).n_draws == longer.n_draws


def test_more_draws_from_a_checkpoint_are_those_of_an_unbroken_run(tmp_path):
    nbm.sample("pnbm", RATINGS, checkpoint=tmp_path, **SHORT | {"draws": 2})
    extended = nbm.sample("pnbm", RATINGS, checkpoint=tmp_path, **SHORT)
    assert_same(extended, nbm.sample("pnbm", RATINGS, **SHORT))


def test_chains_in_threads_give_the_draws_of_chains_in_turn():
    class InTurn(SGHMC):
        kind = "test-in-turn"
        threadsafe = False

    a, b = (nbm.sample("pnbm", RATINGS, sampler=s, **SHORT) for s in ("sghmc", InTurn.kind))
    np.testing.assert_equal(a.draws, b.draws)


def test_a_step_that_is_too_long_is_reported():
    found = nbm.sample("pnbm", RATINGS, step_scale=8, **SHORT).report["diagnostics"]
    assert found["divergences"] and "lower step_scale" in found["verdict"]


def test_a_saved_posterior_keeps_its_draws_and_traces(sampled, tmp_path):
    sampled.save(tmp_path / "posterior.nbm")
    loaded = nbm.load(tmp_path / "posterior.nbm")
    assert_same(sampled, loaded)
    tree = nbm.to_arviz(loaded)
    np.testing.assert_allclose(tree["posterior"]["noise.slope"][0], loaded.draws["noise.slope"])
    assert tree["sample_stats"]["diverging"].shape == (1, 10)


def test_the_trace_plot_leads_with_the_worst_quantity(sampled):
    worst = nbm.diagnostics(sampled).nlargest(1, "r_hat").iloc[0]
    panel = trace_plot(sampled).axes[0]
    assert panel.get_title("left") == f"{worst.quantity}: R-hat {worst.r_hat:.3f}"
    assert (panel.lines[0].get_ydata() == traces_of(sampled)[worst.quantity][0].T).all(1).any()


@pytest.mark.parametrize(
    ("base", "kills"), [(SGHMC, [2, 12, 2]), (SGLD, [6]), (NUTS, [8]), (MeanField, [2])]
)
def test_a_killed_run_resumes_to_the_same_draws(base, kills, tmp_path):
    taken, lifetime = [], None

    class Mortal(base):
        kind = "test-mortal"
        threadsafe = False

        def kernel(self, target):
            init, advance = super().kernel(target)

            def step(*arguments):
                if len(taken) == lifetime:
                    raise KeyboardInterrupt
                taken.append(arguments[-1])
                if len(taken) == lifetime:
                    time.sleep(1)  # long enough for a save to be due
                return advance(*arguments)

            return Chain(init, step)

    def run(**options):
        taken.clear()
        return nbm.sample("pnbm", RATINGS, sampler="test-mortal", **SHORT, **options)

    unbroken, total = run(), len(taken)
    for lifetime in kills:  # noqa: B007
        with pytest.raises(KeyboardInterrupt):
            run(checkpoint=tmp_path)
    lifetime = None
    assert_same(unbroken, run(checkpoint=tmp_path))
    assert len(taken) < total
    assert_same(unbroken, run(checkpoint=tmp_path))
    assert not taken


def test_a_checkpoint_is_refused_for_another_run_or_when_cut(tmp_path):
    nbm.sample("pnbm", RATINGS, checkpoint=tmp_path, **SHORT)
    for ratings, seed in (RATINGS, 1), (nbm.synthetic_ratings(60, 12, 400, seed=1), 0):
        with pytest.raises(nbm.InputError, match="belongs to other"):
            nbm.sample("pnbm", ratings, seed=seed, checkpoint=tmp_path, **SHORT)
    (tmp_path / checkpoints.DRAWS).unlink()
    with pytest.raises(nbm.InputError, match="lost draws"):
        nbm.sample("pnbm", RATINGS, checkpoint=tmp_path, **SHORT)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampler": "gibbs"}, "not one of .*nuts, sghmc, sgld"),
        ({"steps": 3}, "unknown setting 'steps'"),
        ({"sampler": "nuts", "schedule": "cyclical"}, "unknown setting"),
        ({"temperature": 0}, "temperature"),
        ({"seed": -1}, "seed"),
        ({"draws": 10**12}, "GB.*lower draws"),
        ({"sampler": "nuts", "max_size": 100}, "78 latents.*400 ratings.*sghmc"),
        ({"budget": 0}, "budget"),
        ({"ess": 50}, "ess"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(nbm.InputError, match=message):
        nbm.sample("pnbm", RATINGS, **settings)


def test_a_huge_step_is_named():
    with pytest.raises(DivergenceError, match=r"iteration 1; lower step_size \(now 1e\+06\)"):
        nbm.sample("pnbm", RATINGS, step_size=1e6, **SHORT)


def test_a_stuck_chain_is_reported(caplog):
    with caplog.at_level(logging.WARNING, "bayes_nbm"):
        fitted = nbm.sample("pnbm", RATINGS, **SHORT | {"step_size": 1e-5, "draws": 40})
    assert "have not mixed" in caplog.text and not fitted.report["diagnostics"]["mixed"]


def test_verdicts():
    white = np.random.default_rng(0).normal(size=(2, 500, 3)) * [1, 1, 0]
    found = summarise({"x": white}, 0)
    assert found["mixed"] and found["quantities"][0]["ess_bulk"] == pytest.approx(1000, rel=0.25)
    assert "x: R-hat" in summarise({"x": white + np.reshape([0, 2], (2, 1, 1))}, 0)["verdict"]
    assert not summarise({"x": white[:1].cumsum(axis=1)}, 0)["mixed"]
    assert not summarise({"x": white[:, :80]}, 0)["mixed"]  # too few for an ESS of 100 a chain
    assert "3 transitions diverged" in summarise({"x": white}, 3)["verdict"]
    assert "too short" in summarise({"x": white[:, :3]}, 0)["verdict"]


def test_the_noise_is_standard_and_independent():
    like = {"a": np.zeros((333, 301), np.float32), "b": np.zeros(333 * 301, np.float32)}
    a, b = (np.ravel(x) for x in jax.jit(standard_noise)(np.uint32(0), like).values())
    moments = [a.mean(), a.var() - 1, (a**3).mean(), (a * b).mean(), (a[1:] * a[:-1]).mean()]
    np.testing.assert_allclose(moments, 0, atol=0.03)


@given(st.integers(0, 20), st.integers(1, 20), st.integers(0, 5))
def test_schedules(burn_in, thin, draw):
    kept = burn_in + thin * (draw + 1.0)
    epochs = np.array([0, kept - 1e-3, kept])
    cyclical = SGLD(schedule="cyclical", burn_in=burn_in, thin=thin).shares(epochs)
    np.testing.assert_allclose(cyclical[1:], [0, 1], atol=1e-4)
    falling = SGLD(schedule="polynomial", burn_in=burn_in, decay=1).shares(epochs)
    assert falling[0] == 1 and falling[2] == pytest.approx(1 / (1 + kept / max(burn_in, 1)))
    assert (SGLD().shares(epochs) == 1).all()


class Counter(Sampler):
    kind = "test-counter"
    pace: float = 1

    def kernel(self, target):
        def step(state, random, iteration):
            state = jax.tree.map(lambda z: z + self.pace, state)
            return Transition(state, state)

        return Chain(lambda position, random: position, step)


def test_a_new_sampler_is_one_class():
    fitted = nbm.sample("pnbm", RATINGS, sampler="test-counter", **SHORT)
    basis = fitted.model.layers[0].basis
    iterations = (fitted.draws["pair/ones.gamma"][:, 0] - basis.start) * basis.precision**0.5
    np.testing.assert_allclose(iterations, [6, 8, 10, 12, 14] * 2, rtol=1e-5)


def test_chains_start_from_draws_of_the_prior_or_of_a_fitted_model(sampled):
    still = {"sampler": "test-counter", "pace": 0, "draws": 1}
    gammas = nbm.sample("pnbm", RATINGS, start="prior", chains=20, **still).draws["pair/ones.gamma"]
    assert (gammas.mean(), gammas.std(axis=0, ddof=1).mean()) == pytest.approx((0.1, 2), abs=0.15)
    resumed = nbm.sample(sampled.model, RATINGS, start=sampled, **still)
    for name, draws in resumed.draws.items():
        np.testing.assert_allclose(draws, sampled.draws[name][[4, 9]], atol=1e-5)


def test_the_command_takes_settings_from_options_and_a_file(tmp_path, capsys):
    nbm.write_table(RATINGS.to_frame(), tmp_path / "ratings.csv")
    (tmp_path / "run.toml").write_text('[sampling]\nstart = "prior"\ndraws = 9\nthin = 2\n')
    words = [
        tmp_path / "ratings.csv",
        "-o",
        tmp_path / "out.nbm",
        "--config",
        tmp_path / "run.toml",
    ]
    options = "--model pnbm --burn-in 4 --draws 4 --temperature 0.5 --json"
    assert main(["sample", *map(str, words), *options.split()]) == 0
    output = capsys.readouterr()
    assert "temperature 0.5" in output.err
    assert json.loads(output.out)["report"]["sampler"]["thin"] == 2
    assert nbm.load(tmp_path / "out.nbm").n_draws == 8


@pytest.mark.slow
def test_two_devices_give_the_draws_of_one():
    code = """
import numpy as np, bayes_nbm as nbm
ratings = nbm.synthetic_ratings(64, 12, 512)
for model in "pnbm", nbm.presets.gp_nbm(rank=2, audience_rank=4, block=8):
    run = dict(chains=1, draws=2, thin=1, burn_in=0, start="prior")
    one, two = (nbm.sample(model, ratings, devices=n, **run).draws for n in (1, 2))
    for name in one:
        np.testing.assert_allclose(one[name], two[name], atol=5e-3)
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | flags, check=True, timeout=300)
