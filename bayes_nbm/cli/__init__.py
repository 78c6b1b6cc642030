"""The `bayes-nbm` command: thin functions over the library."""

from bayes_nbm.cli.app import main

__all__ = ["main"]
