import gzip
import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from bayes_nbm.data import datasets, limits, read_items, read_pairs, read_ratings
from bayes_nbm.errors import InputError

MOVIELENS = {
    "ml-1m/ratings.dat": "1::10::5::978300760\n",
    "ml-1m/movies.dat": "10::Heat, The (1995)::Action|Crime\n",
    "ml-1m/README": "About",
    "__MACOSX/ml-1m/._ratings.dat": "\0",
}
RATED = [("1", "10", 5, 978300760)]


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def served(tmp_path, monkeypatch, saved):
    """The zip that a local server offers as ml-1m."""
    path = saved(zipped(MOVIELENS), "site/ml-1m.zip")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(datasets, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setitem(datasets.MD5, "ml-1m", hashlib.md5(path.read_bytes()).hexdigest())
    monkeypatch.setenv("BAYES_NBM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield path
    server.shutdown()
    server.server_close()


def test_a_data_set_is_downloaded_once(served, rows):
    assert rows(read_ratings("ml-1m")) == RATED
    served.unlink()
    assert read_items("ml-1m").titles.tolist() == ["Heat, The (1995)"]


@pytest.mark.parametrize("fault", ["truncated", "missing"])
def test_a_failed_download_is_not_kept(served, tmp_path, fault):
    if fault == "missing":
        served.unlink()
    else:
        served.write_bytes(served.read_bytes()[:50])
    with pytest.raises(InputError, match=r"fetch it by hand, then save it as .*ml-1m\.zip"):
        read_ratings("ml-1m")
    assert not list((tmp_path / "cache").glob("*"))


@pytest.mark.usefixtures("served")
def test_a_file_wins_over_the_data_set_of_its_name(saved, rows):
    saved("a,b,1\n", "ml-1m")
    assert rows(read_ratings("ml-1m")) == [("a", "b", 1)]


def test_folders_and_zips(saved, rows, tmp_path):
    for name, text in MOVIELENS.items():
        saved(text, name)
    assert rows(read_ratings(tmp_path / "ml-1m")) == RATED
    assert rows(read_ratings(saved(zipped(MOVIELENS), "by-hand.zip"))) == RATED
    assert rows(read_ratings(saved(zipped({"any.csv": "a,b,1"}), "one.zip"))) == [("a", "b", 1)]
    with pytest.raises(InputError, match=r"holds a\.csv, b\.csv"):
        read_ratings(saved(zipped({"a.csv": "", "b.csv": ""}), "two.zip"))
    with pytest.raises(InputError, match=r"should hold one file named u\.item"):
        read_items(saved(zipped({"ratings.csv": "a,b,1"}), "ratings.zip"))
    with pytest.raises(InputError, match="no such file"):
        read_ratings(tmp_path / "absent.csv")


def test_the_netflix_layout(saved, rows, tmp_path):
    blocks = ["1:\n30,4,1970-01-02\n6,3,1970-01-03\n", "2:\n6,5,1970-01-01\n"]
    expected = [("6", "1", 3, 172_800), ("6", "2", 5, 0), ("30", "1", 4, 86_400)]
    assert rows(read_ratings(saved("".join(blocks), "combined_data_1.txt"))) == expected
    for movie, block in enumerate(blocks):
        last = saved(block, f"prize/training_set/mv_{movie}.txt")
    saved("1,2003,Me, Myself\n2,NULL,Them\n", "prize/movie_titles.txt")
    assert rows(read_ratings(tmp_path / "prize")) == expected
    assert read_items(tmp_path / "prize").titles.tolist() == ["Me, Myself", "Them"]
    assert read_pairs(saved("1:\n30\n2:\n6\n")).to_numpy().tolist() == [["30", "1"], ["6", "2"]]
    assert read_pairs(saved("1:\n30,1970-01-02\n")).time.tolist() == [86_400]
    last.write_text("2:\n6,x,1970-01-01\n")
    with pytest.raises(InputError, match=r"mv_1\.txt, line 2: the rating 'x'"):
        read_ratings(tmp_path / "prize")


@pytest.mark.parametrize("pack", [gzip.compress, lambda text: zipped({"r.csv": text})])
@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_BYTES", "more than the limit of .* GiB"),
        ("ALWAYS_EXPANDED", "expands to more than 200 times"),
        ("MAX_ROWS", "limit of 5,000 rows"),
        ("MAX_CELLS", "limit of 5,000 cells"),
    ],
)
def test_limits_apply_to_what_a_file_expands_to(saved, monkeypatch, pack, limit, message):
    monkeypatch.setattr(limits, limit, 5000)
    with pytest.raises(InputError, match=message):
        read_ratings(saved(pack(b"1,2,3\n" * 50_000)))


def test_an_endless_line_is_refused(saved):
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        read_ratings(saved("1,2,3\n" + "4" * 2**21))
