"""What long work shows on standard error: a progress bar, and no repeated notices."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


def tracked[T](
    steps: Iterable[T], description: str, show: bool | None, total: int | None = None
) -> Iterable[T]:
    """With `show` None, the bar appears on a terminal only."""
    if not (sys.stderr.isatty() if show is None else show):
        return steps
    from rich.console import Console
    from rich.progress import track

    return track(steps, description, total, console=Console(stderr=True), transient=show is None)


@contextmanager
def without_notices() -> Iterator[None]:
    """For loops that would report the same unknown users and items again and again."""

    def reject(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("bayes_nbm")
    logger.addFilter(reject)
    try:
        yield
    finally:
        logger.removeFilter(reject)
