"""One script for each question. Run them all with `python -m experiments`."""
