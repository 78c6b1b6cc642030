"""Bayesian neighbourhood recommenders. Names load on first use, so importing this is quick."""

from importlib import import_module
from typing import Any

_HOMES = {
    "data": "Items Ratings folds read_items read_pairs read_ratings split synthetic_ratings "
    "write_table",
    "errors": "InputError",
    "evaluation.cross_validation": "cross_validate",
    "evaluation.scoring": "evaluate",
    "evaluation.tuning": "tune",
    "inference.diagnostics": "diagnostics to_arviz",
    "inference.map": "fit",
    "inference.sampling": "sample",
    "model": "Layer Model Problem constraints presets",
    "model.density": "numpyro_model",
    "model.config": "read_config",
    "privacy.release": "release",
    "recommender.recommender": "Recommender load",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
