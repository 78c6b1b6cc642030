"""The manual's Python examples run, and its links lead somewhere."""

import inspect
import re
from pathlib import Path

import pytest

import bayes_nbm as nbm
from tests import examples

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
QUICK = {"README.md", "architecture.md", "data.md"}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page.name in QUICK else [pytest.mark.slow])
        for page in PAGES
        if BLOCK.search(page.read_text("utf-8"))
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = examples.ratings().to_frame().rename(columns={"time": "timestamp"})
    nbm.write_table(frame, "ratings.csv")
    nbm.write_table(examples.items().rename(columns={"item": "movieId"})[:-1], "movies.csv")
    namespace = {"nbm": nbm}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)
    assert namespace.keys() - {"nbm", "__builtins__"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    named = [ROOT / name for name in re.findall(r"`((?:results|bayes_nbm|tests)/[\w/.]+)`", text)]
    assert [path for path in links + named if not path.exists() and path.name != "quick"] == []


def test_every_public_signature_can_be_read():
    """Editors and `help` evaluate annotations, which fails on a type that is imported late."""
    public = [getattr(nbm, name) for name in nbm.__all__]
    classes = [one for one in public if inspect.isclass(one)]
    methods = [m for one in classes for _, m in inspect.getmembers(one, inspect.isfunction)]
    functions = [one for one in public if inspect.isfunction(one)]
    signatures = [inspect.signature(one) for one in [*functions, *methods, nbm.Items, nbm.Ratings]]
    assert any("DataArray" in str(signature) for signature in signatures)
