"""Lists ranked on the chance of choosing and liking."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import bayes_nbm as nbm
from bayes_nbm.data import Ids
from bayes_nbm.evaluation.baselines import item_knn
from tests import examples

RATINGS = examples.ratings()
IDS = RATINGS.item_ids.labels.tolist()


@cache
def crowds():
    """Each of 600 users chooses mostly among the 20 items of their own genre, of five."""
    random = np.random.default_rng(0)
    own = np.arange(600)[:, None] % 5 == np.arange(100) % 5
    user, item = np.nonzero(random.random(own.shape) < np.where(own, 0.45, 0.02))
    side = pd.DataFrame({"item": range(105), "genres": [f"Genre {k % 5}" for k in range(105)]})
    return *nbm.split(
        nbm.read_ratings(pd.DataFrame({"user": user, "item": item})), test_size=0.2
    ), side


@cache
def on_clicks():
    train, _, side = crowds()
    return nbm.fit("gp-nbm", train, side)


def test_the_default_order_is_the_chance_of_choosing_times_that_of_liking(any_fit):
    history = {IDS[0]: 5, IDS[5]: 2, IDS[9]: 4}
    lists = any_fit.recommend(history, n=99)
    assert len(lists) == 38 and lists["score"].is_monotonic_decreasing
    chances, law = any_fit.chances(lists, history), any_fit.predictive(lists, history)
    np.testing.assert_allclose(lists["score"], chances["p_chosen"] * chances["p_liked"], rtol=1e-4)
    np.testing.assert_allclose(chances["p_liked"], law.probabilities[:, 3:].sum(1), atol=1e-5)
    np.testing.assert_allclose(lists["prediction"], law.mean.clip(1, 5), atol=1e-5)
    chosen = any_fit.recommend(history, n=99, by="chosen")
    np.testing.assert_allclose(chosen["score"], np.sort(chances["p_chosen"])[::-1], rtol=1e-5)
    assert any_fit.recommend(history, n=5).equals(lists[:5])


def test_no_threshold_overrides_the_score_unless_asked_for(any_fit):
    for by in "liked", "chosen", "expected", "lower":
        assert any_fit.recommend({IDS[0]: 5}, n=99, by=by)["score"].is_monotonic_decreasing
        lists = any_fit.recommend({IDS[0]: 5}, n=99, by=by, min_ratings=40)
        rare = any_fit.features.count[any_fit.rows(lists["item"])] < 40
        assert 0 < rare.sum() < len(rare) and (np.diff(rare.astype(int)) >= 0).all()


def test_lists_find_each_users_own_crowd_and_their_chances_are_calibrated():
    train, test, _ = crowds()
    scores = nbm.evaluate(on_clicks(), test, train)
    assert (
        scores["ndcg"] > 3 * scores["popularity_ndcg"]
        and scores["ndcg"] > 0.95 * scores["knn_ndcg"]
    )
    assert scores["catalogue_coverage"] > 0.9 and "rmse" not in scores
    lists = on_clicks().recommend(train)
    hits = len(lists.merge(test.to_frame(), on=["user", "item"]))
    assert lists["score"].sum() == pytest.approx(hits, rel=0.3)


def test_an_item_that_nobody_chose_is_found_by_its_side_data():
    for genre in range(5):
        history = [genre, genre + 5, genre + 10]
        assert on_clicks().recommend(history, candidates=range(100, 105))["item"][0] == 100 + genre
    later = on_clicks().with_items(
        pd.DataFrame({"item": ["a", "b"], "genres": ["Genre 3", "Genre 1"]})
    )
    assert later.recommend([1, 6, 11], candidates=["a", "b"])["item"].tolist() == ["b", "a"]
    assert "a" in later.recommend([1], tags="genre 3", n=99)["item"].tolist()


def test_a_history_with_times_asks_what_comes_next():
    random, steps = np.random.default_rng(0), np.arange(12)
    walks = random.integers(60, size=(400, 1)) + steps
    table = {
        "user": np.arange(400).repeat(12),
        "item": walks.ravel() % 60,
        "time": np.tile(steps, 400) + 1e9,
    }
    fitted = nbm.fit("gp-nbm", pd.DataFrame(table))
    history = pd.DataFrame(
        {"user": np.repeat(["timed", "untimed"], 8), "item": np.tile(20 + steps[:8], 2)}
    )
    lists = fitted.recommend(history.assign(time=np.r_[1e9 + steps[:8], [np.nan] * 8]), n=2)
    assert lists["item"][:2].tolist() == [28, 29] and set(lists["item"][2:]) == {19, 28}


def test_a_test_that_is_not_in_the_future_is_not_asked_as_if_it_were():
    fitted = examples.fitted("tanh-mpnbm")
    for by, same in ("rating", True), ("time", False):
        history, test = nbm.split(RATINGS, test_size=0.2, by=by)
        timed, untimed = (
            nbm.evaluate(fitted, test, h, n=5) for h in (history, history.without_times())
        )
        assert (timed["ndcg"] == untimed["ndcg"]) == same


def test_a_user_with_no_history_gets_the_most_chosen_items():
    lists = on_clicks().recommend(crowds()[0], user="new", n=3)
    assert (
        lists["item"].tolist() == np.argsort(-crowds()[0].item_counts, kind="stable")[:3].tolist()
    )


def test_unrated_choices_are_learned_from_and_never_listed():
    frame = RATINGS.without_times().to_frame()
    marked = frame.assign(rating=frame["rating"].where(frame["item"] % 4 > 0, -1))
    ratings = nbm.read_ratings(marked, missing=-1)
    fitted = nbm.fit("pnbm", ratings, epochs=0, validation=0)
    counts = fitted.chooser.counts[fitted.rows(IDS)]
    np.testing.assert_allclose(counts / counts.sum(), RATINGS.item_counts / len(RATINGS))
    lists = fitted.recommend(ratings, user=ratings.user_ids.labels[:20], n=99)
    assert lists.merge(frame, on=["user", "item"]).empty and (lists["item"] % 4 == 0).any()


def test_counts_weigh_a_history():
    random = np.random.default_rng(0)
    user, item = np.nonzero(
        random.random((800, 40)) < 0.15 + 0.35 * (np.arange(800)[:, None] % 2 == np.arange(40) % 2)
    )
    plays = pd.DataFrame(
        {"user": user, "item": item, "plays": np.where(user % 2 == item % 2, 50, 1)}
    )
    fitted = nbm.fit("gp-nbm", plays)
    for most in 0, 1:
        history = pd.DataFrame(
            {"user": 0, "item": range(6), "plays": np.where(np.arange(6) % 2 == most, 50, 1)}
        )
        assert set(fitted.recommend(history, n=5)["item"] % 2) == {most}


def test_filters_and_unknown_ids(any_fit, caplog):
    genres = examples.items().set_index("item")["genres"]
    lists = any_fit.recommend(
        {IDS[1]: 5, "odd": 4},
        n=99,
        exclude=[IDS[0], "odder"],
        tags=["drama", "Romance"],
        without_tags="War",
    )
    expected = genres[genres.isin(["Drama", "Comedy|Romance"])].drop(IDS[0]).index
    assert set(lists["item"]) == set(expected)
    assert "'odd'" in caplog.text and "'odder'" in caplog.text
    assert any_fit.recommend({IDS[1]: 5}, candidates=[IDS[2], "odd"])["item"].tolist() == [IDS[2]]
    with pytest.raises(nbm.InputError, match="did you mean 'drama'"):
        any_fit.recommend({IDS[1]: 5}, tags=["dramma"])


@given(
    st.dictionaries(st.sampled_from(IDS), st.integers(1, 5), min_size=1), st.sampled_from([1, 99])
)
def test_the_reasons_for_a_listing_add_up_to_its_score(history, n):
    fitted = examples.fitted("gp-nbm")
    listed = fitted.recommend(history, n=1).iloc[0]
    why = fitted.explain(listed["item"], history, n=n)
    score, (a, p, q, *b) = why.choice.prediction, fitted.chooser.mixes["any time"].link
    assert why.choice.to_frame()["contribution"].sum() == pytest.approx(score, abs=1e-6)
    assert why.choice.layers["contribution"].sum() == pytest.approx(score, abs=1e-6)
    assert set(why.choice.neighbours["item"]) <= history.keys()
    c, size = 1 + fitted.chooser.counts[fitted.rows([listed["item"]])[0]], 1 + len(history)
    logit = a * np.arcsinh(score * c**p * size**q) + b @ np.log([np.e, c, size])
    typical = np.average(np.log1p(fitted.chooser.counts), weights=fitted.chooser.counts)
    chance = expit(logit + 1.5 / len(history) * (np.log(c) - typical))
    assert (chance, why.p_liked) == pytest.approx((listed["p_chosen"], listed["p_liked"]), rel=1e-3)


def test_a_model_of_clicks_explains_and_compares_but_does_not_predict(tmp_path):
    on_clicks().save(tmp_path / "clicks.nbm")
    fitted = nbm.load(tmp_path / "clicks.nbm")
    assert fitted.recommend([0, 5]).equals(on_clicks().recommend([0, 5]))
    assert set(fitted.similar_items(3)["item"] % 5) == {3}
    why = fitted.explain(10, [0, 1, 5])
    assert set(why.neighbours["item"][:2]) == {0, 5} and why.p_liked is None
    total = fitted.similarity(0, 10).set_index("layer")["similarity"]["total"]
    assert why.neighbours.set_index("item")["contribution"][0] == pytest.approx(total, rel=1e-4)
    for ask in lambda: fitted.predict([(0, 1)], [0]), lambda: fitted.recommend([0], by="expected"):
        with pytest.raises(nbm.InputError, match="this model has no ratings"):
            ask()


def test_without_a_choice_output_popularity_stands_in(any_fit, caplog):
    lists = replace(any_fit, chooser=None).recommend({IDS[0]: 5}, n=99, by="chosen")
    counts = any_fit.features.count[any_fit.rows(lists["item"])]
    assert stats.spearmanr(lists["score"], counts)[0] == pytest.approx(1)
    assert "popularity stands in" in caplog.text


@pytest.mark.parametrize("pairs", [[(1, 1)], [(1, 1), (1, 2)], [(1, 1), (2, 1)], [(1, 1), (2, 2)]])
def test_degenerate_clicks_give_finite_lists(pairs):
    lists = nbm.fit("gp-nbm", pairs, [1, 2, 3]).recommend([1])
    assert set(lists["item"]) == {2, 3} and np.isfinite(lists["score"]).all()


def test_item_knn_sums_cosines():
    x = (
        RATINGS.to_frame().pivot(index="user", columns="item", values="rating").notna() * 1.0
    ).to_numpy()
    unit = x / np.sqrt(x.sum(axis=0))
    expected = np.argsort(-np.where(x, -1, x @ unit.T @ unit))[:9, :3]
    found = item_knn(RATINGS.choices(), Ids(range(9)), 3)
    assert found["item"].tolist() == expected.ravel().tolist()


@pytest.mark.parametrize(
    "basket",
    [(1, 6), {1, 6}, range(1, 7, 5), {1: 0, 6: 0}.keys(), pd.Series([1, 6], name="item_id")],
    ids=lambda basket: type(basket).__name__,
)
def test_any_collection_of_items_is_a_basket(basket):
    lists = on_clicks().recommend(basket, tags=None, exclude=None)
    pd.testing.assert_frame_equal(lists, on_clicks().recommend([1, 6]))


def test_an_empty_basket_gets_popular_items_and_a_doubtful_one_a_message():
    popular = on_clicks().rows(on_clicks().recommend([])["item"])
    counts = on_clicks().chooser.counts
    assert counts[popular].tolist() == sorted(counts)[:-11:-1]
    with pytest.raises(nbm.InputError, match="tolist"):
        on_clicks().recommend(pd.Series([1, 6]))
    with pytest.raises(nbm.InputError, match="whole number"):
        on_clicks().recommend([1], n=2.5)


@pytest.mark.parametrize("text", ["item\n1\n6\n", "Title\nFilm, The 1\nFilm, The 6\n"])
def test_a_file_with_one_column_is_a_basket(text, tmp_path):
    titles = np.array([f"Film, The {id}" for id in on_clicks().item_ids.labels], object)
    (path := tmp_path / "seen.csv").write_text(text)
    lists = replace(on_clicks(), titles=titles).recommend(path)
    assert lists["item"].tolist() == on_clicks().recommend([1, 6])["item"].tolist()


def test_typed_counts_are_read_as_a_table_of_them_is():
    table = RATINGS.without_times().to_frame().rename(columns={"rating": "count"})
    fitted, plays = nbm.fit("gp-nbm", table), {1: 500, 2: 1, 3: 1}
    own = pd.DataFrame({"user": 0, "item": list(plays), "count": list(plays.values())})
    typed, stored, plain = (fitted.recommend(h)["score"] for h in (plays, own, list(plays)))
    assert typed.equals(stored) and not typed.equals(plain)


def test_a_user_who_rated_nothing_still_gets_a_list(any_fit):
    rows = [(1, 1, 5), (1, 2, 2), (2, 3, -1), (2, 4, -1)]
    assert set(any_fit.recommend(nbm.read_ratings(rows, missing=-1))["user"]) == {1, 2}


def test_liking_means_the_same_without_a_choice_output(any_fit):
    pairs, history = [(0, item) for item in IDS[3:]], {IDS[0]: 5, IDS[1]: 2}
    both = [m.chances(pairs, history)["p_liked"] for m in (any_fit, replace(any_fit, chooser=None))]
    np.testing.assert_allclose(*both)


def test_a_short_history_leans_on_popularity():
    mix, counts = on_clicks().chooser.mixes["any time"], np.array([10.0, 1000.0])
    gaps = np.diff(mix.logits(np.zeros((2, 2), np.float32), counts, np.array([[1], [100]])))
    assert gaps[0] - gaps[1] == pytest.approx(1.485 * np.log(1001 / 11), rel=1e-4)


def test_a_model_of_clicks_is_judged_on_the_same_hits_as_one_of_ratings():
    train, test = nbm.split(RATINGS, test_size=0.3)
    fitted = nbm.fit("gp-nbm", train.choices())
    assert nbm.evaluate(fitted, test, train) == nbm.evaluate(fitted, test, train, relevant=4)
