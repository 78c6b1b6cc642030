"""What `fit`, `sample` and `release` return."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_nbm.data import Ids, Ratings, read_items, read_pairs
from bayes_nbm.data.ids import encode
from bayes_nbm.errors import InputError
from bayes_nbm.files import StrPath
from bayes_nbm.model import Problem
from bayes_nbm.model.choice.weights import slices
from bayes_nbm.model.predictive import Predictive
from bayes_nbm.recommender import intervals, saving, similarity, transfer
from bayes_nbm.recommender.explanation import Explanation, explanation
from bayes_nbm.recommender.histories import Histories
from bayes_nbm.recommender.history_reading import given_to, read_history
from bayes_nbm.recommender.naming import barred_items, find_items, item_columns, tagged_rows
from bayes_nbm.recommender.posterior import Posterior
from bayes_nbm.recommender.prediction import Prediction, estimate, prediction
from bayes_nbm.recommender.ranking import Order, Ranking, usual_support
from bayes_nbm.recommender.similarity import Factor

if TYPE_CHECKING:
    from xarray import DataArray

logger = logging.getLogger("bayes_nbm")


class Recommender(Posterior):
    """A fitted model. It holds items only, so every question comes with a `history`: ratings
    from any source that `read_ratings` takes, or one user's ``{item or title: rating}`` or
    list of items."""

    @classmethod
    def of(cls, problem: Problem, *numbers: Any, **options: Any) -> Self:
        """`Posterior.of`, with what lists need: the problem's choice output and its items' tags."""
        posterior = super().of(problem, *numbers, **options)
        return replace(posterior, chooser=problem.chooser, tags=tagged_rows(problem.evidence.items))

    def predict(
        self, pairs: Any, history: Any, *, level: float = 0.9, probabilities: bool = False
    ) -> pd.DataFrame:
        """One row for each (user, item[, time]) of `pairs`, in order.

        `lower` and `upper` bound a new rating, whose deviation is `rating_sd`; `expected_sd` is
        that of the expected rating. `known_user` and `known_item` flag the fallbacks.
        `probabilities` adds the chance of each value of the scale, as `p_1`, `p_1.5` and so on.
        """
        pairs = read_pairs(pairs)
        if probabilities:
            self._require_stars()
        result, known = self.predicted(pairs, history)
        columns = result.columns(self.scale, level) | known
        columns |= result.probabilities() if probabilities else {}
        return pd.concat([pairs[["user", "item"]], pd.DataFrame(columns, pairs.index)], axis=1)

    def predict_draws(self, pairs: Any, history: Any) -> np.ndarray:
        """The rule's estimate under each draw, unclipped and before any habit: [draws, pairs]."""
        return self.predicted(read_pairs(pairs), history, estimate)[0].draws

    def predictive(self, pairs: Any, history: Any) -> Predictive:
        """Each rating's distribution: `mean`, `deviation`, `quantile`, `above`, `log_density` and
        `sample` and, on a discrete scale, its `values` and their `probabilities`."""
        return self.predicted(read_pairs(pairs), history)[0].rating

    def chances(self, pairs: Any, history: Any) -> pd.DataFrame:
        """For each (user, item) of `pairs`, `p_chosen` and, if the model has ratings, `p_liked`.

        An item that the model does not know has no chance of being chosen: NaN.
        """
        pairs = read_pairs(pairs)
        histories, users, items = self._asked(pairs, read_history(self, history))
        chosen = np.full(len(pairs), np.nan)
        for some in slices(*histories.choices.shape):
            rows = (some.start <= users) & (users < some.stop) & (items < len(self.item_ids))
            logits = self.choosing.logits(histories.choices.of_users(some.start, some.stop))
            chosen[rows] = expit(logits[users[rows] - some.start, items[rows]])
        table = pairs[["user", "item"]].assign(p_chosen=chosen)
        if not self.model.rated:
            return table
        rating = prediction(self, histories, users, items).rating
        return table.assign(p_liked=rating.above(self.choosing.liked_from))

    def recommend(
        self,
        history: Any,
        *,
        user: Any = None,
        n: int = 10,
        by: Order | None = None,
        candidates: Sequence[Any] | Ids | None = None,
        exclude: Sequence[Any] | Ids = (),
        tags: Sequence[str] = (),
        without_tags: Sequence[str] = (),
        min_ratings: float | None = None,
        level: float = 0.9,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The top `n` items that each user has not yet chosen.

        user: one id or a list; by default all users of `history`.
        by: the chance that an item is chosen and "liked" (the default), or just "chosen"; its
            "expected" rating, that rating's 95% "lower" bound, or a "thompson" draw of it.
        candidates, exclude: the ids or titles to choose among, and those to leave out.
        tags, without_tags: an item must have one of the first, if any, and none of the second.
        min_ratings: items with fewer in training only fill lists that would be short.
        level: the probability inside the interval of each item's rating.
        seed: repeats a Thompson draw.
        """
        _require_positive(n)
        if by is not None and by not in get_args(Order):
            raise InputError(f"rank by one of {', '.join(get_args(Order))}, not {by!r}")
        if by is None and self.order != "liked":
            logger.warning(
                "this model is from a format-1 file, so it still ranks on the expected rating; "
                "fit it again for better lists"
            )
        elif by in (None, "liked", "chosen") and self.chooser is None:
            logger.warning("this model has no choice output, so popularity stands in for it")
        order: Any = by or self.order
        if order not in ("liked", "chosen"):
            self.model.require_rated()
        histories = self._histories(history, user)
        barred = barred_items(self, candidates, exclude, tags, without_tags)
        usual = order not in ("liked", "chosen") and candidates is None
        late = self._obscure(min_ratings if usual else min_ratings or 0)
        found = Ranking(self, histories, barred, late, n, level).lists(
            order, np.random.default_rng(seed)
        )
        first = {
            "user": histories.user_ids.labels.take(found.pop("user")),
            "rank": found.pop("rank"),
        }
        return pd.DataFrame(first | item_columns(self, found.pop("item")) | found)

    def explain(
        self, item: Any, history: Any, *, user: Any = None, n: int = 10, time: float | None = None
    ) -> Explanation:
        """Why `item` (id or title) gets its rating and its place in a list, from the user's items.

        user: whose, if the history has several.
        n: how many of their items to name; the others make up the remainder.
        time: that of the rating, in epoch seconds.
        """
        _require_positive(n)
        histories = self._histories(history, user)
        if len(histories.user_ids) != 1:
            raise InputError("say which one user of the history to explain the prediction for")
        row = int(find_items(self, [item])[0])
        return explanation(self, histories, row, np.nan if time is None else time, n)

    def similar_items(
        self, item: Any, *, n: int = 10, min_ratings: float | None = None, level: float = 0.9
    ) -> pd.DataFrame:
        """The `n` items of largest s_ij, with its credible interval; `min_ratings` as above."""
        _require_positive(n)
        row, others = find_items(self, [item]), np.arange(len(self.item_ids))
        draws = similarity.layer_draws(self, row, others).sum(axis=1)[:, 0]
        order = np.lexsort((-draws.mean(axis=0), self._obscure(min_ratings)))
        best = order[order != row][:n]
        return pd.DataFrame(
            {"rank": 1 + np.arange(len(best))}
            | item_columns(self, best)
            | intervals.summary(self, draws[:, best], "similarity", level)
        )

    def similarity(self, item: Any, other: Any, *, level: float = 0.9) -> pd.DataFrame:
        """s_ij in the row ``total``, and each layer's part of it, with credible intervals."""
        rows = find_items(self, [item, other])
        parts = similarity.layer_draws(self, rows[:1], rows[1:])[:, :, 0, 0]
        names = [*similarity.layer_names(self), "total"]
        draws = np.column_stack([parts, parts.sum(axis=1)])
        return pd.DataFrame({"layer": names} | intervals.summary(self, draws, "similarity", level))

    def layer_shares(self, *, level: float = 0.9) -> pd.DataFrame:
        """Each layer's share of the similarity among the most rated items, with its interval."""
        names = similarity.layer_names(self)
        shares = intervals.summary(self, similarity.share_draws(self), "share", level)
        return pd.DataFrame({"layer": names} | shares)

    def matrix(
        self,
        items: Sequence[Any] | None = None,
        *,
        layer: str | None = None,
        of: Factor = "similarity",
    ) -> "DataArray":
        """S as a labelled array with the dimensions draw, item and other.

        items: ids or titles; by default all.
        layer: the name of one, to get its φ (Ω∘Γ) or, with `of`, its "constraint" Ω or "basis" Γ.
        """
        rows = np.arange(len(self.item_ids)) if items is None else find_items(self, list(items))
        return similarity.matrix(self, rows, layer, of)

    def choice_draws(self, item: Any, *, draws: int = 100, seed: int | None = None) -> pd.DataFrame:
        """Exact posterior draws of the regression's weights on `item`, a column for each source."""
        chooser, row = self.choosing, int(find_items(self, [item])[0])
        _require_positive(draws, "draws")
        if chooser.spread is not None and row >= len(chooser.spread.pivots):
            raise InputError(f"{item!r} was added after the fit, so it has no weights to draw")
        if chooser.spread is None:
            raise InputError(
                "exact draws need a choice output whose regression is dense; raise "
                "choice.regression.dense"
            )
        mode = chooser.layers["regression"].arrays()["weights"]
        found = chooser.spread.draws(mode, row, draws, seed)
        return pd.DataFrame(found, columns=self.item_ids.labels[: found.shape[1]])

    def with_items(self, items: Any) -> Recommender:
        """This model, serving also the new ones among `items`, from their tags, text and years."""
        return transfer.with_items(self, read_items(items))

    def save(self, path: StrPath) -> None:
        """Write one file. If this is interrupted, an earlier file at `path` stays whole."""
        saving.save(self, path)

    def _histories(self, history: Any, user: Any) -> Histories:
        ratings = read_history(self, history)
        if user is None:
            everyone = ratings if ratings.unrated is None else ratings.choices()
            return Histories.of(self, ratings, everyone.user_ids)
        users = Ids.of(user if pd.api.types.is_list_like(user) else [user])
        if not len(users):
            raise InputError("the list of users is empty")
        histories = Histories.of(self, given_to(ratings, users), users)
        _notice(histories.choices.user_counts > 0, "users have no history")
        return histories

    def _obscure(self, min_ratings: float | None) -> np.ndarray:
        counts = np.asarray(self.features.count[:-1])
        usual = 0 if self.order == "liked" else usual_support(counts)
        return counts < (usual if min_ratings is None else min_ratings)

    def _asked(
        self, pairs: pd.DataFrame, history: Ratings
    ) -> tuple[Histories, np.ndarray, np.ndarray]:
        users, user_ids = encode(pairs["user"])
        return (
            Histories.of(self, given_to(history, user_ids), user_ids),
            users,
            self.rows(pairs["item"]),
        )

    def _require_stars(self) -> None:
        self.model.require_rated()
        if self.habits is None:
            raise InputError(
                "this model has no probabilities: fit it again, with habits = true as in every "
                "preset, on ratings that differ"
            )
        if not self.habits.discrete:
            raise InputError(
                "this model's scale is continuous, so no one value has a probability; use the "
                "interval at some level or, in Python, predictive(...).above(rating)"
            )

    def predicted(
        self, pairs: pd.DataFrame, history: Any, by: Callable[..., Prediction] = prediction
    ) -> tuple[Prediction, dict[str, Any]]:
        """All that is known of pairs from `read_pairs`, and their `known_` columns."""
        self.model.require_rated()
        if len(history := read_history(self, history)):
            history.require_rated("a prediction's history")
        histories, users, items = self._asked(pairs, history)
        times = pairs["time"].to_numpy(np.float64) if "time" in pairs else None
        known = {
            "known_user": histories.ratings.user_counts[users] > 0,
            "known_item": items < len(self.item_ids),
        }
        _notice(known["known_user"], "pairs have a user without history")
        _notice(known["known_item"], "pairs have an item that the model does not know")
        return by(self, histories, users, items, times), known


def load(path: StrPath) -> Recommender:
    """Open a file that `Recommender.save` wrote."""
    return saving.load(Recommender, path)


def _notice(known: np.ndarray, problem: str) -> None:
    if not known.all():
        logger.warning(f"{(~known).sum():,} of {len(known):,} {problem}")


def _require_positive(n: int, name: str = "n") -> None:
    if not isinstance(n, Integral):
        raise InputError(f"{name} must be a whole number, not {n!r}")
    if n < 1:
        raise InputError(f"{name} must be at least 1, not {n}")
