"""What every source becomes before its cells are given a meaning."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_nbm.errors import InputError

notice = logging.getLogger("bayes_nbm").warning

Columns = Mapping[str, str | int | None]


@dataclass(frozen=True)
class Format:
    """The caller's word on how to read a source; None is worked out from the source."""

    columns: Columns | None = None
    separator: str | None = None
    encoding: str | None = None
    day_first: bool | None = None
    lenient: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str] | None
    columns: list[pd.Series]
    place: Callable[[int], str]  # Where a row is in the source: "ratings.csv, line 7".

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def refuse(self, faulty: np.ndarray, column: int, problem: str) -> None:
        """Raise for the first faulty row, if any. `{}` in `problem` stands for the cell."""
        if faulty.any():
            row, others = int(faulty.argmax()), int(faulty.sum()) - 1
            problem = problem.replace("{}", shown(self.columns[column].iloc[row]))
            more = f" ({counted(others, 'more row')} like it)" if others else ""
            raise InputError(f"{self.place(row)}: {problem}{more}")


def shown(value: object) -> str:
    """A cell as messages quote it: on one line, and short."""
    text = str(value).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text_column(chunks: list[pa.Array]) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks, pa.string())))
