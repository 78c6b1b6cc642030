from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayes_nbm as nbm
from bayes_nbm.cli import main
from tests import examples
from tests.privacy.releases import released

FRAME = examples.ratings().to_frame()
NOW = pd.concat(
    [FRAME, FRAME.query("item == 3").assign(item="new"), FRAME[:9].assign(user="stranger")]
)


@cache
def updated():
    news = pd.DataFrame({"item": ["new", 5], "title": ["New (1999)", None], "genres": "War"})
    return nbm.update(examples.fitted("gp-nbm"), NOW, news)


def test_new_users_and_items_are_learned_and_what_was_known_of_items_stays():
    old, new = examples.fitted("gp-nbm"), updated()
    assert new.model == old.model and set(new.item_ids.text) == {*old.item_ids.text, "new"}
    assert new.features.count[new.rows(["new"])] == old.features.count[old.rows([3])]
    for key in "item/tags32", "item/year":
        kept = [fitted.features[key][fitted.rows([0, 7, 999])] for fitted in (old, new)]
        np.testing.assert_array_equal(*kept)
    assert list(new.titles[new.rows(["new", 5])]) == ["New (1999)", old.titles[5]]
    assert {*new.rows(["new", 5, 2])} <= {*new.tags["war"]}
    assert new.rows([5]) not in new.tags["comedy"]
    twins = new.matrix([3, "new"], layer="audience", of="constraint")[0]
    assert twins[0, 1].item() == pytest.approx(twins[0, 0].item(), abs=1e-3) != 0


def test_it_goes_on_from_the_fit_and_does_less_work():
    old, new = examples.fitted("gp-nbm"), updated()
    before, after = (fitted.predict_draws(FRAME[:300], FRAME) for fitted in (old, new))
    assert 0 < np.std(after - before) < 0.1
    assert (new.report["training"]["epochs"], new.report["updates"]) == (1, 1)
    assert new.report["first_training"]["epochs"] == old.report["training"]["epochs"] == 3


def test_small_changes_add_up_to_a_whole_training():
    stale = replace(updated(), report=updated().report | {"changed_since_training": 0.19})
    assert updated().report["changed_since_training"] == pytest.approx(1 - len(FRAME) / len(NOW))
    report = nbm.update(stale, FRAME).report
    assert (report["training"]["epochs"], report["changed_since_training"]) == (3, 0)


def test_a_model_that_stopped_early_is_trained_anew_for_as_long():
    fitted = nbm.fit("pnbm", crowd := nbm.synthetic_ratings(15_000, 12, 60_000))
    once = nbm.update(fitted, crowd)
    twice = nbm.update(once, crowd)
    assert twice.report["training"]["epochs"] == fitted.report["best_epoch"] > 0
    np.testing.assert_array_equal(*(f.draws["pair/ones.gamma"] for f in (once, twice)))
    assert twice.calibration == fitted.calibration != 1
    untrained = replace(fitted, report=fitted.report | {"best_epoch": 0})
    assert nbm.update(untrained, crowd).report["best_epoch"] > 0


def test_a_model_of_pairs_keeps_the_tags_of_items_that_the_new_data_leave_out():
    old = examples.fitted("tanh-mpnbm")
    new = nbm.update(old, NOW, pd.DataFrame({"item": ["new"], "genres": "War"}), epochs=0)
    tags = (m.matrix([0, 2, 3, 4], layer="tags", of="constraint") for m in (old, new))
    np.testing.assert_array_equal(*tags)
    assert new.matrix([2, "new"], layer="tags", of="constraint")[0, 0, 1] > 0.5


def test_clicks_are_updated_to_what_a_fit_gives():
    clicks = NOW[["user", "item"]]
    found = nbm.update(nbm.fit("gp-nbm", clicks[:1500]), clicks).recommend([3])
    pd.testing.assert_frame_equal(found, nbm.fit("gp-nbm", clicks).recommend([3]))


@pytest.mark.parametrize(
    ("name", "ratings", "message"),
    [
        ("gp-nbm", FRAME[:100], "give all of them"),
        ("gp-nbm", FRAME.drop(columns="time"), "minute.* their data again"),
        ("gp-nbm", FRAME[["user", "item"]], "these are clicks"),
        ("gp-nbm", FRAME.assign(rating=20 * FRAME["rating"]), "the model's scale is 1 to 5"),
        ("gp-nbm", None, "give the ratings"),
    ],
)
def test_data_that_would_spoil_the_model_are_refused(name, ratings, message):
    with pytest.raises(nbm.InputError, match=message):
        nbm.update(examples.fitted(name), ratings)


def test_releases_and_samples_are_refused():
    with pytest.raises(nbm.InputError, match="would spend privacy"):
        nbm.update(released(epsilon=1), FRAME)
    with pytest.raises(nbm.InputError, match="start=fitted"):
        nbm.update(replace(examples.fitted("gp-nbm"), report={"method": "nuts"}), FRAME)


def test_the_command_replaces_its_model_and_adds_items_without_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples.fitted("gp-nbm").save("m.nbm")
    nbm.write_table(FRAME, "ratings.csv")
    nbm.write_table(pd.DataFrame({"item": ["new"], "genres": "War"}), "new.csv")
    assert main(["update", "m.nbm", "-o", "m.nbm", "--items", "new.csv"]) == 0
    assert "updates" not in nbm.load("m.nbm").report
    assert main(["update", "m.nbm", "ratings.csv", "-o", "m.nbm"]) == 0
    fitted = nbm.load("m.nbm")
    assert fitted.report["updates"] == 1 and fitted.rows(["new"]) in fitted.tags["war"]
    assert main(["update", "m.nbm", "ratings.csv", "-o", "ratings.csv"]) == 1
