"""What is known about items apart from their ratings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_nbm.data.ids import Ids

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Items:
    """Side data with one row per id. A kind of data that the source lacks is None."""

    ids: Ids
    titles: np.ndarray | None = None  # objects: str, or None where unknown
    tags: csr_array | None = None  # items × tags, 0 or 1; genres are tags too
    tag_names: tuple[str, ...] = ()
    text: np.ndarray | None = None  # objects: str, empty where unknown
    years: np.ndarray | None = None  # float64, NaN where unknown
    embeddings: np.ndarray | None = None  # float32, items × dimensions, zero where unknown

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        kinds = ("titles", "tags", "text", "years", "embeddings")
        held = "".join(f", {kind}" for kind in kinds if getattr(self, kind) is not None)
        return f"Items({len(self):,} items{held})"

    def reindex(self, ids: Ids) -> Items:
        """The same data in the order of `ids`, with an empty row for each id not listed here."""
        rows = self.ids.codes(ids)
        known = np.flatnonzero(rows >= 0)

        def moved(values: np.ndarray | None, empty: Any) -> np.ndarray | None:
            if values is None:
                return None
            result = np.full((len(ids), *values.shape[1:]), empty, values.dtype)
            result[known] = values[rows[known]]
            return result

        tags = None
        if self.tags is not None:
            from scipy.sparse import csr_array

            ones = np.ones(len(known), self.tags.dtype)
            tags = csr_array((ones, (known, rows[known])), (len(ids), len(self))) @ self.tags
        return Items(
            ids,
            moved(self.titles, None),
            tags,
            self.tag_names,
            moved(self.text, ""),
            moved(self.years, np.nan),
            moved(self.embeddings, 0),
        )
