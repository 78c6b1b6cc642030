"""Files that released versions wrote still open, and predict what they did then.

Never rewrite a fixture. For a new format, add its files with `python -m tests.test_saved_models`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import bayes_nbm as nbm
from bayes_nbm.recommender.storage import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"
HISTORY = pd.DataFrame(
    {"user": 1, "item": [1, 2, 3], "rating": [5, 2, 4], "time": [1.5e9, 1.5e9 + 30, 1.5e9 + 900]}
)
PAIRS = pd.DataFrame({"user": [1, 1, 2, 1], "item": [4, 5, 4, 77], "time": 1.5e9 + 60})


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.csv")), ids=lambda path: path.stem)
def test_a_saved_model_predicts_as_it_did(path):
    fitted, expected = nbm.load(path.with_suffix(".nbm")), pd.read_csv(path)
    found = fitted.predict(PAIRS, HISTORY, probabilities="p_1" in expected)
    pd.testing.assert_frame_equal(found, expected, atol=1e-4, check_dtype=False)


def test_a_format_1_model_keeps_its_order_and_says_so_even_when_saved_again(tmp_path, caplog):
    old = nbm.load(FIXTURES / "format1-gp-nbm.nbm")
    old.save(tmp_path / "again.nbm")
    for fitted in old, nbm.load(tmp_path / "again.nbm"):
        caplog.clear()
        lists = fitted.recommend(HISTORY[:1], n=99)
        assert "format-1" in caplog.text
        expected = old.predict_draws(lists, HISTORY[:1])[0]
        np.testing.assert_allclose(lists["score"], expected, atol=1e-5)
        rare = old.features.count[old.rows(lists["item"])] < 25
        assert 0 < rare.sum() < len(rare) and (np.diff(rare.astype(int)) >= 0).all()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.lists")), ids=lambda path: path.stem)
def test_a_saved_model_lists_as_it_did(path):
    found, expected = nbm.load(path.with_suffix(".nbm")).recommend(HISTORY), pd.read_csv(path)
    pd.testing.assert_frame_equal(found[list(expected)], expected, atol=1e-4, check_dtype=False)


DAMAGE = {
    "missing": lambda array: None,
    "short": lambda array: array[:-1],
    "another type": lambda array: array.astype(np.float16),
    "impossible": lambda array: np.full_like(
        array, {"f": np.nan, "i": -7}.get(array.dtype.kind, 255)
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["gp-nbm", "candidates"])
def test_damage_to_any_array_of_a_file_without_a_checksum_is_named_or_harmless(
    name, damage, tmp_path
):
    source, path = FIXTURES / f"format1-{name}.nbm", tmp_path / "damaged.nbm"
    with safe_open(source, "numpy") as file:
        metadata = file.metadata()
    arrays, refused = load_file(source), 0
    for key, array in arrays.items():
        changed = {
            k: a for k, a in (arrays | {key: DAMAGE[damage](array)}).items() if a is not None
        }
        save_file(changed, path, metadata)
        try:
            loaded = nbm.load(path)
        except nbm.InputError as error:
            refused += "does not hold a model" in str(error)
        else:
            expected = pd.read_csv(source.with_suffix(".csv"))["prediction"]
            np.testing.assert_allclose(
                loaded.predict(PAIRS, HISTORY)["prediction"], expected, atol=1e-4
            )
    assert refused >= len(arrays) - 3


def test_the_present_format_has_fixtures():
    assert len(list(FIXTURES.glob(f"format{FORMAT_VERSION}-*.nbm"))) >= 7


if __name__ == "__main__":
    from tests import examples

    ratings = examples.ratings()
    ratings, items = ratings.take(ratings.items < 12), examples.items()[:12]
    jitter = np.random.default_rng(0).random(len(ratings)) * (ratings.values > 1)
    short = {"chains": 1, "draws": 3, "burn_in": 1, "thin": 1}
    private = {"epsilon": 10, "delta": 1e-5, "scale": (1, 5), "catalog": items["item"]}
    models = {name: nbm.fit(examples.model(name), ratings, items) for name in nbm.presets.PRESETS}
    models["candidates"] = nbm.fit(examples.model("mpnbm", candidates=4), ratings)
    models["sampled"] = nbm.sample(examples.model("gp-nbm"), ratings, **short)
    models["private"] = nbm.release("gp-nbm", ratings, **private)
    clicks = ratings.choices()
    models["private-clicks"] = nbm.release("gp-nbm", clicks, **private | {"scale": None})
    models["continuous"] = nbm.fit("pnbm", replace(ratings, values=ratings.values - jitter))
    models["clicks"] = nbm.fit("gp-nbm", ratings.choices(), items)
    blocks = {"choice": {"regression": {"dense": 0, "block": 8}}}
    models["blocks"] = nbm.fit(nbm.read_config(blocks).model, ratings.choices())
    for name, fitted in models.items():
        path = FIXTURES / f"format{FORMAT_VERSION}-{name}.nbm"
        if not path.exists():
            fitted.save(path)
            lists = fitted.recommend(HISTORY)[["item", "score"]]
            lists.to_csv(path.with_suffix(".lists"), index=False)
            if fitted.model.rated:
                stars = fitted.habits.discrete
                fitted.predict(PAIRS, HISTORY, probabilities=stars).to_csv(
                    path.with_suffix(".csv"), index=False
                )
