"""From lines to cells, without a Python object per row."""

import csv
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_nbm.data.lines import MAX_LINES_IN_CELL, UNIT

SEPARATORS = ("::", "\t", ";", ",", "|", " ")


def split_cells(lines: pa.Array, separator: str | None) -> pa.ListArray:
    """A list of cells per line. With no separator, each line uses the first that it contains."""
    if separator is None:
        cells = split_cells(lines, SEPARATORS[-1])
        for candidate in reversed(SEPARATORS[:-1]):
            if pc.any(present := pc.match_substring(lines, candidate)).as_py():
                cells = pc.if_else(present, split_cells(lines, candidate), cells)
        return cells
    if separator == " ":
        lines = pc.ascii_trim_whitespace(lines)
    if len(separator) == 1 and b'"' in (lines.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
        return pc.split_pattern(_unquoted(lines, separator), UNIT)
    if separator == " ":
        return pc.ascii_split_whitespace(lines)
    return pc.split_pattern(lines, separator)


def column(cells: pa.ListArray, position: int) -> pa.Array:
    """One cell of every row; null where the row is shorter."""
    offsets = cells.offsets.to_numpy()
    places = offsets[:-1] + position
    return cells.values.take(pa.array(places, mask=places >= offsets[1:]))


def overfull(cells: pa.ListArray, width: int) -> np.ndarray:
    """The rows that hold something beyond their first `width` cells."""
    rows = np.flatnonzero(pc.list_value_length(cells).to_numpy() > width)
    extra = pc.list_slice(cells.take(rows), width)
    filled = pc.not_equal(pc.utf8_trim_whitespace(extra.flatten()), "")
    return rows[np.unique(pc.list_parent_indices(extra).filter(filled).to_numpy())]


def _unquoted(lines: pa.Array, separator: str) -> pa.Array:
    """Lines with UNIT between cells. Those that continue a quoted cell come back blank."""
    gap = re.escape(separator) if separator not in " \t" else separator
    cell = f'(?:[^"{gap}]*|"[^"{gap}]*")'
    simple = pc.match_substring_regex(lines, f"^{cell}(?:{gap}{cell})*$").to_numpy(False)
    plain = pc.replace_substring(lines, '"', "")
    if separator == " ":
        plain = pc.replace_substring_regex(plain, r"[\t-\r ]+", UNIT)
    plain = pc.replace_substring(plain, separator, UNIT)
    parsed: dict[int, str] = {}
    for row in np.flatnonzero(~simple).tolist():
        if row not in parsed:
            cells, n_lines = _record(lines, row, separator)
            parsed[row] = UNIT.join(cells)
            parsed.update(dict.fromkeys(range(row + 1, row + n_lines), ""))
    replaced = np.zeros(len(lines), bool)
    replaced[list(parsed)] = True
    return pc.replace_with_mask(plain, replaced, pa.array(parsed.values(), pa.string()))


def _record(lines: pa.Array, row: int, separator: str) -> tuple[list[str], int]:
    """The cells of the record that starts at `row`, and how many lines it takes."""
    end = min(len(lines), row + MAX_LINES_IN_CELL)
    following = (lines[k].as_py() + "\n" for k in range(row, end))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:  # A stray quote is text, and must not swallow the rows below.
        return lines[row].as_py().split(separator), 1
