import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_nbm.data import Ids, Ratings, folds, read_ratings, split, synthetic_ratings
from bayes_nbm.errors import InputError

TABLE = [("b", "y", 5), ("a", "y", 2), ("a", "x", 1), ("c", "z", 3)]


def pairs(ratings):
    return set(zip(*(ratings.to_frame()[role] for role in ("user", "item")), strict=True))


@pytest.fixture(scope="module")
def made_up():
    return synthetic_ratings(50, 40, 600)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.sampled_from([np.nan, 1, 2]))))
def test_the_latest_rating_of_a_pair_stands(events):
    latest = {}
    for row in sorted(range(len(events)), key=lambda row: np.nan_to_num(events[row][2])):
        latest[events[row][:2]] = row
    users, items, times = np.reshape(events, (-1, 3)).T
    ids = Ids("abc")
    ratings = Ratings.from_codes(users, items, np.arange(len(events)), ids, ids, times)
    assert ratings.values.tolist() == [latest[pair] for pair in sorted(latest)]


def test_take_forgets_the_other_rows(rows):
    kept = read_ratings(TABLE).take([0, 1])
    assert rows(kept) == [("a", "x", 1), ("a", "y", 2)]
    assert (kept.n_users, kept.n_items, kept.scale) == (1, 2, (1, 2))
    assert read_ratings(TABLE, scale=(0, 9)).take([0]).scale == (0, 9)
    assert len(kept.take([])) == 0


def test_counts_and_most_rated(rows):
    ratings = read_ratings(TABLE)
    assert ratings.user_counts.tolist() == [2, 1, 1]
    assert ratings.item_counts.tolist() == [1, 2, 1]
    assert rows(ratings.most_rated(1)) == [("a", "y", 2), ("b", "y", 5)]


@pytest.mark.parametrize("by", ["rating", "user", "time"])
def test_a_split_is_a_partition_that_ignores_values(made_up, by):
    ratings = replace(made_up, times=np.arange(600.0) % 7)
    train, test = split(ratings, test_size=0.2, seed=3, by=by)
    assert len(train) + len(test) == 600
    assert pairs(train) | pairs(test) == pairs(ratings)
    scrambled = replace(ratings, values=ratings.values[::-1])
    assert pairs(split(scrambled, test_size=0.2, seed=3, by=by)[1]) == pairs(test)
    assert pairs(split(ratings, test_size=0.2, seed=4, by=by)[1]) != pairs(test)


def test_sizes_of_splits(made_up):
    assert len(split(made_up)[1]) == 60
    train, test = split(made_up, by="user")
    assert (train.n_users, test.n_users) == (45, 5)


def test_a_split_by_time_holds_out_each_users_latest():
    ratings = read_ratings([(1, "a", 1, 30), (1, "b", 1, 10), (1, "c", 1, 20), (2, "a", 1, 99)])
    assert pairs(split(ratings, by="time")[1]) == {(1, "a")}


@pytest.mark.parametrize("by", ["rating", "user"])
def test_folds_test_each_rating_once(made_up, by):
    parts = list(folds(made_up, k=3, by=by))
    assert sum(len(test) for _, test in parts) == 600
    assert set().union(*(pairs(test) for _, test in parts)) == pairs(made_up)
    assert not any(pairs(train) & pairs(test) for train, test in parts)


@pytest.mark.parametrize(
    ("divide", "options", "message"),
    [
        (split, {"test_size": 1}, "between 0 and 1"),
        (split, {"by": "item"}, "choose from"),
        (split, {"by": "time"}, "needs a time column"),
        (split, {"seed": -1}, "negative"),
        (folds, {"k": 1}, "at least 2 folds"),
        (folds, {"k": 5}, "at least 5 ratings"),
    ],
)
def test_impossible_splits(divide, options, message):
    with pytest.raises(InputError, match=message):
        divide(read_ratings(TABLE), **options)


def test_synthetic_ratings_have_long_tails():
    ratings = synthetic_ratings(1000, 800, 40_000, seed=1)
    assert len(pairs(ratings)) == len(ratings) == 40_000
    assert (np.diff(ratings.users * 800 + ratings.items) > 0).all()
    assert set(ratings.values) == {1, 2, 3, 4, 5}
    assert 3.3 < ratings.values.mean() < 3.9
    for counts in ratings.user_counts, ratings.item_counts:
        assert counts.max() > 8 * np.median(counts)


def test_synthetic_ratings_are_seeded_and_may_be_dense(made_up, rows):
    assert rows(synthetic_ratings(50, 40, 600)) == rows(made_up)
    assert len(pairs(synthetic_ratings(4, 3, 12))) == 12
    with pytest.raises(InputError, match="cannot give 13 ratings"):
        synthetic_ratings(4, 3, 13)


def test_importing_loads_nothing_heavy():
    heavy = "{'jax', 'scipy', 'sklearn', 'pooch', 'charset_normalizer'}"
    script = f"import sys, bayes_nbm.data; sys.exit(str({heavy} & set(sys.modules) or '') or 0)"
    subprocess.run([sys.executable, "-c", script], check=True)
