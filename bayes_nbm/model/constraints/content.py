"""Constraints from what items are: their genres and tags, and their text."""

import numpy as np
from pydantic import Field

from bayes_nbm.model.constraints.base import Direction
from bayes_nbm.model.evidence import Evidence
from bayes_nbm.model.linalg import reduced, unit_rows


class Content(Direction):
    """A cosine of side data. More than `rank` columns are reduced to that many by SVD."""

    rank: int = Field(64, ge=1, le=4096)

    @property
    def key(self) -> str:
        return f"item/{self.kind}{self.rank}"


class Tags(Content):
    """Overlap of genres or tags: |A ∩ B| / √(|A| |B|)."""

    kind = "tags"

    def available(self, evidence: Evidence) -> bool:
        return evidence.items.tags is not None and evidence.items.tags.nnz > 0

    def vectors(self, evidence: Evidence) -> np.ndarray:
        assert evidence.items.tags is not None
        return unit_rows(reduced(evidence.items.tags.astype(np.float32), self.rank))


class Text(Content):
    """Cosine of the given embeddings; else of TF-IDF vectors of the descriptions, or the titles."""

    kind = "text"
    titles: bool = True  # whether titles may stand in for descriptions

    def available(self, evidence: Evidence) -> bool:
        return evidence.items.embeddings is not None or any(self._documents(evidence))

    def vectors(self, evidence: Evidence) -> np.ndarray:
        if evidence.items.embeddings is not None:
            return unit_rows(reduced(evidence.items.embeddings, self.rank))
        from sklearn.feature_extraction.text import TfidfVectorizer

        # Any run of characters is a word, so no text that is not blank is without one.
        vectoriser = TfidfVectorizer(
            token_pattern=r"\w+|[^\w\s]+", sublinear_tf=True, dtype=np.float32
        )
        return unit_rows(reduced(vectoriser.fit_transform(self._documents(evidence)), self.rank))

    def _documents(self, evidence: Evidence) -> list[str]:
        texts = evidence.items.text
        if texts is None and self.titles:
            texts = evidence.items.titles
        return [] if texts is None else [(text or "").strip() for text in texts]
