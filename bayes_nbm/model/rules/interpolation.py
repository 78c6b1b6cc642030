"""The rule of gp-nbm: S is the covariance of one user's ratings.

likelihood   r_O ~ N(m_O, K),  K = S_OO + D_O,  for the rated items O
weights      w = K⁻¹ S_Oi
prediction   m_i + w · (r_O − m_O),  with variance S_ii − w · S_Oi + D_i
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.model.batches import Batch, Epoch, cut_blocks
from bayes_nbm.model.layers import Layer
from bayes_nbm.model.likelihoods import Likelihood
from bayes_nbm.model.rules.base import Parts, Rule, Solver, apart
from bayes_nbm.model.rules.gaussian import log_det_and_solve, whitening
from bayes_nbm.model.rules.tiled_solver import TiledSolver
from bayes_nbm.model.rules.tiles import amplitudes, noise_matrix, similarity
from bayes_nbm.model.tables import ITEM, Array, Tables


class Interpolation(Rule):
    """Gaussian-process regression on a user's ratings. Prediction uses the whole history.

    block: training reads at most so many ratings at once, so its cost is linear in the ratings.
        A user divided between blocks makes the likelihood a composite one.
    whole_users: start a new block for each user, which is exact for those who fit in one.
    """

    kind = "interpolation"
    block: int = Field(128, ge=2, le=2048)
    whole_users: bool = False

    @property
    def width(self) -> int:
        return self.block

    def log_likelihood(self, model: Parts, tables: Tables, batch: Batch) -> Array:
        k, residuals = _blocks(model, tables, batch)
        log_det, solved = log_det_and_solve(k, residuals)

        @jax.vmap
        def of_users(segments: Array, valid: Array, distances: Array) -> Array:
            count, distance = (
                jax.ops.segment_sum(x, segments, batch.n_segments) for x in (valid * 1.0, distances)
            )
            shares = model.likelihood.log_density(distance, count) / jnp.maximum(count, 1)
            return valid * shares[segments]

        return of_users(batch.segments, batch.valid, residuals * solved) - 0.5 * log_det

    def simulate(self, model: Parts, tables: Tables, batch: Batch, key: Array) -> Array:
        (k, residuals), keys = _blocks(model, tables, batch), jax.random.split(key)
        normal = jnp.matvec(k @ whitening(k).mT, jax.random.normal(keys[0], residuals.shape))
        stretch = model.likelihood.stretch(keys[1], (len(k), batch.n_segments))
        return batch.values - residuals + normal * jnp.take_along_axis(stretch, batch.segments, 1)

    def solver(self, model: Parts, draws: Sequence[Tables]) -> Solver:
        return TiledSolver(model, self, draws)

    def factors(self, layer: Layer, tables: Tables, rows: Array, columns: Array) -> Array:
        """The items' amplitudes are latent, and so count as part of Γ."""
        omega, gamma = super().factors(layer, tables, rows, columns)
        return jnp.stack([omega, gamma * amplitudes(tables.gather(rows), tables.gather(columns))])

    def check(self, model: Parts) -> None:
        super().check(model)
        if type(model.likelihood).response is not Likelihood.response:
            raise ValueError(f"the {model.likelihood.kind} likelihood needs the weighted-mean rule")
        for layer in model.layers:
            if layer.weight < 0:
                raise ValueError(f"layer {layer.name!r}: a covariance has no negative weight")

    def epoch(
        self, counts: np.ndarray, random: np.random.Generator, *, steps: int, shards: int
    ) -> Epoch:
        # Where histories are short, wide blocks would hold little but zeros.
        typical = (counts.astype(float) ** 2).sum() / counts.sum()
        enough = counts.max() if self.whole_users else 4 * typical
        width = min(self.block, 2 ** max(4, int(np.ceil(np.log2(enough)))))
        return cut_blocks(
            counts, random, steps=steps, shards=shards, width=width, whole_users=self.whole_users
        )


def _blocks(model: Parts, tables: Tables, batch: Batch) -> tuple[Array, Array]:
    """K, with ones on the diagonal of the padding, and r − m for each block of the batch."""
    rows = tables.gather(batch.items, time=apart(batch.times))
    linked = batch.valid[:, None] & batch.valid[..., None]
    linked &= batch.segments[:, None] == batch.segments[..., None]
    shared = jnp.where(linked, similarity(model, *_one_sided(rows)), 0)
    return shared + noise_matrix(shared, rows, batch.valid), model.mean.residuals(rows, batch)


def _one_sided(rows: Tables) -> tuple[Tables, Tables]:
    """`rows` twice. S and the gradient in it are symmetric, so each item's gradient as a column
    equals that as a row: take that one twice, and spare the other's products."""
    by_item = rows.along(ITEM)
    return rows | {k: _twice(a) for k, a in by_item.items()}, rows | jax.lax.stop_gradient(by_item)


_twice = jax.custom_jvp(lambda array: array)
_twice.defjvps(lambda tangent, *_: 2 * tangent)
