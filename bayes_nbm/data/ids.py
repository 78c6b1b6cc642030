"""One vocabulary of user or item ids, matched by text whatever type they arrive in."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_nbm.data.table import arrow_column
from bayes_nbm.errors import InputError
from bayes_nbm.text import spelled

# What a whole number looks like after a trip through a column of floats.
WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.0")


@dataclass(frozen=True, eq=False, init=False)
class Ids:
    """Distinct ids in a fixed order; the code of an id is its position.

    10, 10.0 and "10" are one id, "007" and "7" are two, and "NA" is an id like any other.
    """

    labels: pd.Index
    from_ratings: bool  # Whether ratings decided which ids are here, so that they are not public.

    def __init__(self, labels: Any, *, from_ratings: bool = False) -> None:
        object.__setattr__(self, "from_ratings", from_ratings)
        index = pd.Index(labels) if hasattr(labels, "dtype") else exact_index(labels)
        object.__setattr__(self, "labels", index.rename(None))

    @classmethod
    def of(cls, values: Any) -> Ids:
        """The distinct ids among `values`, in an order that depends only on their text."""
        codes, ids = encode(values)
        if (codes < 0).any():
            raise InputError(f"the id at position {np.argmax(codes < 0)} is missing")
        return ids

    @cached_property
    def text(self) -> pd.Index:
        """The canonical string of each id."""
        text = pd.Index(canonical(self.labels), dtype=object)
        if not text.is_unique:
            raise InputError(f"the id {text[text.duplicated()][0]!r} is listed twice")
        return text

    def __len__(self) -> int:
        return len(self.labels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ids) and self.text.equals(other.text)

    def __hash__(self) -> int:
        return len(self)

    def codes(self, ids: Any) -> np.ndarray:
        """The position of each of `ids`, or -1 where it is unknown."""
        if isinstance(ids, Ids):
            return self.text.get_indexer(ids.text).astype(np.int32)
        rows, distinct = factorize(ids)
        found = self.text.get_indexer(pd.Index(canonical(distinct), dtype=object))
        return np.r_[found, -1].astype(np.int32)[rows]

    def extended(self, other: Ids) -> Ids:
        """These ids, followed by those of `other` that are not among them."""
        unseen = other.labels[self.codes(other) < 0]
        alike = unseen.dtype == self.labels.dtype
        if not len(unseen):
            return self
        labels = self.labels.append(unseen) if alike else [*self.labels, *unseen]
        return Ids(labels, from_ratings=self.from_ratings or other.from_ratings)


def encode(values: Any, *, from_ratings: bool = False) -> tuple[np.ndarray, Ids]:
    """The code of each value (-1 where missing or blank) and the vocabulary, as in `Ids.of`."""
    rows, distinct = factorize(values)
    labels = [_label(value) for value in distinct.tolist()]
    texts = [_text(label) for label in labels]
    # Shorter first puts whole numbers in numeric order, without asking whether all ids are numbers.
    order = sorted(range(len(texts)), key=lambda k: (len(texts[k]), texts[k], _rank(labels[k])))
    label_of: dict[str, Any] = {}
    for k in order:
        label_of.setdefault(texts[k], labels[k])
    label_of.pop("", None)
    code_of = {text: code for code, text in enumerate(label_of)}
    codes = np.array([*(code_of.get(text, -1) for text in texts), -1], dtype=np.int32)
    return codes[rows], Ids(label_of.values(), from_ratings=from_ratings)


def exact_index(labels: Iterable[Any]) -> pd.Index:
    """An index of the labels' own type, in which one fraction cannot round large whole numbers."""
    index = pd.Index(list(labels), dtype=object, tupleize_cols=False)
    if index.inferred_type in ("integer", "floating", "boolean", "string"):
        with suppress(UnicodeError, OverflowError):  # A lone surrogate, or a vast number.
            return index.infer_objects()
    return index


def factorize(values: Any) -> tuple[np.ndarray, pd.Index]:
    """Each value's position among the distinct values (-1 where missing), and those values."""
    kind = getattr(values, "dtype", np.dtype(object))
    if isinstance(kind, pd.ArrowDtype):
        if pa.types.is_temporal(kind.pyarrow_dtype):  # Python has no date in year 0.
            values = arrow_column(pa.array(values).cast(pa.string()))
        elif kind.pyarrow_dtype.num_fields or pa.types.is_null(kind.pyarrow_dtype):
            return _factorize_objects(values.tolist())
    elif (
        pd.api.types.is_object_dtype(kind)
        or kind.kind == "U"
        or getattr(kind, "storage", "") == "python"
    ):
        return _factorize_objects(values)
    rows, distinct = pd.factorize(values)
    return rows, pd.Index(distinct, tupleize_cols=False)


def _factorize_objects(values: Any) -> tuple[np.ndarray, pd.Index]:
    """pandas alone would take True for 1, and would end a string at a NUL."""
    typed = np.asarray(values, object) if hasattr(values, "dtype") else np.fromiter(values, object)
    keys = cells = np.append(typed, np.array([None]))  # With this None, strings are compared whole.
    if pd.api.types.infer_dtype(cells) not in ("string", "integer"):
        keys = np.fromiter(map(_key, cells), object)
    rows, distinct = pd.factorize(keys)
    if keys is not cells:
        distinct = np.empty(len(distinct), object)
        distinct[rows[rows >= 0]] = cells[rows >= 0]
    return rows[:-1], pd.Index(distinct, dtype=object, tupleize_cols=False)


def _key(cell: Any) -> Any:
    if isinstance(cell, str) or cell is None:
        return cell
    text = spelled(cell)
    return None if text in ("nan", "NaN", "NaT", "<NA>") else (type(cell), text)


def canonical(labels: pd.Index) -> list[str]:
    if labels.dtype.kind in "iu":
        return [str(label) for label in labels.tolist()]
    return [_text(_label(label)) for label in labels.tolist()]


def _label(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, float | np.floating):
        return int(value) if float(value).is_integer() else float(value)
    return value


def _rank(label: Any) -> tuple[bool, str]:
    """Which of the labels with one text stands for them all."""
    return not isinstance(label, str), spelled(label)


def _text(label: Any) -> str:
    text = spelled(label)
    return text[:-2] if text.endswith(".0") and WHOLE_FLOAT.fullmatch(text) else text
