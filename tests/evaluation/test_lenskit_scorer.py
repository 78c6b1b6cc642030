"""LensKit's own component tests, on made-up ratings in place of its MovieLens fixtures."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import bayes_nbm as nbm

if not find_spec("lenskit"):
    pytest.skip("needs the lenskit extra", allow_module_level=True)

from lenskit import operations, testing
from lenskit.data import ItemList, from_interactions_df

from bayes_nbm.evaluation.lenskit_scorer import NeighbourhoodScorer

pytestmark = pytest.mark.slow

SMALL = {"preset_options": {"rank": 2, "audience_rank": 4, "block": 16}, "training": {"epochs": 3}}


@pytest.fixture(scope="module")
def ml_ratings():
    table = nbm.synthetic_ratings(80, 120, 2400).to_frame()
    seconds = 1e9 + np.random.default_rng(0).integers(0, 10**6, len(table))
    table = table.rename(columns={"user": "user_id", "item": "item_id"})
    return table.assign(timestamp=pd.to_datetime(seconds, unit="s"))


@pytest.fixture(scope="module")
def ml_ds(ml_ratings):
    return from_interactions_df(ml_ratings)


@pytest.fixture
def ml_100k():
    pytest.skip("accuracy is measured by the experiments")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class TestScorer(testing.BasicComponentTests, testing.ScorerTests):
    component = NeighbourhoodScorer
    config = NeighbourhoodScorer.validate_config({"model": SMALL})
    configs = ({"model": "mpnbm", "min_ratings": 5}, {"model": SMALL})

    def test_scores_are_the_librarys(self, trained_pipeline, trained_model, ml_ratings):
        items = [3, 50, 7]
        scored = operations.score(trained_pipeline, query=4, items=ItemList([*items, -1])).scores()
        pairs = pd.DataFrame({"user": 4, "item": items})
        expected = trained_model.recommender_.predict_draws(pairs, ml_ratings)[0]
        assert scored[:3] == pytest.approx(expected, abs=1e-4)
        assert np.isnan(scored[3])
