"""Faults that the caller can mend. The command line prints each as one line."""


class InputError(ValueError):
    """The data, a file or a setting cannot be used; the message says why and what to do."""


class DivergenceError(InputError):
    """Training or sampling left the finite numbers."""
