"""Who rated what, whatever the ratings were."""

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.model.arrays import Array, Arrays
from bayes_nbm.model.constraints.base import Direction
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.linalg import leading_components, unit_rows

# A rare item's direction is that of its few raters, and so fits them better than anyone it will
# be predicted for. Its length is √(c / (c + this)), which keeps that leak out of training.
SHRINKAGE = 5
PROFILE_POWER = 2 / 3


class Audience(Direction):
    """Items are close when the same people choose to rate them.

    The 0/1 matrix, scaled by n_u^−0.3 and c_i^−0.2, is reduced to `rank` components. An item's
    *direction* leaves out the first, which is mere popularity. Its *footprint* is what it adds to
    a user's implicit profile z_u = Σ footprints / n_u^⅔ − the mean profile.
    """

    kind = "audience"
    rank: int = Field(128, ge=1, le=1024)

    @property
    def key(self) -> str:
        return f"item/audience{self.rank}"

    def features(self, evidence: Evidence, known: Arrays) -> Arrays:
        if self.key in known:
            return {}
        ratings, counts = evidence.ratings, evidence.counts[:, None].astype(np.float32)
        activity = np.maximum(ratings.user_counts, 1).astype(np.float32)
        item_weights, user_weights = np.maximum(counts, 1) ** -0.2, activity**-0.3
        rated = evidence.matrix(user_weights[ratings.users] * item_weights[ratings.items, 0])
        # Thirty million ratings settle the components; more would only cost time.
        stride = -(-len(ratings) // 30_000_000)
        sample = rated[::stride] if stride > 1 else rated
        values, vectors = leading_components(sample, self.rank + 1)
        vectors *= counts > 0
        reweighted = (activity**-PROFILE_POWER / user_weights)[::stride, None]
        profiles = reweighted * (sample @ vectors[:, :-1])
        length = max(float(np.sqrt(profiles.var(axis=0).sum())), 0.05)
        return {
            self.key: unit_rows((vectors * values)[:, 1:]) * np.sqrt(counts / (counts + SHRINKAGE)),
            self.footprint_key: vectors[:, :-1] * item_weights / length,
            self.mean_profile_key: profiles.mean(axis=0) / length,
        }

    def profile(self, arrays: Arrays, pooled: Array, count: Array) -> Array:
        """z_u [..., rank] from the sum of `count` footprints; zero, the average, for none."""
        mean = pooled / jnp.maximum(count, 1)[..., None] ** PROFILE_POWER
        return (count > 0)[..., None] * (mean - arrays[self.mean_profile_key])

    @property
    def footprint_key(self) -> str:
        return f"{self.key}.footprint"

    @property
    def mean_profile_key(self) -> str:
        return f"audience{self.rank}.mean_profile"
