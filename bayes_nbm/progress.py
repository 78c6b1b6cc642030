"""A progress bar on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def tracked(
    steps: Iterable[T], description: str, show: bool | None, total: int | None = None
) -> Iterable[T]:
    """With `show` None, the bar appears on a terminal only."""
    if not (sys.stderr.isatty() if show is None else show):
        return steps
    from rich.console import Console
    from rich.progress import track

    return track(steps, description, total, console=Console(stderr=True), transient=show is None)
