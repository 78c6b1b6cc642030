import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_nbm as nbm
from bayes_nbm.model import Problem
from bayes_nbm.recommender import histories
from tests import examples

FRAME = examples.ratings().to_frame()
IDS = examples.ratings().item_ids.labels.tolist()
HISTORIES = st.dictionaries(st.sampled_from(IDS), st.integers(1, 5), min_size=1)


@given(HISTORIES)
def test_a_rating_never_predicts_itself(any_fit, history):
    item = next(iter(history))
    others = {other: rating for other, rating in history.items() if other != item}
    found, expected = (any_fit.predict([("u", item)], h) for h in (history, others))
    columns = ["prediction", "rating_sd", "expected_sd"]
    np.testing.assert_allclose(found[columns], expected[columns], atol=1e-4)


def test_rows_keep_their_order_and_unknowns_are_flagged(any_fit):
    user, item = FRAME["user"][0], IDS[0]
    pairs = [("new", "odd"), (user, item), ("new", item), (user, "odd"), (str(user), str(item))]
    result = any_fit.predict(pairs, FRAME)
    assert list(zip(result["user"], result["item"], strict=True)) == pairs
    assert result["known_user"].tolist() == [False, True, False, True, True]
    assert result["known_item"].tolist() == [False, True, True, False, True]
    assert result["prediction"][1] == result["prediction"][4]
    assert result["prediction"][:4].nunique() == 4
    assert (result["lower"] < result["prediction"]).all()
    assert (result["expected_sd"] < result["rating_sd"]).all()


@pytest.mark.parametrize("history", [{}, None, FRAME[:0]], ids=["typed", "none", "frame"])
def test_an_empty_history_gives_the_baseline(any_fit, history):
    found = any_fit.predict_draws([("u", IDS[0])], history)[0, 0]
    offset = any_fit.centre + any_fit.unit * float(any_fit.tables[0]["item/offset"][0])
    assert found == pytest.approx(offset, abs=0.01)


def test_no_pairs_give_no_rows(any_fit):
    assert any_fit.predict(FRAME[:0], FRAME).shape == (0, 9)


def test_batching_does_not_change_a_prediction(any_fit):
    pairs = FRAME.sample(300, random_state=0).assign(item=lambda f: f["item"].to_numpy()[::-1])
    together = any_fit.predict_draws(pairs, FRAME)[0]
    alone = [any_fit.predict_draws(pairs[k : k + 1], FRAME)[0, 0] for k in range(0, 300, 15)]
    np.testing.assert_allclose(together[::15], alone, atol=1e-5)


def test_varied_histories_do_not_recompile(any_fit, caplog):
    any_fit.recommend({IDS[0]: 4})
    with jax.log_compiles():
        for length in (2, 17, 35):
            any_fit.recommend(dict.fromkeys(IDS[:length], 4))
    assert "Compiling" not in caplog.text


def test_a_long_history_is_cut_to_its_latest_ratings(monkeypatch):
    fitted = examples.fitted("tanh-mpnbm")
    history = pd.DataFrame({"user": 1, "item": IDS[1:], "rating": np.arange(39) % 5 + 1})
    history["time"] = 1.5e9 + np.random.default_rng(0).permutation(39)
    expected = fitted.predict_draws([(1, IDS[0])], history.nlargest(8, "time"))
    monkeypatch.setattr(histories, "LONGEST_HISTORY", 8)
    np.testing.assert_array_equal(fitted.predict_draws([(1, IDS[0])], history), expected)


def test_an_unrated_item_is_predicted_from_its_side_data(any_fit):
    genres = examples.items().set_index("item")["genres"]
    alike = genres[IDS] == genres[999]
    fan, critic = ((3 + sign * (4 * alike - 2)).to_dict() for sign in (1, -1))
    liked, disliked = (any_fit.predict([(0, 999), (0, "odd")], h) for h in (fan, critic))
    gain = liked["prediction"] - disliked["prediction"]
    assert liked["known_item"][0] and gain[0] > gain[1] + 0.1


def test_several_draws_make_a_mixture():
    problem = Problem.of(examples.model("tanh-mpnbm"), examples.ratings(), examples.items())
    points = [examples.random_values(problem, seed) for seed in (0, 1)]
    first, second, both = (
        examples.without_habits(examples.at(problem, *chosen)).predict(FRAME[:20], FRAME)
        for chosen in (points[:1], points[1:], points)
    )
    inside = (first["prediction"].between(1.01, 4.99)) & (second["prediction"].between(1.01, 4.99))
    gap = (first["prediction"] - second["prediction"]) / 2
    variance = (first["rating_sd"] ** 2 + second["rating_sd"] ** 2) / 2 + gap**2
    np.testing.assert_allclose(both["prediction"][inside], (first["prediction"] - gap)[inside])
    np.testing.assert_allclose(both["rating_sd"][inside] ** 2, variance[inside], rtol=1e-5)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ({"The Flim 3": 4}, "no item.*did you mean 'Film 3, The"),
        ({3: "good"}, "not a finite"),
        ({3: 50}, "off the model's scale, 1 to 5"),
    ],
)
def test_a_mistyped_history_is_refused(any_fit, history, message):
    with pytest.raises(nbm.InputError, match=message):
        any_fit.predict([(0, 1)], history)
