"""User-level differential privacy. Names load on first use, so accounting needs no JAX."""

from bayes_nbm.lazy import exports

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
__all__, __getattr__ = exports(__name__, _HOMES)
