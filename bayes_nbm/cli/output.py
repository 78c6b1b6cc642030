"""Results on standard output or in a file. Notices go through the `bayes_nbm` logger."""

import json
import logging
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_nbm.errors import InputError
from bayes_nbm.files import StrPath, replacing, require_writable
from bayes_nbm.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from bayes_nbm.recommender.recommender import Recommender

notice = logging.getLogger("bayes_nbm").info

MOST_ROWS_ALIGNED = 200
UNWRITTEN = (".xlsx", ".xls", ".ods", ".parquet", ".zip", ".bz2", ".xz")


def check_output(output: Path | None, *inputs: StrPath | None) -> None:
    """Refuse, before the work starts, a path that cannot be written or that is an input."""
    if output is None:
        return
    if output.suffix.lower() in UNWRITTEN:
        raise InputError(f"cannot write {output.suffix} files; tables are CSV, or gzip as .csv.gz")
    require_writable(output)
    replaced = output.is_file() or not output.exists()
    if not os.access(output.resolve().parent if replaced else output, os.W_OK):
        raise InputError(f"cannot write {output}: permission denied")
    if not output.is_file():
        return
    for source in (Path(source) for source in inputs if source and Path(source).exists()):
        if source.samefile(output):
            raise InputError(f"{output} is also an input; write to another file")
        inside = source.resolve() in output.resolve().parents
        if inside and output.suffix not in (".nbm", ".toml", ".json", ".png", ".svg", ".pdf"):
            raise InputError(f"{output} is a file of the input {source}; write to another file")


def write_rows(
    frame: pd.DataFrame,
    output: Path | None = None,
    *,
    as_json: bool = False,
    brief: Sequence[str] = (),
) -> None:
    """CSV or JSON. A terminal gets a short table aligned instead, without the columns `brief`."""
    from bayes_nbm.data.writing import ID_COLUMNS, write_table

    if as_json or (output is not None and output.suffix == ".json"):
        return write_json(frame, output)
    numbers = [name for name in frame if frame[name].dtype.kind == "f" and name not in ID_COLUMNS]
    frame = frame.assign(**{name: _rounded(frame[name]) for name in numbers})
    if output is not None:
        write_table(frame, output)
    elif sys.stdout.isatty() and len(frame) <= MOST_ROWS_ALIGNED:
        show_table(frame.drop(columns=list(brief), errors="ignore"))
    else:
        # A pipe often ends at a terminal too. `write_table` guards the ids itself.
        texts = [name for name in frame if frame[name].dtype.kind == "O" and name not in ID_COLUMNS]
        safe = {name: frame[name].map(printable, na_action="ignore") for name in texts}
        write_table(frame.assign(**safe), sys.stdout)


def show_table(frame: pd.DataFrame, *, as_json: bool = False) -> None:
    """Aligned columns, for people."""
    if as_json:
        return write_json(frame)
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, padding=(0, 1))
    for name, column in frame.items():
        number = column.dtype.kind in "iuf"
        table.add_column(
            Text(printable(name)), justify="right" if number else "left", overflow="fold"
        )
    for row in frame.astype(object).where(frame.notna(), None).to_numpy():
        table.add_row(*(Text(_cell(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def show_fields(fields: Mapping[str, Any], *, as_json: bool = False) -> None:
    """One name and value to a line; a nested mapping is indented."""
    if as_json:
        return write_json(fields)
    print(*_lines(_plain(fields)), sep="\n")


def write_json(value: Any, output: Path | None = None) -> None:
    """Frames become lists of rows, and NaN or infinity becomes null."""
    text = json.dumps(_plain(value)) + "\n"
    if output is None:
        sys.stdout.write(text)
    else:
        with replacing(output) as scratch:
            scratch.write_text(text)


def save_model(fitted: Recommender, output: Path, *, as_json: bool = False) -> None:
    """Write the model file. With `as_json`, also print what `info --json` would."""
    from bayes_nbm.recommender.storage import read_header

    fitted.save(output)
    notice(f"wrote {output}: {fitted.model.name} on {len(fitted.item_ids):,} items")
    if as_json:
        write_json(read_header(output))


def _rounded(column: pd.Series) -> pd.Series:
    """Six decimals, or more on a tiny scale: further digits are the noise of float32."""
    largest = column.abs().max()
    zeros = -math.ceil(math.log10(largest)) if 0 < largest < 1 else 0
    return column.astype(float).round(6 + zeros)


def _lines(fields: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    width = max((len(printable(name)) for name in fields), default=0)
    for name, value in fields.items():
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            value = dict(enumerate(value, 1))
        if isinstance(value, Mapping):
            yield f"{indent}{printable(name)}"
            yield from _lines(value, indent + "  ")
        elif value is not None:
            yield f"{indent}{printable(name):{width}}  {_cell(value, '.6g')}"


def _cell(value: Any, digits: str = ".4f") -> str:
    if isinstance(value, list):
        return ", ".join(_cell(entry, digits) for entry in value)
    if isinstance(value, float):
        return format(value, ".3g" if digits == ".4f" and 0 < abs(value) < 5e-5 else digits)
    return "" if value is None else printable(value)


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.astype(object).where(value.notna(), None).to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
