"""Who rated what, whatever the ratings were."""

import numpy as np
from pydantic import Field

from bayes_nbm.model.arrays import Arrays
from bayes_nbm.model.constraints.base import Direction
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.linalg import leading_components, unit_rows


class Audience(Direction):
    """Items are close when the same people choose to rate them.

    The 0/1 matrix, scaled by n_u^−½ and c_i^−¼, is reduced to `rank` components. An item's
    *direction* leaves out the first, which is mere popularity. Its *footprint* is what it adds to
    a user's implicit profile z_u = Σ footprints / √n_u − the mean profile.
    """

    kind = "audience"
    rank: int = Field(64, ge=1, le=1024)
    pw: float = 0.25
    uw: float = 0.5

    @property
    def key(self) -> str:
        return f"item/audience{self.rank}"

    def features(self, evidence: Evidence, known: Arrays) -> Arrays:
        if self.key in known:
            return {}
        ratings = evidence.ratings
        item_weights = np.maximum(evidence.counts, 1).astype(np.float32) ** -self.pw
        user_weights = np.maximum(ratings.user_counts, 1).astype(np.float32) ** -self.uw
        rated = evidence.matrix(user_weights[ratings.users] * item_weights[ratings.items])
        # Thirty million ratings settle the components; more would only cost time.
        stride = -(-len(ratings) // 30_000_000)
        sample = rated[::stride] if stride > 1 else rated
        values, vectors = leading_components(sample, self.rank + 1)
        vectors[evidence.counts == 0] = 0
        profiles = sample @ vectors[:, :-1]
        length = max(float(np.sqrt(profiles.var(axis=0).sum())), 0.05)
        return {
            self.key: unit_rows((vectors * values)[:, 1:]),
            self.footprint_key: vectors[:, :-1] * item_weights[:, None] / length,
            self.mean_profile_key: profiles.mean(axis=0) / length,
        }

    @property
    def footprint_key(self) -> str:
        return f"{self.key}.footprint"

    @property
    def mean_profile_key(self) -> str:
        return f"audience{self.rank}.mean_profile"
