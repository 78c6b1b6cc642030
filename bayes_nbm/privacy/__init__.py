"""User-level differential privacy. Names load on first use, so accounting needs no JAX."""

from importlib import import_module
from typing import Any

_HOMES = {
    "accounting": "Spend calibrate epsilon_of sgld_epsilon sgld_step_size",
    "attacks": "Audit audit",
    "catalogue": "on_catalogue",
    "curator": "Curator",
    "losses": "UserLosses",
    "mechanisms": "Mechanism OneSample PrivateMap PrivateSgld",
    "preparation": "Preparation statistics_budget",
    "statement": "compose new_statement statement_of",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
