"""Refusing a job that cannot fit, before anything is allocated for it."""

import psutil

from bayes_nbm.errors import InputError


def require_memory(size: float, job: str, way_out: str, *, possible: bool = True) -> None:
    """`size` is an estimate in bytes; a job that is not `possible` is refused on any machine."""
    installed = psutil.virtual_memory().total
    if not possible:
        raise InputError(f"{job} ({size / 1e9:,.1f} GB) is too large; {way_out}")
    if size > 0.8 * installed:
        raise InputError(
            f"{job} needs about {size / 1e9:,.1f} GB and this machine has {installed / 1e9:.0f}; "
            + way_out
        )
