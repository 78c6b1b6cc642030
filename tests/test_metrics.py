import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import ndcg_score

import bayes_nbm as nbm
from bayes_nbm import metrics
from bayes_nbm.model.predictive import Stars


def liked(*pairs):
    return nbm.read_ratings([(user, item, 5) for user, item in pairs])


def test_rating_scores_by_hand():
    predicted = pd.DataFrame(
        {
            "prediction": [3.0, 4.0, 2.0],
            "lower": [2.0, 3.5, 1.0],
            "upper": [4.0, 4.5, 3.0],
            "rating_sd": [1.0, 0.5, 2.0],
            "known_user": [True, False, False],
            "known_item": [True, True, False],
        }
    )
    assert metrics.rating_scores([4, 2, 2], predicted) == pytest.approx(
        {
            "rmse": np.sqrt(5 / 3),
            "mae": 1,
            "log_density": norm.logpdf([4, 2, 2], [3, 4, 2], [1, 0.5, 2]).mean(),
            "coverage": 2 / 3,
            "below": 1 / 3,
            "above": 0,
            "ratings": 3,
            "unknown_users": 2,
            "unknown_items": 1,
        }
    )


def test_probability_scores_by_hand():
    law = Stars(np.array([2.1]), np.ones(1), np.array([1.0, 2, 3]), np.array([[0.2, 0.5, 0.3]]))
    assert metrics.probability_scores(np.array([3.0]), law, (1, 3)) == pytest.approx(
        {"log_probability": np.log(0.3), "ranked_probability_score": (0.2**2 + 0.7**2) / 2}
    )


def test_ranking_scores_by_hand():
    relevant = liked((1, "x"), (1, "y"), (1, "z"), (2, "x"))
    rows = [("1", 1, "other"), ("1", 2, "y"), ("1", 3, "z"), ("2", 1, "other"), ("9", 1, "x")]
    lists = pd.DataFrame(rows, columns=["user", "rank", "item"])
    second = 1 / np.log2(3)
    assert metrics.ranking_scores(lists, relevant, 2) == pytest.approx(
        {"ndcg": second / (1 + second) / 2, "recall": 1 / 6, "precision": 1 / 4}
    )


def test_a_user_without_a_list_scores_zero():
    lists = pd.DataFrame({"user": [1], "rank": [1], "item": ["x"]})
    scores = metrics.ranking_scores(lists, liked((1, "x"), (2, "x")), 1)
    assert scores == {"ndcg": 0.5, "recall": 0.5, "precision": 0.5}


@given(st.permutations(range(8)), st.sets(st.integers(0, 7), min_size=1), st.integers(1, 10))
def test_ndcg_is_scikit_learns(order, relevant, n):
    lists = pd.DataFrame({"user": 0, "rank": range(1, 9), "item": order})
    expected = ndcg_score([[item in relevant for item in order]], [-np.arange(8)], k=n)
    scores = metrics.ranking_scores(lists, liked(*((0, item) for item in relevant)), n)
    assert scores["ndcg"] == pytest.approx(expected)
