"""The numbers of a fitted model. A point estimate is a posterior with one draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np

from bayes_nbm.data import Ids
from bayes_nbm.errors import DivergenceError, InputError
from bayes_nbm.files import StrPath
from bayes_nbm.model import Model, Problem
from bayes_nbm.model.arrays import Arrays, compiled
from bayes_nbm.recommender import storage


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Item-side arrays only: no user's id or history is kept."""

    model: Model
    item_ids: Ids
    titles: np.ndarray | None
    scale: tuple[float, float]
    centre: float
    unit: float
    features: Arrays
    draws: Arrays  # the latents, each [draws, ...]
    report: dict[str, Any]  # how it was made, as JSON values
    # The share of the doubt about each item's own latents that the draws do not show: 1 for a point
    # estimate, 1 − T for draws at temperature T.
    unsampled: float = 1.0
    calibration: float = 1.0  # multiplies the variance of a new rating

    @classmethod
    def of(
        cls,
        problem: Problem,
        draws: Arrays,
        report: dict[str, Any],
        *,
        scale: tuple[float, float] | None = None,
        unsampled: float = 1.0,
    ) -> Self:
        evidence = problem.evidence
        draws = {name: np.asarray(array) for name, array in draws.items()}
        if not all(np.isfinite(draw).all() for array in draws.values() for draw in array):
            raise DivergenceError("the fitted values are not finite; lower the step size")
        return cls(
            problem.model,
            evidence.ids,
            evidence.items.titles,
            scale or evidence.ratings.scale,
            evidence.centre,
            evidence.unit,
            problem.features,
            draws,
            report,
            unsampled,
        )

    def __repr__(self) -> str:
        counts = f"{len(self.item_ids):,} items, {self.n_draws:,} draw{'s' * (self.n_draws > 1)}"
        return f"{type(self).__name__}({self.model.name}, {counts})"

    @property
    def n_draws(self) -> int:
        return next((len(array) for array in self.draws.values()), 1)

    @cached_property
    def tables(self) -> list[Arrays]:
        """For each draw, everything that the rule reads."""
        features = jax.device_put(self.features)
        tables = []
        for draw in range(self.n_draws):
            given = features | jax.device_put({name: a[draw] for name, a in self.draws.items()})
            tables.append(given | _derived(self.model, given))
        return tables

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tables"}

    def rows(self, items: Any) -> np.ndarray:
        """The table row of each item id; unknown ones share the last."""
        codes = self.item_ids.codes(items)
        return np.where(codes < 0, len(self.item_ids), codes)

    def save(self, path: StrPath) -> None:
        """Write one file. If this is interrupted, an earlier file at `path` stays whole."""
        integers = self.item_ids.labels.dtype.kind in "iu"
        header = {
            "model": self.model.to_config(),
            "n_items": len(self.item_ids),
            "n_draws": self.n_draws,
            "scale": self.scale,
            "report": self.report,
        } | {name: getattr(self, name) for name in _NUMBERS}
        texts = {
            "ids": (self.item_ids.labels if integers else self.item_ids.text).tolist(),
            "titles": None if self.titles is None else self.titles.tolist(),
        }
        groups = {"features": self.features, "draws": self.draws}
        storage.write(path, header, groups | {"items": storage.encoded(texts)})

    @classmethod
    def load(cls, path: StrPath) -> Self:
        header, groups = storage.read(path)
        try:
            texts = storage.decoded(groups["items"])
            return cls(
                model=Model(**header["model"]),
                item_ids=Ids(texts["ids"]),
                titles=None if texts["titles"] is None else np.array(texts["titles"], object),
                scale=(header["scale"][0], header["scale"][1]),
                features=groups["features"],
                draws=groups.get("draws", {}),
                report=header["report"],
                **{name: header[name] for name in _NUMBERS},
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} does not hold a model that can be used: {error}") from None


_NUMBERS = ("centre", "unit", "unsampled", "calibration")


def _derive(model: Model, given: Arrays) -> Arrays:
    return {name: array for name, array in model.tables(given, {}).items() if name not in given}


_derived = compiled(_derive, static_argnums=0)
