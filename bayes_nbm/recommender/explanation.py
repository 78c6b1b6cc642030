"""A predicted rating, or the score that lists an item, as a sum over the user's own items."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_nbm.model.evidence import rows_of
from bayes_nbm.model.rules.base import Terms
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.naming import item_columns
from bayes_nbm.recommender.posterior import Posterior
from bayes_nbm.recommender.prediction import prediction


@dataclass(frozen=True, eq=False)
class Explanation:
    """baseline + neighbours["contribution"].sum() + remainder = prediction, and
    baseline + layers["contribution"].sum() + link = prediction.

    That is the rating, on the user's scale. `choice` is the same for the score x̂, from which the
    chance `p_chosen` follows. A model without ratings has that score in both places.
    """

    user: Any
    item: Any
    title: str | None
    prediction: float  # without habits, before it is clipped to the scale
    baseline: float
    neighbours: pd.DataFrame  # item, title, rating, weight, contribution; the largest first
    remainder: float  # the neighbours that are not listed, and `link`
    link: float  # how far habits, the item's rarity and a tanh likelihood bend the sum
    layers: pd.DataFrame  # layer, contribution, share
    choice: Explanation | None = None
    p_chosen: float | None = None
    p_liked: float | None = None

    def to_frame(self) -> pd.DataFrame:
        """One row for each term; the contributions add up to the prediction."""
        ends = pd.DataFrame(
            {"part": ["baseline", "remainder"], "contribution": [self.baseline, self.remainder]}
        )
        neighbours = self.neighbours.astype({"item": object}).assign(part="neighbour")
        table = pd.concat([ends[:1], neighbours, ends[1:]], ignore_index=True)
        return table[["part", *self.neighbours.columns]]


def explanation(
    posterior: Posterior, histories: Histories, row: int, time: float, n: int
) -> Explanation:
    chooser, history, user = posterior.choosing, histories.choices, np.zeros(1, int)
    choice, p_liked = None, None
    if chooser.layers:
        terms = chooser.terms(history, row)
        parts = {layer: float(each.sum()) for layer, each in terms.items()}
        each = np.sum(list(terms.values()), axis=0, dtype=float)
        choice = _summed(
            posterior, histories, row, n, history.items, each, each, parts, 0, each.sum()
        )
    main = choice
    if posterior.model.rated:
        rating = prediction(posterior, histories, user, user + row).rating
        p_liked = rating.above(chooser.liked_from).item()
        main = _rating(posterior, histories, row, time, n, rating.mean.item())
    assert main is not None
    p_chosen = float(expit(chooser.logits(history)[0, row]))
    return replace(main, choice=choice, p_chosen=p_chosen, p_liked=p_liked)


def _rating(
    posterior: Posterior, histories: Histories, row: int, time: float, n: int, untimed: float
) -> Explanation:
    """`untimed` is the prediction for this pair without a time."""
    given, timed, unit = histories.ratings, not np.isnan(time), posterior.unit
    if (own := given.items == row).any():
        # A rating is predicted from the others, at its own time.
        time = given.times[own][0] if timed and given.times is not None else np.nan
        histories = Histories.of(posterior, rows_of(given, ~own), histories.user_ids)
    observed = histories.observed if timed else histories.untimed
    asked = observed.asking(np.zeros(1, int), np.array([row]), time - histories.origins)
    draws = posterior.solver.terms(observed, asked)
    drawn = Terms(*(np.array(part, np.float64) for part in zip(*draws, strict=True)))
    names = [layer.name for layer in posterior.model.layers]
    parts = dict(zip(names, (unit * drawn.layer_parts.mean(axis=0)).tolist(), strict=True))
    neighbours = drawn.weights.mean(axis=0), unit * np.mean(drawn.weights * drawn.residuals, axis=0)
    baseline, total = (posterior.centre + unit * x.mean() for x in (drawn.baseline, drawn.mean))
    if posterior.habits is not None:
        pair = np.zeros(1, int), np.array([row]), np.array([time])
        total = prediction(posterior, histories, *pair).rating.mean.item() if timed else untimed
    return _summed(
        posterior, histories, row, n, observed.items, *neighbours, parts, baseline, total
    )


def _summed(
    posterior: Posterior,
    histories: Histories,
    row: int,
    n: int,
    items: np.ndarray,
    weights: Any,
    contributions: Any,
    parts: dict[str, float],
    baseline: Any,
    total: Any,
) -> Explanation:
    listed = np.argsort(-np.abs(contributions), kind="stable")[:n]
    listed = listed[contributions[listed] != 0]
    ratings = pd.Series(histories.ratings.values, histories.ratings.items).reindex(items[listed])
    columns = {
        "rating": ratings.to_numpy(),
        "weight": weights[listed],
        "contribution": contributions[listed],
    }
    sizes = np.array(list(parts.values()))
    layers = {
        "layer": list(parts),
        "contribution": sizes,
        "share": abs(sizes) / (abs(sizes).sum() or 1),
    }
    return Explanation(
        user=histories.user_ids.labels.tolist()[0],
        item=posterior.item_ids.labels[row : row + 1].tolist()[0],
        title=None if posterior.titles is None else posterior.titles[row],
        prediction=float(total),
        baseline=float(baseline),
        neighbours=pd.DataFrame(item_columns(posterior, items[listed]) | columns),
        remainder=float(total - baseline - contributions[listed].sum()),
        link=float(total - baseline - sizes.sum()),
        layers=pd.DataFrame(layers),
    )
