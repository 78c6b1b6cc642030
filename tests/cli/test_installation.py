"""The package, as users get it. This downloads its dependencies, and installs the last commit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import bayes_nbm as nbm

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.slow
def test_pip_installs_it_with_all_that_a_release_needs(run, tmp_path):
    run(sys.executable, "-m", "venv", "env")
    pip, command = tmp_path / "env/bin/pip", tmp_path / "env/bin/bayes-nbm"
    run(pip, "install", "--no-compile", CHECKOUT)
    run(pip, "check")
    nbm.write_table(nbm.synthetic_ratings(50, 40, 600).to_frame(), tmp_path / "ratings.csv")
    (tmp_path / "items.csv").write_text("item,title\n1,One\n2,Two\n3,Three\n")
    public = ["--epsilon", "1", "--delta", "1e-5", "--scale", "1", "5", "--catalog", "items.csv"]
    run(command, "release", "ratings.csv", "-o", "m.nbm", *public)
    assert len(run(command, "recommend", "m.nbm", "--rate", "1=5").splitlines()) == 3


@pytest.mark.slow
def test_a_wheel_and_a_git_url_install_and_run(run, tmp_path):
    run(sys.executable, "-m", "venv", "env")
    pip, command = tmp_path / "env/bin/pip", tmp_path / "env/bin/bayes-nbm"
    run(pip, "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
    nbm.write_table(nbm.synthetic_ratings(50, 40, 600).to_frame(), tmp_path / "ratings.csv")
    for source in *(tmp_path / "dist").glob("*.whl"), f"git+{CHECKOUT.as_uri()}":
        run(pip, "install", "--no-compile", source)
        run(command, "fit", "ratings.csv", "-o", "model.nbm", "--fast")
        rows = run(command, "recommend", "model.nbm", "--rate", "1=5", "-n", "3").splitlines()
        assert [row.split(",")[1] for row in rows] == ["rank", "1", "2", "3"]
        run(pip, "uninstall", "--yes", "bayes-nbm")
        assert not command.exists()
