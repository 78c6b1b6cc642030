"""The Netflix Prize layout: a line `MOVIE:`, then lines `customer,rating,date`."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from bayes_nbm.data import limits
from bayes_nbm.data.cells import column
from bayes_nbm.data.lines import line_blocks
from bayes_nbm.data.storage import StoredFile
from bayes_nbm.data.table import Format, Table, text_column


def is_netflix(lines: list[str]) -> bool:
    first = next((line for line in lines if line.strip()), "")
    return re.fullmatch(r"[0-9]+:", first.strip()) is not None


def is_netflix_titles(name: str, lines: list[str]) -> bool:
    return "movie_titles" in name and any(
        re.match(r"\d+,(\d{4}|NULL),", line) for line in lines[:1]
    )


def netflix_table(files: list[StoredFile], options: Format) -> Table:
    """Also reads probe.txt (customers alone) and qualifying.txt (customers and dates)."""
    options = replace(options, encoding=options.encoding or ("utf-8" if files[1:] else None))
    chunks: list[list[pa.Array]] = [[], [], [], []]
    starts, n_rows = [], 0
    for file in files:
        starts.append(n_rows)
        movie = None
        for lines in line_blocks(file, options):
            n_rows += len(lines)
            limits.require_shape(file.name, n_rows, len(chunks))
            lines = pc.ascii_trim_whitespace(lines)
            heading = pc.and_(
                pc.ends_with(lines, ":"), pc.ascii_is_decimal(pc.ascii_rtrim(lines, ":"))
            )
            movies = pc.ascii_rtrim(pc.if_else(heading, lines, None), ":")
            movies = pc.fill_null_forward(movies).fill_null(pa.scalar(movie, pa.string()))
            movie = movies[-1].as_py()
            blank = pc.or_(heading, pc.equal(lines, ""))
            cells = pc.split_pattern(pc.if_else(blank, "", lines), ",", max_splits=2)
            found = [column(cells, 0), pc.if_else(blank, "", movies)]
            for chunk, part in zip(
                chunks, [*found, column(cells, 1), column(cells, 2)], strict=True
            ):
                chunk.append(part)

    def place(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return f"{files[index].name}, line {row - starts[index] + 1}"

    name = files[0].name + (f" and {len(files) - 1:,} more" if files[1:] else "")
    columns = dict(zip(("user", "item", "rating", "time"), map(text_column, chunks), strict=True))
    if not options.lenient and columns["time"].isna().all():
        del columns["time"]
        if columns["rating"].head(10).str.contains(r"\d-\d").any():
            columns["time"] = columns.pop("rating")
    return Table(name, list(columns), list(columns.values()), place)


def netflix_titles(name: str, blocks: Iterable[pa.Array]) -> Table:
    """Lines `movie,year,title`, in which the commas of a title are not quoted."""
    cells = [pc.split_pattern(lines, ",", max_splits=2) for lines in blocks]
    columns = [text_column([column(block, k) for block in cells]) for k in range(3)]
    return Table(name, ["item", "year", "title"], columns, lambda row: f"{name}, line {row + 1}")
