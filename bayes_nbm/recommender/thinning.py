"""Fewer draws of the same posterior."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayes_nbm.errors import InputError

if TYPE_CHECKING:
    from bayes_nbm.recommender.posterior import Posterior


def thinned[P: Posterior](posterior: P, n_draws: int) -> P:
    """Each chain keeps its part of `n_draws`, and at least its last draw. The report's
    diagnostics still describe the whole run; each interval is judged on the draws that are left."""
    if n_draws < 1:
        raise InputError(f"keep at least one draw, not {n_draws}")
    chains = posterior.report.get("sampler", {}).get("chains", 1)
    rows = np.arange(posterior.n_draws).reshape(chains, -1)
    count = min(max(n_draws // chains, 1), rows.shape[1])
    kept = rows[:, np.arange(1, count + 1) * rows.shape[1] // count - 1].ravel()
    return replace(posterior, draws={name: array[kept] for name, array in posterior.draws.items()})
