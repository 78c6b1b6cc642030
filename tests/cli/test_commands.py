"""Each command gives what the library does."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_nbm as nbm
from tests import examples

SMALL = "preset = 'tanh-mpnbm'\nrule.neighbours = 5\ntraining.epochs = 3\n"
FIXED = "layers = [{name = 'cosine', constraint = 'cosine'}]\ntraining.validation = 0\n"


@pytest.fixture
def fitted():
    return examples.fitted("tanh-mpnbm")


def test_fit_then_predict_in_input_order(cli, fitted):
    Path("small.toml").write_text(SMALL)
    result = cli("fit ratings.csv -o new.nbm --config small.toml --items items.csv --scale 1 5")
    assert (result.status, result.out) == (0, "") and "wrote new.nbm" in result.err
    pairs = [(9, 3), (2, 888), (777, 3), (777, 888), (9, 3)]
    Path("pairs.csv").write_text("".join(f"{user},{item}\n" for user, item in pairs))
    result = cli("predict new.nbm pairs.csv --history history.csv --level 0.5")
    assert "2 of 5 pairs have a user without history" in result.err
    table, expected = result.table, fitted.predict(pairs, "history.csv", level=0.5)
    assert list(table)[:5] == ["user", "item", "prediction", "lower", "upper"]
    assert table[["user", "item"]].astype(int).to_numpy().tolist() == list(map(list, pairs))
    assert table["known_user"].tolist() == [True, True, False, False, True]
    assert table["known_item"].tolist() == [True, False, True, False, True]
    np.testing.assert_allclose(table.iloc[:, 2:5], expected.iloc[:, 2:5], atol=1e-5)


def test_a_file_gets_the_same_rows_as_standard_output(cli):
    line = "predict model.nbm test.csv --history history.csv"
    printed = cli(line)
    assert cli(f"{line} -o out.csv").out == "" and Path("out.csv").read_text() == printed.out
    values = [row["prediction"] for row in cli(f"{line} --json").json]
    assert values == pytest.approx(printed.table["prediction"].tolist(), abs=1e-6)


def test_recommend_for_one_user_or_all(cli, fitted):
    everyone = cli("recommend model.nbm --history ratings.csv -n 3").table
    expected = fitted.recommend(examples.ratings(), n=3)
    assert list(everyone)[:4] == ["user", "rank", "item", "title"]
    assert everyone["title"].tolist() == expected["title"].tolist()
    one = cli("recommend model.nbm --history ratings.csv -n 3 --user 9").table
    assert one["item"].tolist() == everyone.query("user == '9'")["item"].tolist()


def test_recommend_for_a_typed_history_among_candidates(cli, fitted):
    Path("stock.txt").write_text("item\n1\n5\n6\n7\nnew\n")
    result = cli("recommend model.nbm --rate 'the film 1=5' --rate 2=1.5 --candidates stock.txt")
    expected = fitted.recommend({1: 5, 2: 1.5}, candidates=[5, 6, 7])
    assert result.table["item"].astype(int).tolist() == expected["item"].tolist()
    assert len(expected) == 3 and "left out 1 of 5" in result.err


def test_a_thompson_draw_repeats_with_its_seed(cli):
    line = "recommend model.nbm --rate 1=5 --by thompson --seed"
    assert cli(f"{line} 1").out == cli(f"{line} 1").out != cli(f"{line} 2").out


def test_similar_items_and_one_pair(cli, fitted):
    table = cli("similar model.nbm --item 4 -n 3").table
    assert table["title"].tolist() == fitted.similar_items(4, n=3)["title"].tolist()
    total = cli(f"similar model.nbm --item 4 --other {table['item'][0]} --json").json[-1]
    assert total["similarity"] == pytest.approx(table["similarity"][0], abs=1e-5)


def test_explain_adds_up_and_draws(cli, fitted):
    line = "explain model.nbm --history history.csv --user 9 --item 3 -n 2"
    parts = cli(f"{line} --json --plot why.png").json
    listed = sum(row["contribution"] for row in parts["neighbours"])
    expected = fitted.predict([(9, 3)], "history.csv")["prediction"].item()
    assert parts["baseline"] + listed + parts["remainder"] == pytest.approx(expected, abs=1e-5)
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")
    text = cli(line).out
    assert f"{parts['baseline']:.4f}" in text and parts["neighbours"][0]["title"] in text


def test_evaluate(cli, fitted):
    line = "evaluate model.nbm test.csv --history history.csv -n 5 --baselines --quartiles"
    scores, expected = (
        cli(f"{line} --json").json,
        nbm.evaluate(fitted, "test.csv", "history.csv", n=5),
    )
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["baselines"]["offsets"]["rmse"] < scores["baselines"]["item mean"]["rmse"]
    assert f"{expected['rmse']:.6g}" in cli(line).out


def test_split_puts_each_pair_in_one_file(cli):
    table = pd.read_csv("ratings.csv")
    pd.concat([table, table[:50]]).to_csv("twice.csv", index=False)
    result = cli("split twice.csv --train a.csv --test b.csv.gz --test-size 0.25 --json")
    assert result.json == {"train": 1500, "test": 500} and "50 duplicate" in result.err
    joined = pd.concat([pd.read_csv("a.csv"), pd.read_csv("b.csv.gz")])
    pd.testing.assert_frame_equal(joined.sort_values(["user", "item"], ignore_index=True), table)


def test_split_by_user_can_give_newcomers_a_history(cli):
    cli("split ratings.csv --train a.csv --test b.csv --given c.csv --by user")
    train, test, given = (pd.read_csv(name) for name in ("a.csv", "b.csv", "c.csv"))
    assert len(train) + len(test) + len(given) == 2000
    assert not {*train["user"]} & {*test["user"], *given["user"]}


def test_cv_summarises_its_folds(cli):
    Path("fixed.toml").write_text(FIXED)
    line = "cv ratings.csv --config fixed.toml -k 2 --baselines"
    errors = pd.DataFrame(cli(f"{line} --json").json).groupby("model")["rmse"].agg(list)
    assert set(errors.index) == {"custom", "item mean", "offsets", "fixed cosine", "fixed pearson"}
    assert f"{np.mean(errors['custom']):.4f}" in cli(line).out.splitlines()[-1]


def test_tune_writes_a_file_that_reproduces_its_best_trial(cli):
    Path("poor.toml").write_text(FIXED + "rule.neighbours = 1\n")
    line = "tune ratings.csv -o best.toml --config poor.toml --study study.log --json --trials"
    cli(f"{line} 1")
    errors = [trial["validation_rmse"] for trial in cli(f"{line} 2").json["trials"]]
    assert len(errors) == 2 and errors[1] < errors[0]
    assert tomllib.loads(Path("best.toml").read_text())["rule"]["neighbours"] >= 10
    cli("split ratings.csv --train a.csv --test b.csv")
    cli("fit a.csv -o best.nbm --config best.toml")
    scores = cli("evaluate best.nbm b.csv --history a.csv --json").json
    assert scores["rmse"] == pytest.approx(errors[1])


@pytest.mark.parametrize(
    ("kind", "title"),
    [
        ("curve", "Training of"),
        ("layers", "Layers of"),
        ("neighbours --item 4", "Nearest to Film 4"),
        ("calibration --test test.csv --history history.csv", "Calibration of"),
    ],
)
def test_plot(cli, kind, title):
    assert cli(f"plot {kind} model.nbm -o figure.svg").status == 0
    assert title in Path("figure.svg").read_text()


def test_info_shows_privacy_and_diagnostics(cli, fitted):
    assert cli("info model.nbm --json").json["n_items"] == 41
    assert "can reveal single ratings" in cli("info model.nbm").out
    report = {"privacy": {"delta": 1e-7}, "temperature": 0.25, "diagnostics": {"r_hat": [1.01]}}
    replace(fitted, report=report).save("other.nbm")
    lines = [line.split() for line in cli("info other.nbm").out.splitlines()]
    for expected in ["delta", "1e-07"], ["temperature", "0.25"], ["r_hat", "1.01"]:
        assert expected in lines


@pytest.mark.slow
def test_the_demo_beats_its_baselines(cli):
    result = cli("demo --movies 200 --json")
    errors = {row["model"]: row["rmse"] for row in result.json["scores"]}
    assert len(errors) == 8 and "200 most rated of its 9,066" in result.err
    assert errors["gp-nbm"] < errors["offsets"] < errors["item mean"]
    assert max(errors["mpnbm"], errors["tanh-mpnbm"], errors["pnbm"]) < errors["item mean"]
    assert len(result.json["recommendations"]) == 5
