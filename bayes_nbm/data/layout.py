"""Where a table starts within a file, whether it has a header, and what separates its cells."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from bayes_nbm.data.cells import SEPARATORS
from bayes_nbm.data.columns import CATALOGUE, Schema
from bayes_nbm.data.lines import UNIT
from bayes_nbm.data.numbers import is_number
from bayes_nbm.data.table import Format
from bayes_nbm.errors import InputError

SAMPLE_ROWS = 100
QUOTED = r"\"[^\"]*\"|['\"]"
SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    start: int  # The first row of data.
    width: int


def find_separator(lines: list[str], schema: Schema, options: Format) -> str | None:
    """The separator; None if a lenient read has no header to take it from."""
    if options.separator is not None:
        if options.separator in ("", '"', "\n", "\r"):
            raise InputError(f"--separator cannot be {options.separator!r}")
        return SEPARATOR_NAMES.get(options.separator, options.separator)
    lines = [line.strip(" ") for line in lines if line.strip(" \t,;")]
    for number, line in enumerate(lines):
        if declared := re.fullmatch(r"sep=(.)", line):  # Excel's own hint.
            return declared[1]
        separator = _sniff([line], schema)
        cells = [cell.strip(' "') for cell in line.split(separator or "\n")]
        if _is_record(cells, separator):
            break
        # A title such as "User ratings" is no header if the lines below it have commas.
        is_title = separator == " " and bool(set(",;\t") & set("".join(lines[number + 1 :][:1])))
        if separator and not is_title and schema.is_header(cells, options.columns):
            return separator
    if options.lenient:
        return None
    middle = lines[len(lines) // 2 :]
    separator = _sniff(middle, schema) or _sniff(middle[:1], schema) or UNIT
    # Nothing splits a bare list of ids, not even the comma in some of its titles.
    unquoted = [re.sub(QUOTED, "x", line) for line in lines]
    if schema is CATALOGUE and 3 * sum(separator in line for line in unquoted) <= 2 * len(lines):
        return UNIT
    return separator


def find_layout(rows: list[list[str]], schema: Schema, options: Format) -> Layout:
    """Skip titles and comments down to the header, or else to the first row of data."""
    filled = {k: row for k, cells in enumerate(rows) if (row := _trimmed(cells))}
    widths = Counter(map(len, filled.values()))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    for k, row in filled.items():
        if _is_record(row):
            break
        if schema.is_header(row, options.columns) and (len(row) > 1 or width == 1):
            return Layout(row, k + 1, len(row))
        if schema is CATALOGUE and len(row) == width and not _is_remark(row[0]):
            break  # One name makes a catalogue's header, and a film may well be called "Title".
    if options.lenient:
        chosen = [int(str(k)) + 1 for k in (options.columns or {}).values() if str(k).isdecimal()]
        return Layout(None, 0, max([len(schema.roles), *chosen]))
    body = {
        k: row
        for k, row in filled.items()
        if (len(row) > 1 or width == 1 or is_number(row[0])) and not _is_remark(row[0])
    }
    if not body:
        return Layout(None, len(rows), 0)
    (start, first), *others = body.items()
    numeric = sum(any(map(is_number, row)) for _, row in others)
    if len(first) >= width > 1 and not any(map(is_number, first)) and 2 * numeric > len(others):
        return Layout(first, start + 1, len(first))
    # Empty cells at the ends of rows still count as columns.
    return Layout(None, start, max(width, min(len(rows[k]) for k in body)))


def _sniff(lines: list[str], schema: Schema) -> str | None:
    # Quoted cells and apostrophes only mislead the sniffer.
    sample = re.sub(QUOTED, "x", "\n".join(line[:2000] for line in lines))
    if lines and all("::" in line for line in sample.split("\n")):
        return "::"
    sniffer = csv.Sniffer()
    sniffer.preferred = [s for s in SEPARATORS[1:] if s != " " or schema is not CATALOGUE]
    try:
        return sniffer.sniff(sample, "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return None


def _is_record(cells: list[str], separator: str | None = None) -> bool:
    """Whether a row starts with a number or has one as its rating, so no header can follow."""
    if separator == " ":  # A title has spaces too, and often a year.
        return all(map(is_number, cells))
    return any(map(is_number, cells[0:3:2]))


def _is_remark(cell: str) -> bool:
    return cell.startswith(("# ", "sep=")) or cell == "#"


def _trimmed(cells: list[str]) -> list[str]:
    row = [(cell or "").strip() for cell in cells]
    while row and not row[-1]:
        row.pop()
    return row
