"""Which items users choose together, from one noised sum, and all that is made of it.

A user's row z holds 1 for each chosen item among the most chosen, a little more or less by its
rating. Popularity is known already, so it is projected out; then z is brought to length one, and
the curator is asked for Σ z zᵀ. The noise, symmetrised, has eigenvalues up to e = σ √(2H) for H
items, and lifts a true λ to about √(λ² + e²) (Gavish and Donoho 2017).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh

from bayes_nbm.data import Ratings
from bayes_nbm.data.ratings import Scale
from bayes_nbm.model.choice.chooser import Chooser
from bayes_nbm.model.choice.mixing import Mix
from bayes_nbm.model.choice.output import liked_threshold, usual_liked_from
from bayes_nbm.model.choice.weights import Factors, Weights
from bayes_nbm.model.evidence import user_matrix
from bayes_nbm.privacy.curator import Curator
from bayes_nbm.privacy.statistics import Census
from bayes_nbm.privacy.terms import Squares

CO_OCCURRENCE = "co-occurrence"

FEWEST_ITEMS, MOST_ITEMS = 160, 2048
# The larger this query's share s of the budget, the more it is cut out for lists.
HEAD_SIGNAL = 42  # an item takes part if its mass is s times so many deviations of the noise
RANK = 128
STRENGTH = 0.7  # a standardised rating above the user's mean adds 1 − s times this to z
COUNT_POWER = 0.1  # z is divided by the item's mass to this power
RIDGE, DIRECTIONS_RIDGE = 0.4, 2.0  # of the filter λ / (λ + ridge), in units of `floor`
POPULARITY_FILTER = 0.8  # the filter's value for the component that was projected out
SMALL_CATALOGUE = 700  # below half of this many items, the mean eigenvalue counts for more
DIAGONAL = 0.6  # is kept: in full, each much chosen item would make a component of its own
# No hidden choices can teach this link. Its slope is the one that most data learn.
PHI, LINK = 50.0, [2.0, 0.0, 0.0, -9.2, 0.01, 0.0]
SIDE_PHI = 0.1
STRONG_SHARE = 0.5  # of the strength with which a history's ratings count


def denoised_spectrum(
    gram: np.ndarray, noise: float, rank: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """The leading eigenvalues less what the `noise` adds to them, their vectors, and e."""
    size, edge = len(gram), noise * np.sqrt(2 * len(gram))
    found, vectors = eigh((gram + gram.T) / 2, subset_by_index=(size - rank, size - 1))
    return np.sqrt(np.maximum(found[::-1], edge) ** 2 - edge**2), vectors[:, ::-1], edge


@dataclass(frozen=True, eq=False)
class CoOccurrence:
    """The denoised eigenpairs, strongest first. Those that the noise hides are zero."""

    values: np.ndarray  # [rank]
    vectors: np.ndarray  # [items, rank], zero outside the head
    popularity: np.ndarray  # [items], the unit vector that was projected out
    scale: np.ndarray  # [items], by which rows were divided
    strength: float  # what each point of a rating added to them
    floor: float  # the size of an eigenvalue that says nothing

    @classmethod
    def take(cls, ratings: Ratings, census: Census, curator: Curator) -> Self:
        """Spend the budget ``co-occurrence``."""
        noise, mass = curator.budget[CO_OCCURRENCE].noise_multiplier, census.mass[:-1]
        whole = sum(
            s.steps * (s.sampling_rate / s.noise_multiplier) ** 2 for s in curator.budget.values()
        )
        share = np.clip(noise**-2 / whole, 0.3, 0.7)
        size = np.clip(np.sum(mass > HEAD_SIGNAL * share * noise), FEWEST_ITEMS, MOST_ITEMS)
        strength = float(STRENGTH * (1 - share) / census.unit)
        head, scale = np.argsort(-mass, kind="stable")[:size], mass**COUNT_POWER
        popularity = np.zeros(len(mass))
        popularity[head] = (mass / scale)[head] / np.linalg.norm((mass / scale)[head])
        levels = np.bincount(ratings.users, ratings.values, ratings.n_users)
        levels = levels / np.maximum(ratings.user_counts, 1)
        entries = 1 + strength * (ratings.values - levels[ratings.users])
        rows = user_matrix(ratings, entries / scale[ratings.items], len(mass))[:, head]

        def unit_rows(users: np.ndarray) -> np.ndarray:
            z = rows[users].toarray().astype(float)
            z -= np.outer(z @ popularity[head], popularity[head])
            return z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-3)

        gram = curator._ask(CO_OCCURRENCE, Squares("gram", unit_rows, len(head)))["gram"]
        gram = np.where(np.eye(len(head), dtype=bool), DIAGONAL * gram, gram)
        values, within, edge = denoised_spectrum(gram, noise, min(RANK, len(head)))
        vectors = np.zeros((len(mass), len(values)))
        vectors[head] = within
        floor = np.hypot(edge, max(2, SMALL_CATALOGUE / len(head)) * census.users / len(head))
        return cls(values, vectors, popularity, scale, strength, floor)

    def filtered(self, ridge: float) -> np.ndarray:
        """V with V Vᵀ = G (G + ridge · floor)⁻¹: the ridge regression of choices on choices."""
        return self.vectors * np.sqrt(self.values / (self.values + ridge * self.floor))

    def directions(self, rank: int) -> np.ndarray:
        """As `Audience` has them: [items + 1, rank], shorter where the noise leaves less."""
        vectors = self.filtered(DIRECTIONS_RIDGE)[:, :rank]
        squares = np.sum(vectors**2, axis=1, keepdims=True)
        usual = squares[self.popularity > 0].mean()
        vectors = vectors / np.sqrt(squares + 0.1 * usual + 1e-12)
        return np.pad(vectors, [(0, 1), (0, rank - vectors.shape[1])]).astype(np.float32)

    def chooser(
        self, census: Census, scale: Scale, kind: str, described: dict[str, Weights]
    ) -> Chooser:
        """The choice output, with the layers that are `described` by public item data."""
        vectors = np.column_stack([POPULARITY_FILTER**0.5 * self.popularity, self.filtered(RIDGE)])
        # As without privacy, no item may predict itself: γ_ji = S_ji / (1 − S_ii).
        root = np.maximum(1 - np.sum(vectors**2, axis=1), 0.05) ** -0.5
        factors = Factors((root[:, None] * vectors).astype("f4"), (root * self.scale).astype("f4"))
        layers = {"spectrum": factors} | described
        phi = {"spectrum": {"all": PHI, "strong": STRONG_SHARE * PHI * self.strength}}
        phi |= {name: {"all": SIDE_PHI} for name in described}
        mixes, liked_from = {"any time": Mix(phi, LINK)}, usual_liked_from(scale)
        if census.step:
            steps = np.ceil((liked_threshold(scale) - scale[0]) / census.step)
            liked_from = float(scale[0] + (steps - 0.5) * census.step)
        return Chooser(census.counts[:-1], liked_from, kind, layers, mixes)
