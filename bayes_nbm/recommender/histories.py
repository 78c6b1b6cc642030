"""Users' own ratings, in the terms of a fitted model."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_nbm.data import Ids, Ratings
from bayes_nbm.model.batches import Observations, time_origins
from bayes_nbm.model.choice.choices import Choices
from bayes_nbm.model.evidence import rows_of
from bayes_nbm.model.rules.base import LONGEST_HISTORY
from bayes_nbm.model.tables import Array, Tables
from bayes_nbm.recommender.posterior import Posterior

logger = logging.getLogger("bayes_nbm")


@dataclass(frozen=True, eq=False)
class Histories:
    """The ratings of known items by some users, who are numbered in the order asked for."""

    user_ids: Ids
    ratings: Ratings  # all of them, by user
    observed: Observations  # of those within `LONGEST_HISTORY`
    origins: np.ndarray
    choices: Choices  # all that they chose, rated or not
    value_counts: np.ndarray  # [users, values], of a model with habits

    @classmethod
    def of(cls, posterior: Posterior, history: Ratings, user_ids: Ids, whole: bool = False) -> Self:
        """`whole` keeps even the ratings of a history that is too long to condition on."""
        ratings = _renumbered(history, user_ids, posterior.item_ids)
        choices = Choices.of(ratings)
        if ratings.kind != posterior.choosing.kind:
            choices = replace(choices, strengths=None)
        if ratings.kind != "ratings" or not posterior.model.rated:
            ratings = replace(rows_of(ratings, np.zeros(0, int)), kind="ratings")
        loadings = posterior.model.mean.loadings(posterior.features)

        def observe(ratings: Ratings) -> Observations:
            observed = Observations.of(ratings, posterior.centre, posterior.unit, loadings)
            bounds = posterior.features.get(Tables.history_range, (None, None))
            return observed._replace(values=np.clip(observed.values, *bounds))

        observed, recent = observe(ratings), ratings
        if observed.counts.max(initial=0) > LONGEST_HISTORY and not whole:
            recent = _shortened(ratings, posterior.features.count)
            observed = observe(recent)._replace(totals=observed.totals, pooled=observed.pooled)
        counts = posterior.habits.counts(ratings) if posterior.habits else np.zeros((0, 0))
        return cls(user_ids, ratings, observed, time_origins(recent), choices, counts)

    @property
    def untimed(self) -> Observations:
        """For a rating with no time. The history's times would only explain away session effects
        that such a rating may well share, which makes its prediction worse."""
        return self.observed._replace(times=None)

    def holds(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each pair is among the ratings that are conditioned on."""
        return _places(self._conditioned_keys, users, items) >= 0

    def places(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The row of each pair among all the `ratings`, or −1."""
        return _places(self._keys, users, items)

    @cached_property
    def _keys(self) -> np.ndarray:
        return _pair_keys(self.ratings.users, self.ratings.items)

    @cached_property
    def _conditioned_keys(self) -> np.ndarray:
        whole = len(self.observed.items) == len(self.ratings)
        return self._keys if whole else _pair_keys(self.observed.users, self.observed.items)


def _places(keys: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    if not len(keys):
        return np.full(len(users), -1)
    wanted = _pair_keys(users, items)
    order = np.argsort(wanted)  # In order, the searches stay in the cache.
    places = np.empty(len(wanted), int)
    places[order] = np.searchsorted(keys, wanted[order])
    return np.where(keys.take(places, mode="clip") == wanted, places, -1)


def _renumbered(history: Ratings, user_ids: Ids, item_ids: Ids) -> Ratings:
    """The rows of these users and items, with their codes."""
    users = user_ids.codes(history.user_ids)[history.users]
    rows = np.flatnonzero(users >= 0)
    items = item_ids.codes(history.item_ids)[history.items[rows]]
    if unknown := int((items < 0).sum()):
        logger.warning(
            f"{unknown:,} of {len(rows):,} {history.kind} in the history are of items that the "
            "model does not know, and were not used"
        )
    rows, items = rows[items >= 0], items[items >= 0]
    times = None if history.times is None else history.times[rows]
    ratings = Ratings.from_codes(
        users[rows], items, history.values[rows], user_ids, item_ids, times, kind=history.kind
    )
    unrated = None if history.unrated is None else _renumbered(history.unrated, user_ids, item_ids)
    return replace(ratings, unrated=unrated)


def _pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    return users.astype(np.int64) << 32 | items


def _shortened(ratings: Ratings, item_counts: Array) -> Ratings:
    """Each user's latest ratings or, without times, those of the most rated items."""
    when = np.zeros(len(ratings)) if ratings.times is None else ratings.times
    order = np.lexsort(
        (item_counts[ratings.items], np.nan_to_num(when, nan=-np.inf), ratings.users)
    )
    from_last = np.cumsum(ratings.user_counts)[ratings.users] - np.arange(len(ratings))
    kept = np.sort(order[from_last <= LONGEST_HISTORY])
    return rows_of(ratings, kept)
