import json
import shutil

import pandas as pd
import pytest

from bayes_nbm.cli import main
from bayes_nbm.privacy import sgld_epsilon
from tests import examples

RELEASE = "release ratings.csv --epsilon 1 --delta 1e-5 --scale 1 5 --catalog items.csv"
RUN = "--steps 100 --sampling-rate 1 --clip 2 --delta 1e-5"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples.ratings().to_frame().to_csv("ratings.csv", index=False)
    examples.items()[["item", "title"]].to_csv("items.csv", index=False)

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


def test_faulty_rows_reach_the_operator_but_not_the_output(run, tmp_path):
    clean = json.loads(run(f"{RELEASE} -o a.nbm --json").out)
    with (tmp_path / "ratings.csv").open("a") as file:
        file.write("x,1,99,\nx,2,awful,\nx,unlisted,3,\n,3,3,\n")
    printed = run(f"{RELEASE} -o b.nbm --json")
    assert all(word in printed.err for word in ("clipped", "unreadable", "catalogue", "missing"))
    noised = {"centre": 0, "unit": 0, "choice": 0}
    assert json.loads(printed.out) | noised == clean | noised
    assert "one user with all their ratings" in run("info b.nbm").out
    assert 1.3 < json.loads(run("budget a.nbm b.nbm --json").out)["epsilon"] < 1.6


def test_the_ratings_cannot_be_their_own_catalogue(run):
    line = RELEASE.replace("items.csv", "./ratings.csv")
    assert "must be public" in run(f"{line} -o a.nbm", 1).err


def test_the_calculator_and_its_inverse(run):
    found = json.loads(run(f"budget {RUN} --step-size 1e-3 --json").out)["epsilon"]
    assert found == sgld_epsilon(step_size=1e-3, steps=100, sampling_rate=1, clip=2, delta=1e-5)
    back = json.loads(run(f"budget {RUN} --epsilon {found} --json").out)
    assert back["step_size"] == pytest.approx(1e-3)
    assert "one of" in run(f"budget {RUN}", 1).err


def test_audit_prints_its_bound_and_writes_the_curves(run):
    line = "audit ratings.csv --method private-map --epsilon 3 --canaries 200"
    found = json.loads(run(f"{line} --roc roc.csv --json").out)
    assert found["epsilon_lower"] < found["stated_epsilon"] == 3
    curves = pd.read_csv("roc.csv").groupby("attack")["true_positive_rate"]
    assert {"canary", "membership", "gradient", "co-occurrence"} <= set(curves.groups)
    assert (curves.last() == 1).all()


def test_info_shows_only_what_ran(run):
    run(f"{RELEASE} -o a.nbm")
    lines = [line.split() for line in run("info a.nbm").out.splitlines()]
    assert ["offset_steps", "19"] in lines and ["latent_steps", "0"] in lines
    assert not {"clip", "learning_rate"} & {line[0] for line in lines}


def test_a_release_from_before_the_checks_is_not_shown_as_certified(run, pytestconfig):
    shutil.copy(pytestconfig.rootpath / "tests/fixtures/format1-private.nbm", "old.nbm")
    for line in "info old.nbm", "info old.nbm --json", "budget old.nbm":
        assert "not certified" in run(line).out
