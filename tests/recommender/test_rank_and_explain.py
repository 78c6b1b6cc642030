import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_nbm as nbm
from bayes_nbm.model import Problem
from tests import examples

RATINGS = examples.ratings()
IDS = RATINGS.item_ids.labels.tolist()


def test_lists_are_the_best_unseen_items(any_fit, monkeypatch):
    monkeypatch.setattr("bayes_nbm.recommender.ranking.CELLS_PER_BATCH", 4000)
    seen = set(RATINGS.to_frame()[["user", "item"]].itertuples(index=False, name=None))
    users, items = RATINGS.user_ids.labels, any_fit.item_ids.labels
    pairs = [(user, item) for user in users for item in items if (user, item) not in seen]
    scored = nbm.read_pairs(pairs).assign(score=any_fit.predict(pairs, RATINGS)["prediction"])
    expected = (
        scored.sort_values(["user", "score"], ascending=[True, False]).groupby("user").head(3)
    )
    found = any_fit.recommend(RATINGS, n=3, by="expected")
    assert found["user"].tolist() == expected["user"].tolist()
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-4)
    assert (found["item"].to_numpy() == expected["item"].to_numpy()).mean() > 0.99


def test_a_short_list_is_ranked_on_predictions_with_obscure_items_last(any_fit):
    found = any_fit.recommend(
        pd.DataFrame({"user": 0, "item": IDS[2:], "rating": 50}), by="expected", min_ratings=1
    )
    assert found["rank"].tolist() == [1, 2, 3]
    assert found["item"].iloc[-1] == 999 and found["title"].iloc[-1].startswith("Film 999")
    assert found["score"][0] > found["score"][1] > 4.5
    assert found["score"].equals(found["prediction"])


def test_candidates_and_titles(any_fit):
    by_id = any_fit.recommend({IDS[3]: 5}, candidates=IDS[3:6])
    by_title = any_fit.recommend({f"the film {IDS[3]}": 5}, candidates=IDS[3:6])
    assert set(by_id["item"]) == set(IDS[4:6]) and by_id.equals(by_title)
    assert any_fit.recommend({IDS[3]: 5}, candidates=IDS[3:4]).empty


def test_lower_bound_and_thompson_draws(any_fit):
    def ranked(**options):
        return any_fit.recommend({IDS[0]: 3}, n=50, **options).set_index("item").sort_index()

    mean, lower = ranked(by="expected"), ranked(by="lower")
    np.testing.assert_allclose(lower["score"], mean["score"] - 1.645 * mean["expected_sd"], 1e-5)
    assert ranked(by="thompson", seed=0)["score"].equals(ranked(by="thompson", seed=0)["score"])


def test_a_thompson_draw_is_one_draw_of_all_the_rules_estimates(any_fit):
    rated = pd.DataFrame({"item": IDS[:6], "rating": [5, 1, 4, 2, 3, 5]})
    twins = pd.DataFrame({"user": range(2000)}).merge(rated, how="cross")
    lists = examples.without_habits(any_fit).recommend(twins, n=50, by="thompson", seed=0)
    draws, mean = (
        lists.pivot(index="user", columns="item", values=c) for c in ("score", "prediction")
    )
    steps = (draws - mean) / lists.groupby("item")["expected_sd"].first()
    assert abs(steps.median()).max() < 0.15  # tanh bends the mean, and keeps the median
    assert steps.std().to_numpy() == pytest.approx(1, abs=0.12)
    # All of a user's expected ratings rest on the same six, so they rise and fall together.
    assert np.median(steps.corr()) > 0.1


def test_an_empty_history_has_no_lists(any_fit):
    for by in "expected", "lower", "thompson":
        assert any_fit.recommend(RATINGS.to_frame()[:0], by=by).shape == (0, 10)
    assert any_fit.recommend(RATINGS.to_frame()[:0]).shape == (0, 12)


def test_the_matrices_are_labelled_and_multiply_up(any_fit):
    total, chosen = any_fit.matrix(), [IDS[7], IDS[2]]
    assert total.dims == ("draw", "item", "other") and total.shape == (1, 41, 41)
    expected = any_fit.similarity(*chosen).set_index("layer")["similarity"]
    assert total.sel(item=chosen[0], other=chosen[1]).item() == pytest.approx(
        expected["total"], 1e-5
    )
    for layer in any_fit.model.layers[1:3]:
        s, omega, gamma = (
            any_fit.matrix(chosen, layer=layer.name, of=of)[0, 0, 1].item()
            for of in ("similarity", "constraint", "basis")
        )
        assert s == pytest.approx(expected[layer.name], 1e-5)
        assert s == pytest.approx(float(layer.phi(any_fit.tables[0])) * omega * gamma, 1e-5)
    with pytest.raises(nbm.InputError, match="which layer"):
        any_fit.matrix(of="basis")


def assert_adds_up(fitted, history, item, n):
    why = fitted.explain(item, history, n=n)
    expected = fitted.predict([("u", item)], history)["prediction"].item()
    assert why.prediction == pytest.approx(expected, abs=1e-4)
    assert why.to_frame()["contribution"].sum() == pytest.approx(expected, abs=1e-4)
    assert set(why.neighbours["item"]) <= history.keys() - {item}
    assert why.neighbours["rating"].tolist() == [history[j] for j in why.neighbours["item"]]
    if n >= len(history):
        assert why.remainder == pytest.approx(why.link, abs=1e-4)
    if fitted.model.likelihood.kind != "tanh":
        estimate = fitted.predict_draws([("u", item)], history).mean()
        assert why.link == pytest.approx(expected - estimate, abs=1e-4)


@given(
    history=st.dictionaries(st.sampled_from(IDS), st.integers(1, 5)),
    item=st.sampled_from(IDS),
    n=st.sampled_from([2, 50]),
)
def test_explanations_add_up(any_fit, history, item, n):
    assert_adds_up(any_fit, history, item, n)


@pytest.mark.parametrize("name", ["gp-nbm", "pnbm"])
def test_explanations_and_similarities_of_a_posterior(name):
    problem = Problem.of(examples.model(name), RATINGS, examples.items())
    points = [examples.random_values(problem, seed) for seed in range(3)]
    fitted = examples.at(problem, *points)
    for item in IDS[0], IDS[20]:
        assert_adds_up(fitted, {j: 1 + j % 5 for j in IDS[:9]}, item, 50)
    each = [
        examples.at(problem, p).similarity(IDS[0], IDS[1])["similarity"].iloc[-1] for p in points
    ]
    total = fitted.similarity(IDS[1], IDS[0]).iloc[-1]
    assert total["similarity"] == pytest.approx(np.mean(each), rel=1e-4)
    assert min(each) < total["lower"] < total["upper"] < max(each)
    assert fitted.layer_shares()["share"].sum() == pytest.approx(1)


def test_similar_items_are_the_largest_similarities(any_fit):
    found = any_fit.similar_items(IDS[0], n=3, min_ratings=0)
    others = [*IDS[1:], 999]
    totals = [any_fit.similarity(IDS[0], other)["similarity"].iloc[-1] for other in others]
    assert found["item"].tolist() == [others[k] for k in np.argsort(totals)[::-1][:3]]


def test_an_explanation_is_for_one_user(any_fit):
    with pytest.raises(nbm.InputError, match="which one user"):
        any_fit.explain(IDS[0], RATINGS)
