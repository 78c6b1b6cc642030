"""Bayesian neighbourhood recommenders. Names load on first use, so importing this is quick."""

from bayes_nbm.lazy import exports

_HOMES = {
    "data": "Items Ratings folds read_items read_pairs read_ratings split synthetic_ratings "
    "write_table",
    "errors": "InputError",
    "evaluation.cross_validation": "cross_validate",
    "evaluation.scoring": "evaluate",
    "evaluation.tuning": "tune",
    "inference.diagnostics": "diagnostics",
    "inference.export": "to_arviz",
    "inference.map": "fit",
    "inference.sampling": "sample",
    "inference.updating": "update",
    "model": "Layer Model Problem constraints presets",
    "model.density": "numpyro_model",
    "model.config": "read_config",
    "privacy.release": "release",
    "recommender.recommender": "Recommender load",
}
__all__, __getattr__ = exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
