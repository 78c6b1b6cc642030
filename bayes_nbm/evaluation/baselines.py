"""What a model has to beat."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_nbm.data import Ids, Ratings
from bayes_nbm.model import Layer, Model, WeightedMean
from bayes_nbm.model.choice.choices import Choices
from bayes_nbm.model.choice.weights import Neighbours, scaled, slices, strongest
from bayes_nbm.model.compilation import in_parallel
from bayes_nbm.model.constraints import Constraint, Cosine, Pearson
from bayes_nbm.recommender.ranking import likeliest

# The ratings at zero that each offset is shrunk with, and the rounds of alternating least squares.
ITEM_SHRINKAGE, USER_SHRINKAGE, ROUNDS = 10, 15, 10
NEARLY_ZERO = 1e-6
NEAREST = 100  # neighbours of each item, for lists


def item_mean(train: Ratings, test: Ratings) -> np.ndarray:
    """For each rating of `test`, its item's mean or, of an unknown item, the overall mean."""
    mean = train.values.mean()
    by_item = _shrunk_means(train.items, train.values - mean, train.n_items, NEARLY_ZERO**2)
    return mean + _of(by_item, train.item_ids, test.item_ids)[test.items]


def offsets(train: Ratings, test: Ratings, history: Ratings | None = None) -> np.ndarray:
    """μ + b_u + b_i by ridge regression. Users' offsets come from `history`, else from `train`."""
    mean, by_user = train.values.mean(), np.zeros(train.n_users)
    for _ in range(ROUNDS):
        left = train.values - mean - by_user[train.users]
        by_item = _shrunk_means(train.items, left, train.n_items, ITEM_SHRINKAGE)
        left = train.values - mean - by_item[train.items]
        by_user = _shrunk_means(train.users, left, train.n_users, USER_SHRINKAGE)
    given = train if history is None else history
    left = given.values - mean - _of(by_item, train.item_ids, given.item_ids)[given.items]
    by_user = _shrunk_means(given.users, left, given.n_users, USER_SHRINKAGE)
    users = _of(by_user, given.user_ids, test.user_ids)[test.users]
    items = _of(by_item, train.item_ids, test.item_ids)[test.items]
    return np.clip(mean + users + items, *train.scale)


def fixed_pearson(neighbours: int = 20) -> Model:
    """Classic item k-NN: the weighted-mean rule on Pearson correlations, with nothing learned."""
    return _fixed(Pearson(shrinkage=0), neighbours)


def fixed_cosine(neighbours: int = 20) -> Model:
    """The same on the cosine of ratings centred by item."""
    return _fixed(Cosine(), neighbours)


def most_popular(history: Ratings, users: Ids, n: int) -> pd.DataFrame:
    """For each of `users`, the `n` most rated items that they have not rated: user, rank, item."""
    order = np.argsort(-history.item_counts, kind="stable")
    codes = history.user_ids.codes(users)
    # So far down the order, n unseen items are certain.
    depths = np.minimum(n + np.append(history.user_counts, 0)[codes], history.n_items)
    user = np.repeat(np.arange(len(users)), depths)
    item = order[np.arange(len(user)) - np.repeat(np.cumsum(depths) - depths, depths)]
    span = np.int64(history.n_items)
    unseen = ~np.isin(codes[user] * span + item, history.users * span + history.items)
    user, item = user[unseen], item[unseen]
    rank = 1 + np.arange(len(user)) - np.searchsorted(user, user)
    lists = {"user": users.labels.take(user), "rank": rank, "item": history.item_ids.labels[item]}
    return pd.DataFrame(lists)[rank <= n].reset_index(drop=True)


def item_knn(history: Ratings, users: Ids, n: int) -> pd.DataFrame:
    """The same by item k-NN: the summed cosines between who chose the user's items and another."""
    chosen = Choices.of(history)
    x = scaled(chosen.matrix(), columns=np.maximum(chosen.item_counts, 1) ** -0.5)
    by_item, (_, n_items) = x.T.tocsr(), x.shape
    rows = in_parallel(
        lambda some: strongest(by_item[some] @ x, NEAREST + 1), slices(n_items, n_items)
    )
    cosines, nothing = Neighbours(sparse.vstack(rows, format="csr")), np.zeros(n_items, bool)
    asked = chosen.take(users.codes(history.user_ids)[chosen.users] >= 0)
    found = likeliest(
        lambda part: _or_nothing(cosines.scores(part.matrix())), asked, nothing, nothing, n
    )
    user, item = history.user_ids.labels[found["user"]], history.item_ids.labels[found["item"]]
    return pd.DataFrame({"user": user, "rank": found["rank"], "item": item})


def _or_nothing(scores: np.ndarray) -> np.ndarray:
    return np.where(scores > 0, scores, -np.inf)


def _fixed(constraint: Constraint, neighbours: int) -> Model:
    return Model(
        name=f"fixed {constraint.kind}",
        layers=(Layer(name=constraint.kind, constraint=constraint),),
        rule=WeightedMean(kappa=NEARLY_ZERO, neighbours=neighbours),
    )


def _shrunk_means(codes: np.ndarray, values: np.ndarray, size: int, zeros: float) -> np.ndarray:
    return np.bincount(codes, values, size) / (np.bincount(codes, minlength=size) + zeros)


def _of(values: np.ndarray, ids: Ids, wanted: Ids) -> np.ndarray:
    """`values` in the order of `wanted`, and zero for an id that is not among `ids`."""
    return np.r_[values, 0][ids.codes(wanted)]
