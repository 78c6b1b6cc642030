"""Forms that public rating data come in, and guesses that are refused."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

from bayes_nbm.data import (
    Ids,
    Ratings,
    folds,
    read_items,
    read_pairs,
    read_ratings,
    split,
    write_table,
)
from bayes_nbm.errors import InputError

TRIPLES = [(u, i, 1 + (u * i + u) % 5) for u in range(1, 8) for i in range(1, 7) if (u + i) % 3]
FRAME = pd.DataFrame(TRIPLES, columns=["user", "item", "rating"])
PIVOT = FRAME.pivot(index="user", columns="item", values="rating")
TIMES = 1_600_000_000 + 60 * np.arange(len(FRAME))


def triples(ratings):
    users, items = ratings.user_ids.text[ratings.users], ratings.item_ids.text[ratings.items]
    return sorted(zip(map(int, users), map(int, items), ratings.values, strict=True))


def text(frame, **style):
    return frame.to_csv(index=False, **style)


def test_json_lines_feather_and_matrix_market(saved, tmp_path):
    records = [{"overall": r, "reviewerID": u, "asin": str(i), "style": {}} for u, i, r in TRIPLES]
    assert triples(read_ratings(saved("\n".join(map(json.dumps, records))))) == TRIPLES
    FRAME.to_feather(tmp_path / "r.feather")
    assert triples(read_ratings(tmp_path / "r.feather")) == TRIPLES
    top = f"%%MatrixMarket matrix coordinate integer general\n7 6 {len(FRAME)}\n"
    assert triples(read_ratings(saved(top + text(FRAME, sep=" ", header=False)))) == TRIPLES
    pattern = top.replace("integer", "pattern") + text(FRAME.iloc[:, :2], sep=" ", header=False)
    assert read_ratings(saved(pattern)).kind == "clicks"


def test_parquet_folders(saved, tmp_path):
    folder = saved("", "spark/_SUCCESS").parent
    FRAME[:9].to_parquet(folder / "part-00000.snappy.parquet")
    FRAME[9:].to_parquet(folder / "part-00001.snappy.parquet")
    assert triples(read_ratings(folder)) == TRIPLES
    FRAME.to_parquet(tmp_path / "parted", partition_cols=["rating"])
    assert triples(read_ratings(tmp_path / "parted")) == TRIPLES
    FRAME.to_parquet(folder / "test.parquet")
    with pytest.raises(InputError, match="give the path of the file itself"):
        read_ratings(folder)


def test_pivot_tables(saved):
    zeros = PIVOT.fillna(0)
    for source in PIVOT, saved(PIVOT.to_csv()):
        assert triples(read_ratings(source)) == TRIPLES
    for table in PIVOT.T, PIVOT.rename_axis(None), PIVOT.rename_axis("who"):
        for source in table, saved(table.to_csv()):
            assert triples(read_ratings(source, wide=True)) == TRIPLES
    for source in zeros, saved(zeros.to_csv()):
        assert triples(read_ratings(source, missing=0)) == TRIPLES
        assert read_ratings(source, missing=0).unrated is None
        assert len(read_ratings(source, scale=(0, 5))) == zeros.size
        with pytest.raises(InputError, match=r"14 zeros.*--missing 0"):
            read_ratings(source)


def test_the_margins_of_a_pivot_table_are_no_user_or_item(saved):
    table = FRAME.pivot_table("rating", "user", "item", margins=True)
    assert triples(read_ratings(table)) == triples(read_ratings(saved(table.to_csv()))) == TRIPLES


def test_a_user_called_member_heads_no_wide_table(saved):
    assert len(read_ratings(saved("member,10,4,1600000000\nbob,11,3,1600000000\n"))) == 2


def test_trailing_separators_are_no_columns(saved):
    content = text(FRAME.assign(time=TIMES), header=False).replace("\n", ",,\n")
    assert triples(read_ratings(saved(content))) == TRIPLES


def test_matrices_without_names(saved):
    coded = PIVOT.fillna(99)
    counted = pd.concat([PIVOT.count(axis=1), coded], axis=1)
    from_zero = [(u - 1, i - 1, r) for u, i, r in TRIPLES]
    for source in coded.to_numpy(), saved(text(counted, header=False)):
        with pytest.raises(InputError, match=r"looks wide.*--wide.*--missing"):
            read_ratings(source)
        with pytest.raises(InputError, match="--missing 99"):
            read_ratings(source, wide=True)
        assert triples(read_ratings(source, wide=True, missing=99)) == from_zero
    with pytest.raises(InputError, match="looks wide"):
        read_ratings(np.linspace(1, 5, 30).reshape(10, 3))


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(genre=2, review=1, date="2005-03-01"),
        FRAME.assign(more=3),
        FRAME.assign(time=TIMES)[["user", "item", "time", "rating"]],
    ],
)
def test_unnamed_columns_in_doubt(saved, frame):
    path = saved(text(frame, header=False))
    with pytest.raises(InputError, match=r"first row is '1, 1, .*--columns"):
        read_ratings(path)
    chosen = {"user": 0, "item": 1, "rating": frame.columns.get_loc("rating")}
    assert triples(read_ratings(path, columns=chosen)) == TRIPLES


def test_each_read_says_what_it_took(saved, caplog):
    caplog.set_level(logging.INFO, "bayes_nbm")
    read_ratings(saved(text(FRAME, header=["userId", "movie", "stars"])))
    read_ratings(saved(text(FRAME, header=False)))
    named, assumed = caplog.records
    counts = "; 28 ratings, 7 users, 6 items, scale 1 to 5"
    assert named.message.endswith("user = 'userId', item = 'movie', rating = 'stars'" + counts)
    assert assumed.message.endswith("item = column 1, rating = column 2" + counts)
    assert (named.levelname, assumed.levelname) == ("INFO", "WARNING")


@pytest.mark.parametrize(
    ("content", "kind", "timed"),
    [
        (text(FRAME.iloc[:, :2]), "clicks", False),
        (text(FRAME.iloc[:, :2], header=False), "clicks", False),
        (text(FRAME.assign(rating=1)), "clicks", False),
        (text(FRAME.assign(rating=TIMES), header=False), "clicks", True),
        (text(FRAME.assign(rating="2024-03-15"), header=False), "clicks", True),
        (text(FRAME.assign(rating=TIMES), header=["user", "item", "timestamp"]), "clicks", True),
        (
            text(FRAME.assign(rating=FRAME.rating**6), header=["user", "item", "plays"]),
            "counts",
            False,
        ),
    ],
)
def test_clicks_and_counts(saved, tmp_path, content, kind, timed):
    read = read_ratings(saved(content + content.splitlines()[-1]))
    assert triples(read) == [(u, i, 1 if kind == "clicks" else r**6) for u, i, r in TRIPLES]
    assert (read.kind, read.times is not None) == (kind, timed)
    assert {part.kind for part in (*split(read), *next(folds(read)), read.take([0]))} == {kind}
    write_table(read.to_frame(), tmp_path / "again.csv")
    again = read_ratings(tmp_path / "again.csv")
    assert again.kind == kind and again.to_frame().equals(read.to_frame())
    assert len(read_pairs(read)) == len(TRIPLES)
    with pytest.raises(InputError, match=f"fit needs ratings, but these are {kind}"):
        read.require_rated("fit")


def test_a_scale_or_one_user_keeps_ones_as_ratings():
    assert read_ratings(FRAME.assign(rating=1), scale=(1, 5)).kind == "ratings"
    assert read_ratings(FRAME.assign(rating=1, user=1)).kind == "ratings"
    with pytest.raises(InputError, match="kind must be"):
        Ratings.from_codes([], [], [], Ids([]), Ids([]), kind="views")


def test_booleans_are_zero_and_one(saved):
    liked = FRAME.assign(rating=FRAME.rating > 3).rename(columns={"rating": "liked"})
    assert triples(read_ratings(saved(text(liked)))) == [(u, i, r > 3) for u, i, r in TRIPLES]


@pytest.mark.parametrize("code", [-1, 99, -999, "?"])
def test_unrated_rows_are_choices(saved, code):
    unrated = [(1, 2, code), (9, 1, code), (2, 77, code)]
    path = saved(
        text(
            pd.DataFrame([*TRIPLES, *unrated, (1, 1, code), (8, 1, None)], dtype=object),
            header=list(FRAME),
        )
    )
    with pytest.raises(
        InputError, match="line 30: the rating" if code == "?" else f"--missing {code}.*--scale"
    ):
        read_ratings(path)
    read = read_ratings(path, missing=code)
    assert triples(read) == TRIPLES and (read.n_users, read.n_items) == (7, 6)
    chosen = sorted((u, i, 1) for u, i, _ in TRIPLES + unrated)
    assert triples(read.choices()) == chosen
    assert list(read.choices().item_ids.text[:6]) == list(read.item_ids.text)
    assert triples(read_ratings(read.to_frame(missing=code), missing=code).choices()) == chosen
    for train, test in split(read), split(read, by="user"), next(folds(read)):
        assert sorted(triples(train.choices()) + triples(test.choices())) == chosen
        assert test.unrated is None


def with_values(values):
    return pd.DataFrame({"user": np.arange(len(values)), "item": 1, "rating": values})


@pytest.mark.parametrize("slips", [[555], [55], [11], [-40], [44, 55, 555, -999]])
def test_a_far_outlier_is_named(saved, slips):
    path = saved(text(with_values([1, 2, 3, 4, 5] * 100 + slips)))
    with pytest.raises(InputError, match=f"line 502: the rating '{slips[0]}' .*--scale"):
        read_ratings(path)
    assert len(read_ratings(path, scale=(-999, 555))) == 500 + len(slips)


@pytest.mark.parametrize(
    "values",
    [
        [0] * 600 + [*range(1, 11)] * 30,
        [5] * 990 + [1, 2, 3, 4],
        [5] * 990 + [4] * 90 + [1],
        [100] * 500 + [*range(0, 100, 5)],
        [0] * 990 + [1],
        [-1, 0, 1] * 9,
        [-1, 1] * 9,
        [-1, 0, 1, 2, 3] * 9,
        [-1, 1, 3, 5, 7] * 9,
        [-10] * 300 + list(np.linspace(-10, 10, 200)),
        list(np.random.default_rng(0).normal(size=5000)),
    ],
)
def test_real_scales_need_no_option(values):
    assert read_ratings(with_values(values)).scale == (min(values), max(values))


def test_backslash_escapes_are_named_and_then_read(saved):
    path = saved('"ISBN";"Book-Title"\n"01";"A \\"Red\\" Door"\n"02";"On \\"Salt\\""\n')
    with pytest.raises(InputError, match=r"line 2: .*backslashes.*--escape"):
        read_items(path)
    assert read_items(path, escape="\\").titles.tolist() == ['A "Red" Door', 'On "Salt"']


def test_a_stray_quote_swallows_no_rows(saved):
    items = read_items(saved('item\ttitle\n1\t"Odd" Al\n2\t"Open\n3\t12" Single\x21\n'))
    assert items.titles.tolist() == ['"Odd" Al', '"Open', '12" Single!']


def test_two_stray_quotes_far_apart_get_a_notice(saved, caplog):
    read_items(saved('item,title\n0,x\n1,"Open\n' + "2,Fine\n" * 200 + '3,12"\n'))
    assert "line 3: a quoted cell spans 202 lines" in caplog.text


def test_genres_that_spaces_divide(saved):
    items = read_items(saved("item_id:token\tclass:token_seq\n1\tWar Drama\n2\tDrama\n"))
    assert items.tag_names == ("Drama", "War")


def test_item_ids_written_another_way_are_refused():
    rated = Ids(range(1, 1200))
    with pytest.raises(InputError, match=r"no id matches.*'0001'.*'1'"):
        read_items([f"{k:04}" for k in range(1, 9)]).require_matching(rated)
    with pytest.raises(InputError, match="999 ids match only without their leading zeros"):
        read_items([f"{k:04}" for k in rated.labels]).require_matching(rated)
    read_items(["007", "8"]).require_matching(rated)


def test_ids_that_floats_have_rounded_are_refused():
    with pytest.raises(InputError, match="too large to be exact"):
        read_ratings(pd.DataFrame({"user": [2.0**53 + 2], "item": 1, "rating": 1}))


def test_a_nearly_empty_sheet_is_refused_before_it_is_filled_in(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx", engine="openpyxl") as book:
        FRAME.to_excel(book, sheet_name="ratings", index=False)
        book.sheets["ratings"]["CQ1000000"] = " "
    with pytest.raises(InputError, match="row 1,000,000 and column 95"):
        read_ratings(tmp_path / "r.xlsx")
