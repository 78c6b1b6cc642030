"""Faults that the caller can mend. The command line prints each as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The data, a file or a setting cannot be used; the message says why and what to do."""


class DivergenceError(InputError):
    """Training or sampling left the finite numbers."""


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Put `subject` in front of the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None
