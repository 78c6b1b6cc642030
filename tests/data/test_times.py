import numpy as np
import pandas as pd
import pytest

from bayes_nbm.data import read_ratings
from bayes_nbm.errors import InputError

MIDNIGHT = 1_710_460_800  # 15 March 2024
DAY = 86_400


def times(cells, **options):
    frame = pd.DataFrame({"user": 1, "item": range(len(cells)), "rating": 3, "date": cells})
    return read_ratings(frame, **options).times.tolist()


SPELLINGS = [
    *(MIDNIGHT * unit for unit in (1, 10**3, 10**6, 10**9)),
    "1,710,460,800",
    "2024-03-15",
    "2024-03-15T02:00:00+02:00",
    "2024-03-15 00:00:00",
    "2024-03-15T00:00:00Z",
    "2024/3/15",
    20240315,
    45366,
    "15/03/2024",
    "3/15/24 12:00 AM",
    "15.03.2024 00:00",
    "15 Mar 2024",
    "March 15, 2024",
    pd.Timestamp("2024-03-15 01:00", tz="Europe/Paris"),
    pd.Timestamp("2024-03-15").date(),
]


@pytest.mark.parametrize("cell", SPELLINGS)
def test_one_moment_in_every_spelling(cell):
    assert times([cell]) == [MIDNIGHT]


def test_spellings_may_be_mixed_or_missing():
    assert times(SPELLINGS) == [MIDNIGHT] * len(SPELLINGS)
    np.testing.assert_equal(times(["2024-03-15", "", None]), [MIDNIGHT, np.nan, np.nan])


def test_day_and_month():
    with pytest.raises(InputError, match=r"row 1: the date '01/03/2024' .* --day-first"):
        times(["01/03/2024"])
    assert times(["01/03/2024"], day_first=True) == [MIDNIGHT - 14 * DAY]
    assert times(["03/01/2024"], day_first=False) == [MIDNIGHT - 14 * DAY]
    assert times(["01/03/2024", "15/03/2024"]) == [MIDNIGHT - 14 * DAY, MIDNIGHT]
    with pytest.raises(InputError, match="with the month first"):
        times(["15/03/2024"], day_first=False)


@pytest.mark.parametrize("cell", ["now", "March", "12:30", "2024-02-30", "31/31/2024", np.inf])
def test_unreadable_times(cell):
    with pytest.raises(InputError, match="row 1: the time"):
        times([cell])
