"""The NumPyro model, from which every kind of inference takes its density."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from bayes_nbm.model.arrays import Arrays
from bayes_nbm.model.batches import Batch
from bayes_nbm.model.model import Model


def numpyro_model(
    model: Model,
    features: Arrays,
    batch: Batch | None = None,
    scale: float = 1.0,
    authors_gradient: bool = False,
) -> None:
    """Gaussian priors on all latents and, at the site ``ratings``, the batch's likelihood.

    `scale` makes the batch stand for all the data: it is the number of steps in an epoch.
    """
    values: Arrays = {}
    for name, latent in model.latents(features).items():
        deviation = latent.deviation
        if latent.log_precision is not None:
            deviation = deviation * jnp.exp(-values[latent.log_precision] / 2)
        prior = dist.Normal(latent.mean, deviation, validate_args=False)
        values[name] = numpyro.sample(name, prior.expand(latent.shape).to_event())
    if batch is not None:
        tables = model.tables(features, values)
        blocks = model.rule.log_likelihood(model, tables, batch, authors_gradient=authors_gradient)
        with numpyro.handlers.scale(scale=scale):
            numpyro.factor("ratings", blocks)
