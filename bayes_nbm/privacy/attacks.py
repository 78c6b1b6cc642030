"""Attacks on a training set-up, to measure how much it reveals of who took part."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_nbm.data import Ids, Items, Ratings, read_items, read_ratings
from bayes_nbm.data.ratings import Scale
from bayes_nbm.errors import InputError
from bayes_nbm.inference.map import fit, generator
from bayes_nbm.inference.sampling import sample
from bayes_nbm.model import Model, presets
from bayes_nbm.privacy.accounting import require_delta
from bayes_nbm.privacy.bounds import epsilon_lower_bound
from bayes_nbm.privacy.canaries import canary_scores
from bayes_nbm.privacy.mechanisms import Mechanism
from bayes_nbm.privacy.probing import Probed
from bayes_nbm.privacy.release import planned, train
from bayes_nbm.progress import without_notices
from bayes_nbm.recommender.recommender import Recommender

Trainer = Callable[[Model, Ratings, Items], Recommender]

FEWEST_USERS = 8
MOST_TARGETS = 20_000
ERROR = 0.05


@dataclass(frozen=True, eq=False)
class Audit:
    """`targets` has a row for each user attacked: the attack, whether a member, and the score."""

    targets: pd.DataFrame
    delta: float
    statement: dict[str, Any] | None  # what the set-up claims, if anything

    def roc(self) -> pd.DataFrame:
        from sklearn.metrics import roc_curve

        curves = []
        for attack, rows in self.targets.groupby("attack", sort=False):
            false, true, _ = roc_curve(rows["member"], rows["score"], drop_intermediate=False)
            rates = {"false_positive_rate": false, "true_positive_rate": true}
            curves.append(pd.DataFrame({"attack": attack} | rates))
        return pd.concat(curves, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """One row for each attack. Their bounds on ε hold together with 95% confidence."""
        attacks, rows = self.targets.groupby("attack"), []
        for attack, curve in self.roc().groupby("attack", sort=False):
            false, true = curve["false_positive_rate"], curve["true_positive_rate"]
            targets = attacks.get_group(attack)
            scores, members = targets["score"].to_numpy(), targets["member"].to_numpy()
            bound = epsilon_lower_bound(scores, members, self.delta, ERROR / len(attacks))
            rows.append(
                {
                    "attack": attack,
                    "targets": len(targets),
                    "auc": np.trapezoid(true, false),
                    "tpr_at_1_percent_fpr": true[false <= 0.01].max(),
                    "epsilon_lower": bound,
                }
            )
        return pd.DataFrame(rows)

    @property
    def epsilon_lower(self) -> float:
        """With 95% confidence, the set-up's ε at this δ is no smaller."""
        return float(self.summary()["epsilon_lower"].max())


def audit(
    model: Model | str,
    ratings: Any,
    items: Any = None,
    *,
    method: str | Mechanism | Trainer = "map",
    delta: float = 1e-5,
    scale: Scale | None = None,
    targets: int = 1000,
    canaries: int = 400,
    seed: int = 0,
    **settings: Any,
) -> Audit:
    """Train on the ratings with real `targets` and made-up `canaries` each in by a fair coin, and
    guess the coins from the model's predictions and arrays. The result is not private.

    `method` is "map", "posterior" (one plain draw), a mechanism of `release`, or a function of
    (model, ratings, items). Other keywords, such as `epsilon` or `temperature`, go to it.
    """
    require_delta(delta)
    if not (4 <= targets <= MOST_TARGETS and 4 <= canaries <= MOST_TARGETS):
        raise InputError(f"targets and canaries must each number 4 to {MOST_TARGETS:,}")
    model, random = presets.resolve(model), generator(seed)
    ratings = read_ratings(ratings, scale=scale).without_times()
    rated = ratings.kind == "ratings"
    if ratings.n_users < FEWEST_USERS or (rated and ratings.scale[0] == ratings.scale[1]):
        raise InputError(f"an audit needs {FEWEST_USERS} users or more, and ratings that differ")
    everyone, n_real = _with_canaries(ratings, canaries), ratings.n_users
    side = Items(everyone.item_ids) if items is None else read_items(items)
    side.require_matching(ratings.item_ids)
    side = side.reindex(everyone.item_ids)
    suspects = random.permutation(n_real)[: min(targets, n_real // 2) * rated]
    members, planted = random.random(len(suspects)) < 0.5, random.random(canaries) < 0.5
    trainer = _Trainer(method, delta, random, settings, planted)

    def trained(included: np.ndarray) -> Recommender:
        others = (everyone.users < n_real) & ~np.isin(everyone.users, suspects)
        return trainer(model, everyone.take(others | np.isin(everyone.users, included)), side)

    # A model without any target shows how well each would be predicted anyway.
    usual = trained(suspects[:0]) if rated else None
    fitted = trained(np.append(suspects[members], n_real + np.flatnonzero(planted)))
    scores = canary_scores(fitted, everyone.item_ids.text[ratings.n_items :])
    tables = [pd.DataFrame({"attack": k, "member": planted, "score": x}) for k, x in scores.items()]
    if usual is not None:
        theirs = everyone.take(np.isin(everyone.users, suspects))
        gains = _gains(usual, fitted, theirs)[
            theirs.user_ids.codes(everyone.user_ids.text[suspects])
        ]
        tables.insert(0, pd.DataFrame({"attack": "membership", "member": members, "score": gains}))
    table = pd.concat(tables + trainer.answers, ignore_index=True)
    if (table.groupby("attack")["member"].nunique() < 2).any():
        raise InputError("all the coins of an attack fell alike; use more targets or another seed")
    return Audit(table, delta, fitted.report.get("privacy"))


def _gains(usual: Recommender, fitted: Recommender, theirs: Ratings) -> np.ndarray:
    """How much better `fitted` predicts each user's ratings, each from their others."""
    with without_notices():
        before, after = (m.predict_draws(theirs, theirs).mean(axis=0) for m in (usual, fitted))
    gains = (theirs.values - before) ** 2 - (theirs.values - after) ** 2
    return np.append(np.bincount(theirs.users, gains) / np.sqrt(theirs.user_counts), 0)


def _with_canaries(ratings: Ratings, count: int) -> Ratings:
    """Each canary gives the top and the bottom rating to two items that no one else rates."""

    # A name longer than every real id cannot be one of them.
    def fresh(ids: Ids, number: int) -> Ids:
        digits = max(map(len, ids.text))
        return Ids([*ids.text, *(f"canary-{k:0{digits}}" for k in range(number))])

    planted = Ratings.from_codes(
        np.append(ratings.users, ratings.n_users + np.arange(2 * count) // 2),
        np.append(ratings.items, ratings.n_items + np.arange(2 * count)),
        np.append(ratings.values, np.tile(ratings.scale, count)),
        fresh(ratings.user_ids, count),
        fresh(ratings.item_ids, 2 * count),
        kind=ratings.kind,
    )
    return replace(planted, scale=ratings.scale, scale_declared=ratings.kind == "ratings")


@dataclass(eq=False)
class _Trainer:
    method: str | Mechanism | Trainer
    delta: float
    random: np.random.Generator
    settings: dict[str, Any]
    coins: np.ndarray
    answers: list[pd.DataFrame] = field(default_factory=list)  # attacks on the latest release's

    def __call__(self, model: Model, ratings: Ratings, items: Items) -> Recommender:
        method, settings = self.method, dict(self.settings)
        if callable(method):
            return method(model, ratings, items, **settings)
        if method in ("map", "posterior"):
            settings["seed"] = int(self.random.integers(2**32))
            if method == "map":
                return fit(model, ratings, items, **settings)
            one_draw: dict[str, Any] = {"chains": 1, "draws": 1, "temperature": 1.0}
            return sample(model, ratings, items, **one_draw | settings)
        if "epsilon" not in settings:
            raise InputError("the method must be map, posterior or, with an epsilon, a mechanism")
        scale = ratings.scale if ratings.kind == "ratings" else None
        public = {"epsilon": settings.pop("epsilon"), "delta": self.delta, "scale": scale}
        progress = settings.pop("progress", None)
        plan = planned(model, ratings, None, method, settings, catalog=items, **public)
        # Unseeded, as it would be published. The busiest user has a part in every query.
        busiest = int(plan.ratings.user_counts.argmax())
        curator = Probed(plan.ratings.n_users, plan.budget, busiest, self.coins)
        released = train(plan, curator, progress)
        self.answers = curator.targets()
        return released
