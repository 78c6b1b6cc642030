"""One fit and prediction in a process of its own, so that imports count for everyone.

python -m experiments.contestants FUNCTION OPTIONS_AS_JSON TRAIN TEST OUTPUT
"""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd


def ours(train: pd.DataFrame, test: pd.DataFrame, model: str, **options: Any) -> Any:
    import bayes_nbm as nbm

    ratings = nbm.read_ratings(train)
    chosen = nbm.read_config(model).model if model.endswith(".toml") else model
    return nbm.fit(chosen, ratings, **options).predict(test, ratings)["prediction"]


def surprise(train: pd.DataFrame, test: pd.DataFrame, algorithm: str, **options: Any) -> Any:
    import surprise

    reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    data = surprise.Dataset.load_from_df(train[["user", "item", "rating"]], reader)
    fitted = getattr(surprise, algorithm)(verbose=False, **options).fit(data.build_full_trainset())
    return [fitted.predict(*pair).est for pair in zip(test["user"], test["item"], strict=True)]


def lenskit_pipeline(train: pd.DataFrame, scorer: str, **options: Any) -> Any:
    from lenskit.als import BiasedMFScorer
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer
    from lenskit.pipeline import topn_pipeline

    kind: Any = {"knn": ItemKNNScorer, "als": BiasedMFScorer}[scorer]
    pipeline = topn_pipeline(kind(**options), predicts_ratings=True)
    pipeline.train(from_interactions_df(_lenskit_columns(train)))
    return pipeline


def lenskit(
    train: pd.DataFrame, test: pd.DataFrame, history: pd.DataFrame | None = None, **options: Any
) -> Any:
    """With `history`, the test users' ratings come from there instead of from `train`."""
    from lenskit.data import ItemList, RecQuery

    pipeline, predictions = lenskit_pipeline(train, **options), pd.Series(np.nan, test.index)
    # LensKit fails on a history with items that it was not trained on.
    known = train[:0] if history is None else history[history["item"].isin(train["item"])]
    given = dict(list(known.groupby("user")))
    # In one process: on two cores, LensKit's worker pool takes longer to start than it saves.
    for user, rows in test.groupby("user"):
        query = RecQuery(user_id=user)
        if user in given:
            own = given[user]
            query = RecQuery(
                history_items=ItemList(own["item"].to_numpy(), rating=own["rating"].to_numpy())
            )
        items = ItemList(item_ids=rows["item"].to_numpy())
        predictions[rows.index] = pipeline.run(
            "rating-predictor", query=query, items=items
        ).scores()
    return predictions


def myfm(
    train: pd.DataFrame,
    test: pd.DataFrame,
    rank: int,
    iterations: int,
    implicit: bool,
    ordered: bool = False,
) -> Any:
    """Bayesian matrix factorisation or, with `implicit`, SVD++ with both implicit sides.
    `ordered` gives each value's probability under an ordered probit."""
    import myfm
    from scipy import sparse

    both = pd.concat([train, test])
    codes = [pd.factorize(both[side])[0] for side in ("user", "item")]
    shape = codes[0].max() + 1, codes[1].max() + 1
    rated = sparse.csr_matrix((np.ones(len(train)), [c[: len(train)] for c in codes]), shape)
    tables, groups = [], []
    for matrix in rated, rated.T.tocsr():
        parts = [sparse.identity(matrix.shape[0])]
        if implicit:
            parts.append(sparse.diags(np.maximum(matrix.getnnz(axis=1), 1) ** -0.5) @ matrix)
        tables.append(sparse.hstack(parts, format="csr"))
        groups += [part.shape[1] for part in parts]

    def blocks(rows: slice) -> list[Any]:
        return [myfm.RelationBlock(c[rows], t) for c, t in zip(codes, tables, strict=True)]

    ratings = train["rating"].to_numpy(float)
    fitted = (myfm.MyFMOrderedProbit if ordered else myfm.MyFMRegressor)(rank=rank).fit(
        None,
        np.unique(ratings, return_inverse=True)[1] if ordered else ratings,
        X_rel=blocks(slice(len(train))),
        n_iter=iterations,
        n_kept_samples=iterations - 5,
        group_shapes=groups,
    )
    predict = fitted.predict_proba if ordered else fitted.predict
    return predict(None, X_rel=blocks(slice(len(train), None)), n_workers=2)


def _lenskit_columns(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[["user", "item", "rating"]].rename(columns={"user": "user_id", "item": "item_id"})


if __name__ == "__main__":
    function, options, train_path, test_path, output = sys.argv[1:]
    frames = pd.read_csv(train_path), pd.read_csv(test_path)
    np.save(output, np.asarray(globals()[function](*frames, **json.loads(options))))
