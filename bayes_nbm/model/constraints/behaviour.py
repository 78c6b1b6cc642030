"""Constraints from what users did: how they rated, what they chose to rate, and when."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from bayes_nbm.errors import InputError
from bayes_nbm.model.batches import NEVER, starts_of
from bayes_nbm.model.compilation import compiled
from bayes_nbm.model.constraints.base import Constraint, Direction, Kernel, Rows, distances
from bayes_nbm.model.evidence import Evidence, Source
from bayes_nbm.model.linalg import leading_components, product, rotation_onto, unit_rows
from bayes_nbm.model.tables import ITEM, SHARED, Array, Tables

# Above this share of filled cells, and below this many cells, dense products are faster.
DENSE_SHARE = 0.02
DENSE_CELLS = 1 << 27
# A rare item's direction is that of its few raters, and so fits them better than anyone it will
# be predicted for. Its length is √(c / (c + this)), which keeps that leak out of training.
SHRINKAGE = 5
PROFILE_POWER = 2 / 3
PRIVATE_RANK = 32
USUAL_PAIRS = 20_000  # of one user's ratings, drawn to see how far apart in time they usually are
SPAN = SHARED.key("rating-time", "span")


class Audience(Direction):
    """Items are close when the same people choose to rate them.

    The 0/1 matrix, scaled by n_u^−0.3 and c_i^−0.2, is reduced to `rank` components. An item's
    *direction* leaves out the first, which is mere popularity. Its *loadings* are what it adds to
    a user's implicit profile z_u = Σ loadings / n_u^⅔ − the mean profile.
    """

    kind = "audience"
    reads = Source.RATINGS
    rank: int = Field(128, ge=1, le=1024)

    @property
    def key(self) -> str:
        return ITEM.key(f"audience{self.rank}")

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        if self.key in known:
            return Tables()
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
        profiles = reweighted * product(sample, vectors[:, :-1])
        length = max(float(np.sqrt(profiles.var(axis=0).sum())), 0.05)
        directions = unit_rows((vectors * values)[:, 1:]) * np.sqrt(counts / (counts + SHRINKAGE))
        loadings, centre = vectors[:, :-1] * item_weights / length, profiles.mean(axis=0) / length
        if self.key in evidence.earlier:
            # Components turn freely, and an earlier model's latents refer to the earlier ones.
            directions = directions @ rotation_onto(directions, evidence.earlier[self.key])
            turn = rotation_onto(loadings, evidence.earlier[self.loadings_key])
            loadings, centre = loadings @ turn, centre @ turn
        return Tables(
            {self.key: directions, self.loadings_key: loadings, self.mean_profile_key: centre}
        )

    def lean(self) -> Self:
        return self.replace(rank=max(self.rank // 2, 1))

    def in_release(self, epsilon: float) -> Self:
        """Its directions then come from noised co-occurrences, which show few components."""
        return self.replace(rank=min(self.rank, PRIVATE_RANK))

    @property
    def loadings_key(self) -> str:
        return f"{self.key}.loadings"

    @property
    def mean_profile_key(self) -> str:
        return SHARED.key(f"audience{self.rank}", "mean_profile")


class Cosine(Constraint):
    """Σ_u r_ui r_uj / (‖r_i‖ ‖r_j‖) for ratings centred on their item's mean."""

    kind = "cosine"
    reads = Source.RATINGS

    def rows(self, evidence: Evidence) -> Rows:
        centred, items = evidence.centred(), evidence.ratings.items
        norms = np.sqrt(np.bincount(items, centred**2))
        # An item whose ratings are all equal has a norm of rounding errors, and no direction.
        unit = evidence.matrix(centred / np.where(norms > 1e-6, norms, np.inf)[items])
        return _products(unit, unit)


class Pearson(Constraint):
    """Cosine with both norms taken over the n shared users only, times n / (n + shrinkage)."""

    kind = "pearson"
    reads = Source.RATINGS
    shrinkage: float = Field(0.0, ge=0)

    def rows(self, evidence: Evidence) -> Rows:
        centred = evidence.matrix(evidence.centred())
        squares, rated = centred.power(2), _rated(evidence)
        products, shared = _products(centred, centred), _products(rated, rated)
        own, other = _products(squares, rated), _products(rated, squares)

        def rows(items: slice) -> np.ndarray:
            pearson = _ratio(products(items), np.sqrt(own(items) * other(items)))
            if not self.shrinkage:
                return pearson
            users = shared(items)
            return pearson * users / (users + self.shrinkage)

        return rows


class Jaccard(Constraint):
    """The users who rated both items, as a share of those who rated either."""

    kind = "jaccard"
    reads = Source.RATINGS

    def rows(self, evidence: Evidence) -> Rows:
        rated, counts = _rated(evidence), evidence.counts.astype(np.float32)
        shared = _products(rated, rated)

        def rows(items: slice) -> np.ndarray:
            both = shared(items)
            return both / np.maximum(counts[items, None] + counts - both, 1)

        return rows


class Popularity(Kernel):
    """exp(−(l_i − l_j)² / 4), with l the standardised logarithm of an item's count."""

    kind = "popularity"
    reads = Source.COUNTS

    @property
    def key(self) -> str:
        return ITEM.key("popularity", "vector")

    def vectors(self, evidence: Evidence) -> np.ndarray:
        return evidence.popularity[:, None]

    def compare(self, a: Array, b: Array) -> Array:
        return jnp.exp(-(distances(a[..., 0], b[..., 0]) ** 2) / 4)

    def descriptors(self, vectors: np.ndarray) -> np.ndarray:
        return 0.3 * vectors


class RatingTime(Constraint):
    """exp(−|Δt| / seconds) between the moments at which one user gave two ratings. Two ratings
    without times are as close as two of one user usually are.

    seconds: a number, or "span" for twice the time that the training ratings cover.
    smooth: exp(−(Δt / seconds)² / 2) instead, which carries a trend on into the future.
    """

    kind = "rating-time"
    reads = Source.RATINGS
    seconds: Annotated[float, Field(gt=0, le=1e9)] | Literal["span"]
    smooth: bool = False

    def available(self, evidence: Evidence) -> bool:
        return evidence.raw is not None and evidence.raw.times is not None

    def rows(self, evidence: Evidence) -> Rows:
        raise InputError("rating times differ from user to user, so need the interpolation rule")

    def features(self, evidence: Evidence, known: Tables) -> Tables:
        ratings, random = evidence.ratings, np.random.default_rng(0)
        assert ratings.times is not None
        first = random.integers(len(ratings), size=USUAL_PAIRS)
        users = ratings.users[first]
        second = starts_of(ratings.user_counts)[users] + random.integers(ratings.user_counts[users])
        times = ratings.times[first]
        gaps, times = abs(times - ratings.times[second])[first != second], times[np.isfinite(times)]
        span = np.ptp(np.quantile(times, [0.01, 0.99])) if len(times) else 0
        features = Tables({SPAN: np.clip(2 * span, 1, 1e9)})
        closeness = self._of(gaps[np.isfinite(gaps)], features, np)
        return features | {self.usual_key: closeness.sum() / max(len(closeness), 1)}

    def between(self, a: Tables, b: Tables) -> Array:
        untimed = jnp.minimum(jnp.abs(a.time)[..., :, None], jnp.abs(b.time)[..., None, :]) >= NEVER
        closeness = self._of(distances(a.time, b.time), a, jnp)
        return jnp.maximum(closeness, untimed * a.get(self.usual_key, 0.0))

    def _of(self, gaps: Array, tables: Tables, xp: Any) -> Array:
        steps = gaps / (tables[SPAN] if self.seconds == "span" else self.seconds)
        return xp.exp(-(steps**2) / 2 if self.smooth else -steps)

    @property
    def usual_key(self) -> str:
        return SHARED.key("rating-time", f"{self.seconds}{'-smooth' * self.smooth}", "usual")


def _rated(evidence: Evidence) -> Any:
    return evidence.matrix(np.ones(len(evidence.ratings), np.float32))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 1e-6, bottom, np.inf)


def _products(left: Any, right: Any) -> Callable[[slice], np.ndarray]:
    """Rows of leftᵀ right, for sparse users × items matrices."""
    cells = left.shape[0] * left.shape[1]
    if left.nnz > DENSE_SHARE * cells and cells < DENSE_CELLS:
        by_item, dense = left.T.toarray(order="C"), jax.device_put(right.toarray())
        return lambda items: np.asarray(_product(by_item[items], dense))
    by_item = left.T.tocsr()
    return lambda items: (by_item[items] @ right).toarray()


_product = compiled(jnp.matmul, outermost=True, large_products=True)
