"""Any source as a Table: frames, matrices, lists, Parquet, workbooks and text."""

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_nbm.data import limits
from bayes_nbm.data.columns import Schema
from bayes_nbm.data.delimited import text_table
from bayes_nbm.data.layout import SAMPLE_ROWS, find_layout
from bayes_nbm.data.storage import StoredFile, stored_files
from bayes_nbm.data.table import Format, Table
from bayes_nbm.errors import InputError


def load_table(source: Any, schema: Schema, options: Format) -> Table:
    if not isinstance(source, str | os.PathLike):
        frame = _as_frame(source)
        if options.lenient and isinstance(frame.columns, pd.RangeIndex):  # Rows may all be short.
            frame = frame.reindex(columns=range(max(frame.shape[1], len(schema.roles))))
        return _frame_table("the table", frame)
    with stored_files(source, schema) as files:
        with files[0].open() as stream:
            start = stream.read(5)
        if start == b"PAR1\x15":
            return _parquet_table(files[0])
        if start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return _workbook_table(files[0], schema, options)
        return text_table(files, schema, options)


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if hasattr(source, "tocoo"):
        limits.require_shape("the matrix", source.nnz, 3)
        entries = source.tocoo()
        return pd.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data})
    if hasattr(source, "to_pandas"):  # Arrow and Polars tables.
        return pd.DataFrame(source.to_pandas())
    if isinstance(source, Iterable) and not isinstance(source, bytes | io.IOBase):
        try:
            if isinstance(source, Mapping | np.ndarray | pd.Series):
                return pd.DataFrame(source)
            rows = list(source)
            if any(isinstance(row, tuple | list) for row in rows):
                rows = [row if isinstance(row, tuple | list) else [row] for row in rows]
            # As objects, so that one float or None cannot round a column of large ids.
            return pd.DataFrame(rows, dtype=object)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot make a table of this {type(source).__name__}") from error
    raise InputError(f"expected a path, a DataFrame or a list of rows, not {type(source).__name__}")


def _frame_table(name: str, frame: pd.DataFrame) -> Table:
    limits.require_shape(name, *frame.shape)
    named = any(isinstance(label, str) for label in frame.columns)
    header = [str(label) for label in frame.columns]
    columns = [column for _, column in frame.items()]
    # Ids are often kept in the index.
    for level, label in enumerate(frame.index.names):
        if isinstance(label, str) and label not in header:
            header.append(label)
            columns.append(pd.Series(frame.index.get_level_values(level)))
            named = True
    return Table(name, header if named else None, columns, lambda row: f"{name}, row {row + 1}")


def _parquet_table(file: StoredFile) -> Table:
    import pyarrow.parquet as pq

    try:
        with file.open() as stream:
            parquet = pq.ParquetFile(stream)
            about = parquet.metadata
            limits.require_shape(file.name, about.num_rows, about.num_columns)
            size = sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups))
            limits.require_bytes(file.name, size, size)
            frame = parquet.read().to_pandas(types_mapper=_exact_type)
    except pa.ArrowException as error:
        raise InputError(f"cannot read {file.name}: the Parquet file is damaged") from error
    return _frame_table(file.name, frame)


def _exact_type(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Keep in Arrow what NumPy would turn into objects, or into floats for one missing id."""
    exact = pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string())
    return pd.ArrowDtype(kind) if exact else None


def _workbook_table(file: StoredFile, schema: Schema, options: Format) -> Table:
    """The first sheet with a header that fits, or else the first that is not empty."""
    from python_calamine import CalamineError

    try:
        with file.open() as stream:
            sheets = pd.read_excel(
                stream, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine"
            )
    except CalamineError as error:
        raise InputError(f"cannot read {file.name} as a workbook: {error}") from error
    tables = [
        _sheet_table(f"{file.name}, sheet {title!r}", sheet, schema, options)
        for title, sheet in sheets.items()
    ]
    headed = [table for table in tables if schema.is_header(table.header or [], options.columns)]
    return next(iter(headed or filter(len, tables)), Table(file.name, None, [], str))


def _sheet_table(name: str, sheet: pd.DataFrame, schema: Schema, options: Format) -> Table:
    layout = find_layout(sheet.head(SAMPLE_ROWS).to_numpy().tolist(), schema, options)
    body = sheet.iloc[layout.start :].reindex(columns=range(layout.width))
    columns = [column for _, column in body.items()]
    return Table(name, layout.header, columns, lambda row: f"{name}, row {layout.start + row + 1}")
