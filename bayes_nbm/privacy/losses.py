"""Each user's loss, and sums of their gradients with a bound on every user's part."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.data import Ratings
from bayes_nbm.errors import InputError
from bayes_nbm.model import Problem
from bayes_nbm.model.compilation import compiled
from bayes_nbm.model.evidence import user_matrix
from bayes_nbm.model.tables import SHARED, Array, Axis, Values
from bayes_nbm.privacy.blocks import UserBlocks, block_gradients
from bayes_nbm.privacy.catalogue import on_catalogue
from bayes_nbm.privacy.curator import bounded
from bayes_nbm.privacy.terms import EachUser, Sums, Terms, Weigh

Weighting = Callable[[np.ndarray, np.ndarray], np.ndarray]


class UserLosses:
    """ℓ_u: the user's mean −log likelihood, less that of a rating exactly as expected.

    Nothing here adds noise: give `gradients` to a `Curator`.
    """

    def __init__(self, problem: Problem, ratings: Ratings) -> None:
        ratings = on_catalogue(ratings, problem.evidence.ids, ratings.scale)
        self._problem, self._blocks = (
            problem,
            UserBlocks(problem, ratings, problem.model.rule.width),
        )
        self._features = jax.device_put(problem.features)
        self._floor = np.log(2 * np.pi / problem.model.noise.precision) / 2
        self._ratings, self.n_users = ratings, ratings.n_users

    def losses(self, values: Values) -> np.ndarray:
        """ℓ_u at these `values` of the latents; zero for a user without ratings."""
        result = np.zeros(self.n_users)
        for users, losses, *_ in self._each(values, {}, np.ones(self.n_users, bool)):
            result[users] = losses
        return result

    def gradients(self, values: Values, *, clip: float, scales: Values | None = None) -> Terms:
        """scales ∘ ∇ℓ_u / clip, over all latents, for the curator. `scales` must be public."""
        if not clip > 0:
            raise InputError(f"the clip must be above zero, not {clip}")
        return Gradients(self, values, float(clip), scales)

    def each_user(self, function: Callable[[Any, Any], Mapping[str, Any]]) -> Terms:
        """Any function of one user's mask of items and standardised ratings, for the curator."""
        ratings, evidence = self._ratings, self._problem.evidence
        entries = np.ones(len(ratings)), (ratings.values - evidence.centre) / evidence.unit
        return EachUser(function, *(user_matrix(ratings, x, evidence.n_items) for x in entries))

    def clipped_sum(
        self, values: Values, chosen: np.ndarray, *, clip: float, scales: Values | None = None
    ) -> Sums:
        """Σ x_u / max(clip, ‖x_u‖) over the `chosen` users, for x_u = scales ∘ ∇ℓ_u."""
        return self.gradients(values, clip=clip, scales=scales).total(chosen, bounded)

    def weighted_sum(
        self, values: Values, chosen: np.ndarray, weigh: Weighting, scales: Values | None = None
    ) -> Sums:
        """Σ weigh(ℓ_u, ‖x_u‖) x_u, in float64. A user whose x_u is not finite adds nothing.

        The gradients stay on the device: only a loss and a norm for each user leave it.
        """
        shapes = {name: latent.shape for name, latent in self._problem.latents.items()}
        totals = {name: np.zeros(shape) for name, shape in shapes.items()}
        scales = dict.fromkeys(shapes, 1.0) | (scales or {})
        for _, losses, norms, sizes, owners, blocks in self._each(values, scales, chosen):
            finite, weights = np.isfinite(norms), np.zeros(len(owners) + 1)
            found = weigh(losses, np.where(finite, norms, 0))
            weights[: len(norms)] = np.where(finite, found, 0) / sizes
            totals = _added(totals, weights[owners], *blocks)
        return {name: np.asarray(total) for name, total in totals.items()}

    def _each(self, values: Values, scales: Values, chosen: np.ndarray) -> Iterator[tuple]:
        """For each chunk: its users with their losses, norms and sizes; the place among them of
        each block's owner; and the blocks' gradients and rows."""
        shapes = {name: latent.shape for name, latent in self._problem.latents.items()}
        values, scales = (
            {k: jax.device_put(np.broadcast_to(np.float32(a), shapes[k])) for k, a in given.items()}
            for given in (values, scales)
        )
        for users, starts, chunk in self._blocks.chunks(chosen):
            totals, *blocks = block_gradients(
                self._problem.model, self._features, values, scales, chunk
            )
            used, room = chunk.valid[:, 0], len(chunk.valid)
            owners = np.where(used, np.searchsorted(starts, np.arange(room), "right") - 1, room)
            sizes = np.add.reduceat(chunk.valid.sum(1), starts)
            losses = np.add.reduceat(np.where(used, totals, 0), starts, dtype=float) / sizes
            norms = np.asarray(_norms(blocks[0], owners))[: len(users)] / sizes
            yield users, losses - self._floor, norms, sizes, owners, blocks


@dataclass(frozen=True, eq=False)
class Gradients(Terms):
    losses: UserLosses
    values: Values
    clip: float
    scales: Values | None

    def total(self, chosen: np.ndarray, weigh: Weigh) -> Sums:
        def weights(losses: np.ndarray, norms: np.ndarray) -> np.ndarray:
            return weigh(norms / self.clip) / self.clip

        return self.losses.weighted_sum(self.values, chosen, weights, self.scales)


@partial(compiled, float64=True)
def _norms(gradients: Values, owners: Array) -> Array:
    """A user has each item and pair in one block only, but all their blocks share the rest."""
    squares = jnp.zeros(len(owners))
    for name, gradient in gradients.items():
        flat = gradient.reshape(len(owners), -1).astype(float)
        if Axis.of(name) is SHARED:
            squares += (jax.ops.segment_sum(flat, owners, len(owners)) ** 2).sum(axis=1)
        else:
            squares += jax.ops.segment_sum((flat**2).sum(axis=1), owners, len(owners))
    return jnp.sqrt(squares)


@partial(compiled, float64=True, donate_argnums=0)
def _added(totals: Values, weights: Array, gradients: Values, rows: Values) -> Values:
    def added(name: str, total: jax.Array) -> Array:
        terms = jnp.where(weights != 0, weights * gradients[name].T, 0).T
        axis = Axis.of(name)
        return total + terms.sum(axis=0) if axis is SHARED else total.at[rows[axis]].add(terms)

    return {name: added(name, total) for name, total in totals.items()}
