"""Whether the chains have mixed, by ArviZ's rank-normalised R-hat and effective sample size."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_nbm.errors import InputError
from bayes_nbm.recommender.posterior import Posterior

if TYPE_CHECKING:
    from xarray import DataTree

LARGEST_RHAT = 1.05
SMALLEST_ESS = 50
SHORTEST_TRACE = 8


def traces_of(fitted: Posterior) -> dict[str, np.ndarray]:
    """Each identified quantity after the burn-in: [chains, iterations, entries]."""
    return {name: np.array(trace) for name, trace in _reported(fitted, "traces").items()}


def diagnostics(fitted: Posterior) -> pd.DataFrame:
    """For each kind of quantity, the worst R-hat and effective sample sizes among its entries."""
    columns = ["quantity", "r_hat", "ess_bulk", "ess_tail"]
    return pd.DataFrame(_reported(fitted, "diagnostics")["quantities"], columns=columns)


def to_arviz(fitted: Posterior) -> "DataTree":
    """The traces as ArviZ's ``posterior`` group, and divergences under ``sample_stats``."""
    from arviz_base import from_dict

    traces = {name: a[..., 0] if a.shape[-1] == 1 else a for name, a in traces_of(fitted).items()}
    stats = {"diverging": traces.pop("diverging").astype(bool)}
    return from_dict({"posterior": traces, "sample_stats": stats})


def mixing(trace: np.ndarray) -> dict[str, np.ndarray]:
    """R-hat and the bulk and tail ESS of each entry of `trace` [chains, iterations, entries]."""
    from arviz_stats.base import array_stats

    axes = {"chain_axis": 0, "draw_axis": 1}
    # ArviZ compares two chains or more, so a lone one is compared with its own second half.
    half = trace.shape[1] // 2
    chains = trace if len(trace) > 1 else trace[0, : 2 * half].reshape(2, half, -1)
    # An entry that never moves, such as the similarity of two items without a common rater, is NaN.
    with np.errstate(divide="ignore", invalid="ignore"):
        found = {
            "r_hat": np.minimum(array_stats.rhat(chains, **axes), 99),
            "ess_bulk": array_stats.ess(trace, method="bulk", **axes),
            "ess_tail": array_stats.ess(trace, method="tail", prob=(0.05, 0.95), **axes),
        }
    return {key: np.where(np.ptp(chains, axis=(0, 1)) > 0, a, np.nan) for key, a in found.items()}


def summarise(traces: dict[str, np.ndarray], divergences: int) -> dict[str, Any]:
    """The table that `diagnostics` returns, and a verdict in words."""
    rows = []
    for name, trace in traces.items():
        if name != "diverging" and trace.shape[1] >= SHORTEST_TRACE:
            found = pd.DataFrame(mixing(trace)).dropna()
            if len(found):
                worst = found.agg({"r_hat": "max", "ess_bulk": "min", "ess_tail": "min"})
                rows.append({"quantity": name} | worst.round(3).to_dict())
    faults = _faults(rows, divergences)
    verdict = "; ".join(faults) or (
        f"the chains have mixed: R-hat is at most {max(row['r_hat'] for row in rows):.3f} and "
        f"ESS at least {min(row['ess_bulk'] for row in rows):.0f}"
    )
    return {"mixed": not faults, "verdict": verdict, "divergences": divergences, "quantities": rows}


def _reported(fitted: Posterior, key: str) -> Any:
    if key not in fitted.report:
        raise InputError("this model has no chains; it must come from sample")
    return fitted.report[key]


def _faults(rows: list[dict[str, Any]], divergences: int) -> list[str]:
    faults = []
    slow = [row for row in rows if row["r_hat"] > LARGEST_RHAT or row["ess_bulk"] < SMALLEST_ESS]
    if not rows:
        faults.append("the chains are too short, or move too little, to tell if they have mixed")
    if slow:
        worst = max(slow, key=lambda row: row["r_hat"])
        faults.append(
            f"the chains have not mixed in {len(slow)} of {len(rows)} quantities (the worst is "
            f"{worst['quantity']}: R-hat {worst['r_hat']:.2f}, ESS {worst['ess_bulk']:.0f}), so "
            "their credible intervals are rough; raise thin and burn_in"
        )
    if divergences:
        faults.append(f"{divergences:,} transitions diverged; raise target_accept")
    return faults
