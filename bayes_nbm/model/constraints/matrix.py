"""A constraint that the user brings."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from bayes_nbm.data import Ids
from bayes_nbm.errors import InputError
from bayes_nbm.files import StrPath
from bayes_nbm.model.constraints.base import Kernel, Rows
from bayes_nbm.model.evidence import Evidence


class Matrix(Kernel):
    """Any symmetric matrix: a DataFrame or a CSV file, with item ids as index and as columns.

    Items that it does not list get zeros. The interpolation rule needs it positive semi-definite.
    """

    kind = "matrix"
    source: Any = Field(None, exclude=True, repr=False)
    label: str = ""  # tells matrices apart in a model file, which keeps no source

    @model_validator(mode="before")
    @classmethod
    def _read(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("source") is None:
            return values
        source = values["source"]
        frame = _checked(source if isinstance(source, pd.DataFrame) else _read_csv(source))
        digest = hashlib.sha256(frame.to_numpy().tobytes() + repr(list(frame.index)).encode())
        return values | {"source": frame, "label": digest.hexdigest()[:8]}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matrix) and self.label == other.label

    def __hash__(self) -> int:
        return hash(self.label)

    @property
    def key(self) -> str:
        return f"item/matrix.{self.label}"

    def available(self, evidence: Evidence) -> bool:
        return self.source is not None and bool((self._positions(evidence) >= 0).any())

    def rows(self, evidence: Evidence) -> Rows:
        padded, positions = np.pad(self.source.to_numpy(), (0, 1)), self._positions(evidence)
        return lambda items: padded[np.ix_(positions[items], positions)]

    def vectors(self, evidence: Evidence) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.source.to_numpy(np.float64))
        rounding = 1e-5 * np.abs(values).max()
        if values[0] < -rounding:
            raise InputError(
                "the interpolation rule needs a positive semi-definite matrix, but this one has "
                f"the eigenvalue {values[0]:.3g}"
            )
        kept = values > rounding
        factors = np.pad(vectors[:, kept] * np.sqrt(values[kept]), [(0, 1), (0, 0)])
        return factors[self._positions(evidence)]

    def _positions(self, evidence: Evidence) -> np.ndarray:
        return np.pad(Ids(self.source.index).codes(evidence.ids), (0, 1), constant_values=-1)


def _read_csv(path: StrPath) -> pd.DataFrame:
    try:
        return pd.read_csv(path, index_col=0, dtype=str, keep_default_na=False)
    except OSError as error:
        raise InputError(f"cannot read the matrix {path}: {error.strerror}") from None


def _checked(frame: pd.DataFrame) -> pd.DataFrame:
    columns = Ids(frame.columns).codes(frame.index)
    if frame.empty or frame.shape[0] != frame.shape[1] or (columns < 0).any():
        raise InputError("the matrix must list the same item ids as its rows and as its columns")
    values = frame.to_numpy(np.float32)[:, columns]
    if not np.isfinite(values).all() or not np.allclose(values, values.T, atol=1e-5):
        raise InputError("the matrix must be finite and symmetric")
    return pd.DataFrame(values, frame.index, frame.index)
