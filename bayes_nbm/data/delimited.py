"""Tables from text files."""

from collections.abc import Iterable
from itertools import chain

import pandas as pd
import pyarrow as pa

from bayes_nbm.data import limits
from bayes_nbm.data.cells import column, overfull, split_cells
from bayes_nbm.data.columns import CATALOGUE, Schema
from bayes_nbm.data.layout import SAMPLE_ROWS, Layout, find_layout, find_separator
from bayes_nbm.data.lines import line_blocks
from bayes_nbm.data.netflix import is_netflix, is_netflix_titles, netflix_table, netflix_titles
from bayes_nbm.data.storage import StoredFile
from bayes_nbm.data.table import Format, Table, counted, notice, shown, text_column
from bayes_nbm.errors import InputError


def text_table(files: list[StoredFile], schema: Schema, options: Format) -> Table:
    name = files[0].name
    blocks = line_blocks(files[0], options)
    first = next(blocks, pa.array([], pa.string()))
    sample = first[:SAMPLE_ROWS].to_pylist()
    if len(files) > 1 or (schema is not CATALOGUE and is_netflix(sample)):
        return netflix_table(files, options)
    if schema is CATALOGUE and is_netflix_titles(name, sample):
        return netflix_titles(name, chain([first], blocks))
    if not options.lenient and any("\0" in line for line in sample):
        raise InputError(f"{name} holds NUL bytes, so is not text; if it is, set --encoding")
    separator = find_separator(sample, schema, options)
    layout = find_layout(split_cells(first[:SAMPLE_ROWS], separator).to_pylist(), schema, options)
    if layout.header is None and any(line.strip() for line in sample[: layout.start]):
        notice(f"{name}: skipped {counted(layout.start, 'line')} above the table")
    blocks = chain([first[layout.start :]], blocks)
    columns = _columns(name, blocks, separator, layout, options.lenient)
    return Table(name, layout.header, columns, lambda row: f"{name}, line {layout.start + row + 1}")


def _columns(
    name: str,
    blocks: Iterable[pa.Array],
    separator: str | None,
    layout: Layout,
    lenient: bool,
) -> list[pd.Series]:
    width, line = layout.width, layout.start + 1
    # With no header, only other rows could tell a lenient read how wide a row should be.
    fixed_width = layout.header is not None or not lenient
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    n_overfull = 0
    for lines in blocks:
        limits.require_shape(name, line + len(lines), width)
        cells = split_cells(lines, separator)
        if fixed_width and len(rows := overfull(cells, width)):
            if not lenient:
                raise InputError(
                    f"{name}, line {line + rows[0]}: {shown(lines[rows[0]])} has more than "
                    f"{counted(width, 'cell')}; quote a cell that holds {separator!r}, "
                    "or set --separator"
                )
            n_overfull += len(rows)
            cells = cells.take(pd.RangeIndex(len(cells)).difference(rows).to_numpy())
        for position, chunk in enumerate(chunks):
            chunk.append(column(cells, position))
        line += len(lines)
    if n_overfull:
        notice(f"{name}: dropped {counted(n_overfull, 'row')} with too many cells")
    return [text_column(chunk) for chunk in chunks]
