import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_nbm.data import Ids
from bayes_nbm.errors import InputError


def test_ids_that_look_alike_stay_apart():
    ids = Ids.of(["007", "7", "034545104X", "NA", "9007199254740993", "7"])
    assert list(ids.labels) == ["7", "NA", "007", "034545104X", "9007199254740993"]
    assert ids.codes([7, "007", 9007199254740993, 9007199254740992]).tolist() == [0, 2, 4, -1]


@pytest.mark.parametrize(
    "asked",
    [
        [10, 3, None],
        ["10", "3", None],
        ["10.0", " 3 ", ""],
        np.array([10.0, 3.0, np.nan]),
        np.array(["10", "3", "x"]),
        pd.Series([10, 3, None], dtype="Int64"),
        pd.Series(["10", "3", None], dtype="category"),
    ],
)
def test_ids_match_by_text(asked):
    codes = Ids.of(np.array([10, 3])).codes(asked)
    assert codes.tolist() == [1, 0, -1]
    assert codes.dtype == np.int32


def test_one_fraction_does_not_round_large_ids():
    assert list(Ids.of([0.5, 2**53 + 1]).text) == ["0.5", "9007199254740993"]


def test_given_order_is_kept_and_extended():
    assert list(Ids([5, 2]).extended(Ids(["2", "x", "1"])).labels) == [5, 2, "x", "1"]
    assert Ids([5, 2]).extended(Ids(["2"])).labels.dtype == np.int64


def test_missing_and_repeated_ids_are_refused():
    with pytest.raises(InputError, match="position 1 is missing"):
        Ids.of(["a", None])
    with pytest.raises(InputError, match="'1' is listed twice"):
        Ids([1, "1"]).codes([1])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(2**70), 2**70)))
def test_order_ignores_row_order_and_type(numbers):
    assert Ids.of(numbers) == Ids.of([str(number) for number in reversed(numbers)])
