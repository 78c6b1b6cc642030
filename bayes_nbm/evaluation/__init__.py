"""Judging and tuning models. Plots, tuning and the LensKit scorer each need an extra."""
