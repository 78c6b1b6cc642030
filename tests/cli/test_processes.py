"""What only a process of its own can show."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bayes_nbm.recommender import storage
from tests import examples

COMMAND = [sys.executable, "-m", "bayes_nbm"]


def run(line, *flags, **variables):
    inherited = {k: v for k, v in os.environ.items() if not ("JAX" in k and "CACHE" in k)}
    command = [sys.executable, *flags, *COMMAND[1:], *line.split()]
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def imported(line):
    times = run(line, "-X", "importtime").stderr
    return {row.rpartition("|")[2].strip() for row in times.splitlines()}


@pytest.mark.parametrize("line", ["--help", "fit --help", "info model.nbm"])
def test_help_and_info_import_nothing_heavy(cli, line):
    modules = imported(line)
    assert "typer" in modules and not modules & {"jax", "pandas", "scipy"}


def test_a_closed_pipe_is_quiet(cli):
    reader, writer = os.pipe()
    os.close(reader)
    for line in ["info", "model.nbm"], ["--help"]:
        done = subprocess.run([*COMMAND, *line], stdout=writer, stderr=subprocess.PIPE)
        assert done.stderr == b""
    os.close(writer)


def test_compiled_code_is_kept_where_the_user_says(cli):
    line = "similar model.nbm --item 1"
    every = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0", "BAYES_NBM_CACHE": "ours"}
    run(line, JAX_COMPILATION_CACHE_DIR="theirs", **every)
    assert list(Path("theirs").glob("*-cache")) and not Path("ours").exists()
    assert run(line, **every).stderr == ""
    assert list(Path("ours/compiled").glob("*-cache"))


@pytest.mark.slow
def test_a_cache_that_cannot_be_made_is_no_obstacle(cli):
    done = run("similar model.nbm --item 1", BAYES_NBM_CACHE="ratings.csv/inside")
    assert done.stdout.count("\n") == 11 and done.stderr == ""


@pytest.mark.slow
def test_fit_and_predict_import_no_other_features(cli):
    for line in "fit ratings.csv -o m.nbm --fast", "predict m.nbm test.csv --history history.csv":
        assert not imported(line) & {"matplotlib", "optuna", "arviz_stats", "dp_accounting", "rich"}


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["gp-nbm", "mpnbm"])
def test_the_same_seed_in_two_processes_with_string_ids(cli, preset):
    table = examples.ratings().to_frame().astype(str)
    table.assign(user="u" + table["user"], item="i" + table["item"]).to_csv("s.csv", index=False)
    lists = []
    for hashing in "12":
        run(f"fit s.csv -o {hashing}.nbm --model {preset} --fast --seed 5", PYTHONHASHSEED=hashing)
        line = f"recommend {hashing}.nbm --history s.csv --user u3 --json"
        lists.append(run(line, PYTHONHASHSEED=hashing).stdout)
    assert lists[0] == lists[1] and '"item": "i' in lists[0]
    np.testing.assert_equal(storage.read("1.nbm")[1], storage.read("2.nbm")[1])
