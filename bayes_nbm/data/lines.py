"""From bytes to blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_nbm.data import limits
from bayes_nbm.data.storage import StoredFile
from bayes_nbm.data.table import Format
from bayes_nbm.errors import InputError

BLOCK = 2**22
# Likeliest first: a table of ids holds too little language to tell encodings apart by it.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
MAX_LINES_IN_CELL = 1000
UNIT = "\x1f"  # No line holds this control character, so it can stand in for any separator.


def line_blocks(file: StoredFile, options: Format) -> Iterator[pa.Array]:
    """Every line of a file, blank ones too, so that a row's position is its line number."""
    with file.open() as stream:
        encoding = options.encoding or _encoding(stream, options.lenient)
        # Escapes, unlike a replacement character, keep two undecodable ids apart.
        errors = "backslashreplace" if options.lenient else "surrogateescape"
        try:
            text = io.TextIOWrapper(stream, encoding, errors)
        except LookupError:
            raise InputError(f"--encoding {encoding!r} is not a known text encoding") from None
        n_lines = n_characters = 0
        try:
            while block := _read_block(text):
                n_characters += len(block)
                limits.require_bytes(file.name, n_characters, file.size)
                block = block if n_lines else block.removeprefix("\ufeff")
                lines = _split(block)
                if not options.lenient:
                    _require_short(lines, file.name, n_lines)
                n_lines += len(lines)
                limits.require_shape(file.name, n_lines, 1)
                yield lines
        except UnicodeError as error:
            if isinstance(error, UnicodeEncodeError):
                n_lines += error.object.count("\n", 0, error.start)
            raise InputError(
                f"{file.name}, line {n_lines + 1}: not {encoding} text; "
                "set --encoding, such as --encoding latin-1"
            ) from None


def _encoding(stream: IO[bytes], lenient: bool) -> str:
    sample = stream.read(BLOCK)
    stream.seek(0)
    if lenient:  # Only a byte-order mark is independent of the rows.
        return "utf-16" if sample[:2] in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8"
    from charset_normalizer import from_bytes

    # A sample of a longer file must end between two characters.
    end = len(sample)
    if end == BLOCK:
        end = next((k for k in range(end - 2, 0, -2) if sample[k] < 0x80), end)
    fits = from_bytes(sample[:end], steps=1, cp_isolation=ENCODINGS, threshold=np.inf)
    return min((fit.encoding for fit in fits), key=ENCODINGS.index, default="utf_8")


def _read_block(text: IO[str]) -> str:
    """Read on to the end of a line that is outside quotes."""
    parts = [text.read(BLOCK) + text.readline(limits.MAX_LINE + 1)]
    quotes = parts[0].count('"')
    while quotes % 2 and len(parts) <= MAX_LINES_IN_CELL:
        parts.append(text.readline(limits.MAX_LINE + 1))
        quotes += parts[-1].count('"')
    return "".join(parts)


def _split(block: str) -> pa.Array:
    # Undecodable bytes fail here, where their line is known.
    utf8 = block.removesuffix("\n").replace(UNIT, " ").encode()
    return pc.split_pattern(pa.array([utf8], pa.string()), "\n").flatten()


def _require_short(lines: pa.Array, name: str, lines_before: int) -> None:
    too_long = pc.index(pc.greater(pc.binary_length(lines), limits.MAX_LINE), True).as_py()
    if too_long >= 0:
        raise InputError(
            f"{name}, line {lines_before + too_long + 1}: "
            f"longer than the limit of {limits.MAX_LINE:,} bytes"
        )
