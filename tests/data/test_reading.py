import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array

from bayes_nbm.data import decoding, delimited, read_pairs, read_ratings
from bayes_nbm.errors import InputError

BODY = "1,007,4.5\n1,Amélie,0\n2,NA,-3\n"
CLEAN = "user,item,rating\n" + BODY
EXPECTED = [("1", "007", 4.5), ("1", "Amélie", 0), ("2", "NA", -3)]
SAVED_AS = {
    "clean": CLEAN,
    "no header": BODY,
    "no last newline": BODY.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": BODY.replace(",", "|"),
    "colons": BODY.replace(",", "::"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  1   007     4.5\n  1   Amélie  0\n  2   NA      -3\n",
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "bare decimal commas": "1;007;4,5\n1;Amélie;0,0\n2;NA;−3,0\n",
    "quoted": '"user","item","rating"\n"1","007","4,5"\n"1","Amélie",0\n"2", "NA",-3\n',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "latin-1": CLEAN.encode("latin-1"),
    "utf-16": CLEAN.encode("utf-16"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "title": "User ratings\nExported, by hand, in 2024\n\n" + CLEAN,
    "title and no header": "My ratings\n" + BODY,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "other names": "Score,note,Movie ID,User ID\n4.5,,007,1\n0,x,Amélie,1\n-3,,NA,2\n",
    "index": ",userId,movieId,rating\n0,1,007,4.5\n1,1,Amélie,0\n2,2,NA,-3\n",
    "reviews": 'user,item,rating,text\n1,007,4.5,"a\n9,9,9\n""b"""\n1,Amélie,0\n2,NA,-3,"12\n',
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(saved, rows, form):
    path = saved(SAVED_AS[form])
    assert rows(read_ratings(path)) == EXPECTED
    encoding = "latin-1" if form == "latin-1" else None
    assert rows(read_ratings(path, lenient=True, encoding=encoding)) == EXPECTED
    assert read_pairs(path).to_numpy().tolist() == [list(row[:2]) for row in EXPECTED]


@pytest.mark.parametrize("form", ["clean", "latin-1", "utf-16", "quoted", "blank rows"])
def test_files_of_many_blocks(saved, rows, monkeypatch, form):
    for module in decoding, delimited:
        monkeypatch.setattr(module, "BLOCK", 40)
    assert rows(read_ratings(saved(SAVED_AS[form]))) == EXPECTED


def test_a_quoted_cell_may_cross_blocks(saved, rows, monkeypatch):
    for module in decoding, delimited:
        monkeypatch.setattr(module, "BLOCK", 34)
    assert rows(read_ratings(saved(SAVED_AS["reviews"]))) == EXPECTED


def test_parquet_and_workbooks(tmp_path, rows):
    frame = pd.DataFrame(EXPECTED, columns=["user", "item", "rating"])
    frame.set_index("user").to_parquet(tmp_path / "r.parquet")
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame({"About": ["ratings"]}).to_excel(book, sheet_name="cover")
        frame.astype({"user": int}).to_excel(book, startrow=2, startcol=1, index=False)
    assert rows(read_ratings(tmp_path / "r.parquet")) == EXPECTED
    assert rows(read_ratings(tmp_path / "r.xlsx")) == EXPECTED


def test_a_workbook_with_a_far_off_cell_is_refused_before_it_is_filled_in(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx", engine="openpyxl") as book:
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="ratings")
        book.sheets["ratings"]["XFD1048576"] = "stray"
    with pytest.raises(InputError, match="limit"):
        read_ratings(tmp_path / "r.xlsx")


def test_frames_keep_integer_ids_and_are_left_alone(rows):
    frame = pd.DataFrame({"rating": [2.0, 1.0], "userId": [1, 1], "item": [3.0, 20.0]})
    ratings = read_ratings(frame)
    frame.loc[0, "rating"] = 9
    assert rows(ratings) == [(1, 3, 2), (1, 20, 1)]
    assert ratings.item_ids.labels.dtype == np.int64
    assert read_ratings(ratings) is ratings


def test_explicit_zeros_of_a_sparse_matrix_are_ratings(rows):
    matrix = coo_array(([0.0, 2.0], ([0, 3], [1, 2]))).tocsr()
    assert rows(read_ratings(matrix)) == [(0, 1, 0), (3, 2, 2)]


def test_chosen_columns(saved, rows):
    path = saved("a,b,c,time\n5,x,7,soon\n")
    by_name = {"user": "c", "item": "B", "rating": "a", "time": None}
    assert rows(read_ratings(path, columns=by_name)) == [("7", "x", 5)]
    by_position = {"user": 2, "item": "1", "rating": 0, "time": ""}
    assert rows(read_ratings(path, columns=by_position)) == [("7", "x", 5)]


def test_duplicates_and_empty_cells_are_counted(saved, rows, caplog):
    path = saved("user,item,rating\n1,a,1\n1,a,2\n1,a,\n2,b,NA\n")
    ratings = read_ratings(path)
    assert rows(ratings) == [("1", "a", 2)]
    assert (ratings.n_users, ratings.n_items) == (1, 1)
    assert "skipped 2 rows with an empty rating" in caplog.text
    assert "dropped 1 duplicate rating" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "\n3,a,good\n", {}, "ratings.csv, line 6: the rating 'good' is not"),
        ("1,2,inf\n1,3,4\n", {}, "line 1: the rating 'inf'"),
        ('user,item,rating,text\n1,2,3,"a\nb"\n1,3,x\n', {}, "line 4: the rating 'x'"),
        (CLEAN + ",a,1\n", {}, "line 5: the user id is missing beside item 'a'"),
        (CLEAN + "3, ,1\n", {}, "line 5: the item id is missing beside user '3'"),
        (CLEAN, {"scale": (0, 5)}, "line 4: the rating '-3' is outside the scale 0 to 5"),
        (CLEAN, {"scale": (5, 1)}, "lowest first"),
        (CLEAN + "3,a,4,5\n", {}, "line 5: '3,a,4,5' has more than 3 cells"),
        ("user;item;rating\n1;a;1,250\n", {}, "line 2: .*'1,250'.*--scale"),
        ("user,item,score,stars\n1,2,3,4\n", {}, "'score' and 'stars' .*--columns rating="),
        ("user,item,price\n1,2,3\n", {}, "no rating column among .*'price'.*--columns"),
        ("a,b,c\n1,2,3\n", {}, "no user or item or rating column"),
        ("1~2~3\n", {}, "--separator"),
        (CLEAN, {"columns": {"user": "who"}}, "'who' is not exactly one of"),
        (CLEAN, {"columns": {"person": 0}}, "no role 'person'"),
        (CLEAN, {"columns": {"user": 0, "item": 0}}, "one column two roles"),
        (CLEAN.encode("latin-1"), {"encoding": "utf-8"}, "line 3: not utf-8 text; set --encoding"),
        (CLEAN, {"encoding": "klingon"}, "not a known text encoding"),
        (b"\0\1\2" * 99, {}, "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "cannot read .*ratings.csv"),
        (b"PK\x03\x04broken", {}, "cannot read"),
        (b"PAR1\x15broken", {}, "cannot read"),
        (b"\xd0\xcf\x11\xe0broken", {}, "cannot read"),
        ("", {}, "holds no ratings"),
        ("user,item,rating\n", {}, "holds no ratings"),
    ],
)
def test_faults_are_named_in_one_line(saved, content, options, message):
    with pytest.raises(InputError, match=message) as caught:
        read_ratings(saved(content), **options)
    assert "\n" not in str(caught.value)


def test_options_settle_what_is_ambiguous(saved, rows):
    assert rows(read_ratings(saved("1;a;1,250\n"), scale=(1, 5))) == [("1", "a", 1.25)]
    assert rows(read_ratings(saved("1~2~3\n"), separator="~")) == [("1", "2", 3)]
    assert rows(read_ratings(saved("1,Я,3".encode("cp1251")), encoding="cp1251")) == [("1", "Я", 3)]


def test_an_empty_history_is_allowed_on_request(saved):
    for source in saved(""), saved("user,item,rating\n", "h.csv"), [], pd.DataFrame():
        assert len(read_ratings(source, allow_empty=True)) == 0
        assert read_pairs(source).shape == (0, 2)


def test_pairs_keep_order_repeats_and_types(saved):
    asked = [(2, "b"), (1, 7), (2, "b")]
    assert list(read_pairs(asked).itertuples(index=False, name=None)) == asked
    frame = read_pairs(saved("item,rating,user,time\nb,junk,2,5\n\nb,,2,6\n"))
    assert frame.to_dict("list") == {"user": ["2", "2"], "item": ["b", "b"], "time": [5, 6]}
    assert read_pairs(read_ratings([(1, 2, 3)])).to_dict("list") == {"user": [1], "item": [2]}
    with pytest.raises(InputError, match="row 2: the item id is missing"):
        read_pairs([(1, 2), (1, None)])
