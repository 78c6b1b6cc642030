"""Reading for a release: no cell of one user's changes the others' rows, or stops the read."""

import csv
import datetime
import decimal
import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bayes_nbm.data import Ids, read_ratings
from bayes_nbm.errors import InputError
from bayes_nbm.privacy.catalogue import on_catalogue

NAMES = ["user", "item", "rating", "time", "comment"]
POSITIONS = {"user": 0, "item": 1, "rating": 2, "time": 3}
BIG = 2**53 + 1
OTHERS = [
    (1, 1, 2, "2024-01-02", "fine"),
    (1, 1, 3, "2024-01-01", ""),
    (1, BIG, 4, "2024-01-01T10:00:00", "a, b"),
    (BIG, 7, 5, "9999-01-01", "x"),
    (BIG, 7, 1, "2001-01-01", "x"),
]
CATALOGUE = Ids([1, 7, BIG])
FORGED = "x\n" + "1,7,0.5,,x\n" * 1001
PIECES = [*",;|\t \"\n\r\0\x1f\\'{=x\ufeff", "::", "\r\n", "1\0", "3,5", "25/01/2024", "0000-01-01"]
PIECES += ["user", "item", "rating", "sep=;", "PAR1\x15", "PK\x03\x04", "BZh91AY", "5:", "9" * 5000]
PIECES += ["2024-01-01T00:00:00.123456789+02:00", "1 Jan 99999999999", "inf", "%%MatrixMarket"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
ANY_TEXT = TEXT | TEXT.map("\ud800{}".format)
ODD = [None, True, False, 0.5, np.nan, np.inf, 10**5000, b"\xff", [1], {"a": 1}, (), 1j, pd.NA]
ODD += [pd.NaT, decimal.Decimal("1.00"), datetime.date.min, np.datetime64("0000-01-01"), np.ones(2)]
OBJECTS = ANY_TEXT | st.integers(0, len(ODD) - 1).map(ODD.__getitem__)
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def added(cells):
    """Rows of a user who is none of the others, with an item and a rating that may be sound."""
    user = cells.filter(
        lambda cell: not isinstance(cell, str) or cell.strip(" \t\r\n\x1f\ufeff") != "1"
    )
    row = st.tuples(user, cells | st.just("7"), cells | st.just("4"), cells, cells)
    return st.lists(row, min_size=1, max_size=3)


def others(source, **options):
    """The other users' rows, as a release gets them."""
    read = read_ratings(source, scale=(1, 5), private=True, **options)
    listed = on_catalogue(read, CATALOGUE, (1, 5))
    users, items = listed.user_ids.text[listed.users], listed.item_ids.text[listed.items]
    rows = zip(users, items, listed.values, strict=True)
    return sorted(row for row in rows if row[0] in ("1", str(BIG)))


EXPECTED = [("1", "1", 2), ("1", str(BIG), 4), (str(BIG), "7", 1)]


def as_csv(rows, **style):
    text = io.StringIO()
    csv.writer(text, **style).writerows(rows)
    return text.getvalue().encode(errors="surrogatepass")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("private") / "table"


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("headed", [True, False])
@quick
@given(rows=added(ANY_TEXT), first=st.booleans())
@example(rows=[("u", "7", "4", "", FORGED)], first=True)
@example(rows=[("item", "user", "rating", "time", "x")], first=True)
@example(rows=[("u", "7", "4", "", "a;b;c\n" * 1_500_000)], first=True)
def test_text(path, separator, headed, rows, first):
    rows = rows + OTHERS if first else OTHERS + rows
    path.write_bytes(as_csv([NAMES] * headed + rows, delimiter=separator))
    options = {} if headed else {"separator": separator, "columns": POSITIONS}
    assert others(path, **options) == EXPECTED


@quick
@given(rows=added(TEXT))
def test_text_from_pandas(path, rows):
    frame = pd.DataFrame(rows + OTHERS, columns=NAMES, dtype=object)
    path.write_bytes(gzip.compress(frame.to_csv(lineterminator="\n").encode()))
    assert others(path) == EXPECTED


@quick
@given(rows=added(ANY_TEXT | st.sampled_from([None, True, 0.5, [1], {"a": 1}])), key=TEXT)
def test_json_lines(path, rows, key):
    records = [dict(zip([*NAMES[:4], key], row, strict=True)) for row in rows]
    records += [
        dict(zip(["userId", "movie", "score", "date"], row, strict=False)) for row in OTHERS
    ]
    path.write_text("\n".join(map(json.dumps, records)))
    assert others(path) == EXPECTED


@pytest.mark.parametrize(
    "holder",
    [
        lambda rows: rows,
        lambda rows: [dict(zip(NAMES, row, strict=True)) for row in rows],
        lambda rows: dict(zip(NAMES, map(list, zip(*rows, strict=True)), strict=True)),
        lambda rows: pd.DataFrame(rows, columns=NAMES, dtype=object),
    ],
    ids=["tuples", "records", "columns", "frame"],
)
@quick
@given(rows=added(OBJECTS))
@example(rows=[(True, True, True, True, True), ("1\0", "7\0", 1, None, None)])
def test_objects(holder, rows):
    assert others(holder(rows + OTHERS)) == EXPECTED


@pytest.mark.parametrize("kind", ["str", "category", object])
@quick
@given(rows=added(TEXT))
def test_frames_of_strings(kind, rows):
    cells = [list(map(str, row)) for row in rows + OTHERS]
    assert others(pd.DataFrame(cells, columns=NAMES, dtype="str").astype(kind)) == EXPECTED


@pytest.mark.parametrize("form", ["table", "parquet", "feather"])
@quick
@given(
    ids=st.tuples(*[st.sampled_from([None, BIG - 1, -(2**63)])] * 2),
    rating=st.none() | st.floats(),
    time=st.none() | TEXT,
    day=st.sampled_from([None, -719_528, 2**31 - 1, -(2**31)]),
)
def test_arrow(path, form, ids, rating, time, day):
    rows = [(*ids, rating, time, day)] + [(*row[:4], 0) for row in OTHERS]
    kinds = pa.int64(), pa.int64(), pa.float64(), pa.string(), pa.date32()
    table = pa.table(list(map(pa.array, zip(*rows, strict=True), kinds, strict=True)), NAMES)
    if form == "parquet":
        pq.write_table(table, path)
    elif form == "feather":
        with pa.ipc.new_file(path, table.schema) as file:
            file.write(table)
    assert others(table if form == "table" else path) == EXPECTED


@pytest.mark.parametrize("cell", [None, True, 0.5, "x" * 30_000, datetime.date(1900, 1, 1)])
def test_workbooks(tmp_path, cell):
    rows = [[cell] * 5] + [list(map(str, row)) for row in OTHERS]
    pd.DataFrame(rows, columns=NAMES, dtype=object).to_excel(tmp_path / "r.xlsx", index=False)
    assert others(tmp_path / "r.xlsx") == EXPECTED


@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("s"), pa.timestamp("ms", "Asia/Tokyo")])
def test_a_time_in_year_zero(kind):
    times = pa.array([-719_528, 1], pa.date32()).cast(kind)
    table = pa.table({"user": [2, 1], "item": [7, 7], "rating": [1, 4], "time": times})
    assert others(table) == [("1", "7", 4)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('user,item,rating\n1,2,3\n1,"2,3\n4,5,6\n', "line 3: .*stray quote"),
        ('user,item,rating\n1,"2"x,3\n', "line 2: .*stray quote"),
        ("user,item,rating,comment\n1,2,3,a\nb\n", "line 3: 'b' has fewer than 4 cells"),
        ("user,item,rating\n1,2,3,4\n", "line 2: .* more than 3 cells"),
        ("1,2,3\n4,5,6\n", "--separator and --columns user=0"),
        ("a,b,c\n1,2,3\n", "--columns user=NAME"),
        ("a,b,c\nuser,item,rating\n1,2,3\n", "--columns user=NAME"),
        ('a,b,c\n1,2,"\n' + "user;item;rating\n" * 52 + '"\n', "--columns user=NAME"),
    ],
)
def test_malformed_text_and_unknown_formats_are_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        others(saved(content))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("ratings.dat", "1::7::4::978300760\n", {}),
        ("u.data", "1\t7\t4\t978300760\n", {}),
        ("r.csv", "My ratings\n\nsep=;\nuser;item;rating\n\n;;\n1;7;4,0\n", {}),
        ("r.csv", "user,item,rating\r1,7,4\r", {}),
        ("r.csv", "a;b;c\n1;7;4\n", {"columns": {"user": "a", "item": "b", "rating": "c"}}),
        ("r.csv", "a;b;c\n1;7;4\n", {"columns": {"user": 0, "item": 1}, "separator": ";"}),
        ("r.csv", "user,7,1\n1,4,0\n2,x,\n", {"wide": True, "missing": 0}),
        ("r.txt", "7:\n1,4,2005-01-01\n", {}),
    ],
)
def test_a_header_options_or_a_name_fix_the_format(saved, name, content, options):
    assert others(saved(content, name), **options) == [("1", "7", 4)]


def test_the_kind_never_depends_on_the_values():
    ones = [(user, 1, 1) for user in range(20)]
    assert read_ratings(ones, private=True).kind == "ratings"
    assert read_ratings(ones, private=True, columns={"rating": None}).kind == "clicks"
