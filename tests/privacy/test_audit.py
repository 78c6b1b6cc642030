import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import beta

import bayes_nbm as nbm
from bayes_nbm.errors import InputError
from bayes_nbm.privacy import Audit, Curator, audit
from bayes_nbm.privacy.bounds import epsilon_lower_bound
from tests import examples


def seeded_release(model, ratings, items, **options):
    return nbm.release(model, ratings, delta=1e-5, scale=(1, 5), catalog=items, seed=0, **options)


def audited(method, model="gp-nbm", **options):
    return audit(model, examples.ratings(), method=method, canaries=200, **options)


def test_perfect_guesses_give_the_clopper_pearson_bound():
    members = np.arange(200) % 2 == 0
    expected = logit(beta.ppf(0.05 / 4, 170, 1))  # the widest guess takes 85%
    assert epsilon_lower_bound(members * 1.0, members, 0) == pytest.approx(expected, abs=1e-4)
    assert 0 < epsilon_lower_bound(members * 1.0, members, 1e-3) < expected - 0.1


def test_the_bound_is_valid_and_nearly_tight_for_randomised_response():
    random, bounds = np.random.default_rng(0), []
    for _ in range(40):
        members = random.random(600) < 0.5
        told = members == (random.random(600) < expit(1.5))
        bounds.append(epsilon_lower_bound(told * 1.0, members, 0))
    assert np.sum(np.array(bounds) > 1.5) <= 4
    assert np.median(bounds) > 1.1


def test_the_summary_reads_the_roc_curve():
    scores = np.r_[np.arange(100), 98.5, 200, 50.5, -1]
    table = pd.DataFrame({"attack": "any", "member": np.arange(104) >= 100, "score": scores})
    (row,) = Audit(table, 1e-5, None).summary().to_dict("records")
    assert row["tpr_at_1_percent_fpr"] == 0.5
    assert row["auc"] == pytest.approx((0.99 + 1 + 0.51 + 0) / 4)


def test_it_finds_a_large_epsilon_without_privacy():
    result = audited("map", examples.model("pnbm"), epochs=2, validation=0)
    assert result.epsilon_lower > 3
    assert result.summary().set_index("attack").loc["canary", "tpr_at_1_percent_fpr"] == 1
    assert result.statement is None


def test_it_passes_a_release_and_catches_one_with_too_little_noise():
    def overstated(model, ratings, items):
        release = seeded_release(model, ratings, items, epsilon=1e4)
        release.report["privacy"]["epsilon"] = 1
        return release

    assert audited(seeded_release, epsilon=1).epsilon_lower < 1
    broken = audited(overstated)
    assert broken.epsilon_lower > 2 > broken.statement["epsilon"]


@pytest.mark.parametrize(
    "purpose",
    [
        "training",
        *(
            pytest.param(p, marks=pytest.mark.slow)
            for p in ("moments", "counts", "co-occurrence", "offsets")
        ),
    ],
)
def test_it_catches_any_one_query_without_its_noise(purpose, monkeypatch):
    noised = Curator._noised
    monkeypatch.setattr(
        Curator, "_noised", lambda self, p, sums: sums if p == purpose else noised(self, p, sums)
    )
    bounds = audited("private-map", epsilon=1).summary().set_index("attack")["epsilon_lower"]
    assert bounds[f"answer: {purpose}"] >= 3
    answers = bounds.filter(like="answer")
    assert answers.drop(answers.filter(like=purpose).index).max() < 1


@pytest.mark.slow
@pytest.mark.parametrize(("purpose", "attack"), [("training", "gradient"), ("counts", "counts")])
def test_the_file_itself_shows_such_a_fault(purpose, attack, monkeypatch):
    noised = Curator._noised
    monkeypatch.setattr(
        Curator, "_noised", lambda self, p, sums: sums if p == purpose else noised(self, p, sums)
    )
    monkeypatch.setattr("bayes_nbm.privacy.mechanisms.private_map.WEAKEST_SIGNAL", 0)
    monkeypatch.setattr("bayes_nbm.privacy.mechanisms.private_map.OFFSETS_SIGNAL", 0)
    summary = audited("private-map", epsilon=2).summary().set_index("attack")
    assert summary.loc[attack, "auc"] > 0.94


def test_clicks_show_in_the_choice_output_unless_it_is_private():
    clicks = examples.ratings().choices()
    plain = audit("gp-nbm", clicks, canaries=200).summary().set_index("attack")
    assert plain.loc["co-occurrence", "auc"] > 0.94
    assert audit("gp-nbm", clicks, method="private-map", epsilon=1).epsilon_lower < 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["private-map", "private-sgld", "one-sample"])
def test_each_mechanism_stays_under_its_epsilon(method):
    result = audited(method, epsilon=2)
    assert result.epsilon_lower < result.statement["epsilon"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [1, 30])
def test_a_plain_posterior_draw_is_not_private(temperature):
    result = audited("posterior", examples.model("pnbm"), temperature=temperature)
    assert result.epsilon_lower > 3


@pytest.mark.parametrize(
    "fault", [{"method": "private-map"}, {"method": "magic", "epsilon": 1}, {"targets": 0}]
)
def test_bad_set_ups_are_refused(fault):
    with pytest.raises(InputError):
        audited(**{"method": "map"} | fault)
