import numpy as np
import pytest

import bayes_nbm as nbm
from bayes_nbm.data import Ids
from bayes_nbm.evaluation import baselines
from tests import examples


def test_item_mean_falls_back_on_the_overall_mean():
    train = nbm.read_ratings([(1, "a", 1), (2, "a", 2), (1, "b", 6)])
    test = nbm.read_ratings([(9, "a", 0), (9, "b", 0), (9, "c", 0)])
    assert baselines.item_mean(train, test) == pytest.approx([1.5, 6, 3])


def test_offsets_solve_the_ridge_regression():
    train = examples.ratings()
    design = np.hstack([np.eye(train.n_users)[train.users], np.eye(train.n_items)[train.items]])
    shrinkages = [baselines.USER_SHRINKAGE, baselines.ITEM_SHRINKAGE]
    penalty = np.diag(np.repeat(shrinkages, [train.n_users, train.n_items]))
    mean = train.values.mean()
    solution = np.linalg.solve(design.T @ design + penalty, design.T @ (train.values - mean))
    assert baselines.offsets(train, train) == pytest.approx(mean + design @ solution, abs=1e-3)


def test_a_newcomers_offset_comes_from_their_history():
    train = nbm.read_ratings([(1, "a", 1), (2, "a", 5)])
    test, history = nbm.read_ratings([(9, "a", 0)]), nbm.read_ratings([(9, "b", 5)])
    assert baselines.offsets(train, test) == pytest.approx([3])
    assert baselines.offsets(train, test, history) == pytest.approx([3 + 2 / 16])


@pytest.mark.parametrize("n", [3, 100])
def test_most_popular_leaves_out_what_was_rated(n):
    history = examples.ratings()
    table = history.to_frame()
    order = table["item"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    users = [7, "new", 0, 149]
    expected = []
    for user in users:
        unseen = order.drop(table["item"][table["user"] == user]).index[:n]
        expected += [[user, rank, item] for rank, item in enumerate(unseen, 1)]
    assert baselines.most_popular(history, Ids(users), n).to_numpy().tolist() == expected


def test_fixed_cosine_is_classic_item_knn():
    train, test = nbm.split(examples.ratings(), test_size=0.01)
    table = train.to_frame().pivot(index="user", columns="item", values="rating")
    centred = table - table.mean()
    unit = centred.fillna(0) / np.sqrt((centred**2).sum())
    expected = []
    for user, item in test.to_frame()[["user", "item"]].to_numpy():
        rated = centred.loc[user].dropna()
        nearest = (unit[rated.index].T @ unit[item]).nlargest(3)
        shift = nearest @ rated[nearest.index] / nearest.abs().sum()
        expected.append(table[item].mean() + shift)
    fitted = nbm.fit(baselines.fixed_cosine(3), train, validation=0)
    assert fitted.predict_draws(test, train)[0] == pytest.approx(expected, abs=1e-3)
