"""The models as a scorer in LensKit's pipelines. This needs the `lenskit` extra."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from lenskit.data import Dataset, ItemList, QueryInput, RecQuery
from lenskit.pipeline import Component
from lenskit.training import Trainable, TrainingOptions
from pydantic import BaseModel

from bayes_nbm.data import read_ratings
from bayes_nbm.inference.map import fit
from bayes_nbm.model.config import read_config
from bayes_nbm.progress import without_notices


class NeighbourhoodConfig(BaseModel, extra="forbid"):
    model: str | dict[str, Any] = "gp-nbm"  # a preset, or the tables of a configuration file
    items: str | None = None  # a file of item data
    min_ratings: int = 0  # an item with fewer in training gets no score
    by: Literal["expected", "liked", "chosen"] = "expected"  # the last two are for lists


class NeighbourhoodScorer(Component[ItemList], Trainable):
    """Scores are expected ratings, unclipped, given the history in the query. With `by`, and for
    interactions without ratings, they are chances as in `recommend`.

    Pipelines look that history up. As LensKit expects, an unknown item is scored NaN.
    """

    config: NeighbourhoodConfig

    def is_trained(self) -> bool:
        return hasattr(self, "recommender_")

    def train(self, data: Dataset, options: TrainingOptions | None = None) -> None:
        options = options or TrainingOptions()
        if self.is_trained() and not options.retrain:
            return
        table = data.interaction_matrix(format="pandas", original_ids=True)
        model = self.config.model
        config = read_config({"preset": model} if isinstance(model, str) else model)
        self.recommender_ = fit(
            config.model,
            read_ratings(_ratings(table, table["user_id"])),
            self.config.items,
            seed=int(options.random_generator().integers(2**32)),
            progress=False,
            **config.training,
        )

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        if not len(items):
            return ItemList(items, scores=np.zeros(0))
        rated, fitted = RecQuery.create(query).history_items, self.recommender_
        history = _ratings(rated.to_df(numbers=False), 0) if rated else None
        pairs = pd.DataFrame({"user": 0, "item": items.ids()})
        with without_notices():
            if fitted.model.rated and self.config.by == "expected":
                scores = fitted.predict_draws(pairs, history).mean(axis=0)
            else:
                chances = fitted.chances(pairs, history)
                liked = chances.get("p_liked", 1) if self.config.by == "liked" else 1
                scores = (chances["p_chosen"] * liked).to_numpy()
        rows = fitted.rows(items.ids())
        scored = rows < len(fitted.item_ids)
        scored &= fitted.features.count[rows] >= self.config.min_ratings
        return ItemList(items, scores=np.where(scored, scores, np.nan))


def _ratings(table: pd.DataFrame, users: Any) -> pd.DataFrame:
    return table.filter(["item_id", "rating", "count", "timestamp"]).assign(user_id=users)
