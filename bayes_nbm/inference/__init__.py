"""MAP, variational inference and sampling, all on the one NumPyro model."""
