"""From a path or a data set's name to bytes: folders, zips and compression."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from bayes_nbm.data import datasets, limits
from bayes_nbm.data.columns import CATALOGUE, RATINGS, Schema
from bayes_nbm.errors import InputError
from bayes_nbm.files import StrPath

DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
DAMAGED = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
NETFLIX_NAMES = ("mv_*.txt", "combined_data_*.txt")


@dataclass(frozen=True)
class StoredFile:
    name: str
    size: int  # As stored, which may be compressed.
    opener: Callable[[], Any]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes."""
        with _reading(self.name), self.opener() as stream:
            start = stream.read(8)
            stream.seek(0)
            unpack = next((f for mark, f in DECOMPRESSORS.items() if start.startswith(mark)), None)
            yield unpack(stream) if unpack else stream


@contextmanager
def stored_files(source: StrPath, schema: Schema) -> Iterator[list[StoredFile]]:
    """The file that holds the table; several only for the Netflix Prize."""
    path = Path(source).expanduser()
    with _reading(str(path)), ExitStack() as stack:
        if not path.exists():
            path = _data_set(path)
        if path.is_dir():
            inside = [*path.glob("*"), *path.glob("*/*")]
            yield _choose(
                path, {p.relative_to(path): _on_disk(p) for p in inside if p.is_file()}, schema
            )
            return
        file = _on_disk(path) if path.is_file() else _piped(path)
        limits.require_bytes(file.name, file.size, file.size)
        stream = stack.enter_context(file.opener())
        if stream.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            yield [file]
            return
        archive = stack.enter_context(zipfile.ZipFile(stream))
        limits.require_bytes(file.name, sum(m.file_size for m in archive.infolist()), file.size)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # A workbook.
            yield [file]
            return
        members = {
            PurePath(m.filename): StoredFile(
                f"{path}/{m.filename}", m.compress_size, partial(archive.open, m)
            )
            for m in archive.infolist()
            if not m.is_dir()
        }
        yield _choose(path, members, schema)


def _choose(path: Path, files: dict[PurePath, StoredFile], schema: Schema) -> list[StoredFile]:
    visible = sorted(name for name in files if not any(part.startswith(".") for part in name.parts))
    for pattern in schema.file_names + (() if schema is CATALOGUE else NETFLIX_NAMES):
        found = [name for name in visible if name.match(pattern)]
        if len(found) == 1 or (found and pattern in NETFLIX_NAMES):
            return [files[name] for name in found]
    tables = [name for name in visible if not name.name.upper().startswith(("README", "LICENSE"))]
    # A catalogue is public, so it is never quietly made from the ratings.
    if len(tables) == 1 and not any(map(tables[0].match, RATINGS.file_names)):
        return [files[tables[0]]]
    held = ", ".join(map(str, tables[:8])) + ", ..." * (len(tables) > 8) or "no files"
    raise InputError(
        f"{path} should hold one file named {' or '.join(schema.file_names)}, but holds {held}; "
        "give the path of the file itself"
    )


def _data_set(path: Path) -> Path:
    if str(path) not in datasets.DATA_SETS:
        names = f", nor one of the data sets {', '.join(datasets.DATA_SETS)}"
        raise InputError(f"{path}: no such file or folder{'' if path.suffix else names}")
    by_hand = path.with_suffix(".zip")
    return by_hand if by_hand.is_file() else datasets.fetch(str(path))


def _on_disk(path: Path) -> StoredFile:
    return StoredFile(str(path), path.stat().st_size, partial(path.open, "rb"))


def _piped(path: Path) -> StoredFile:
    """A pipe can be read only once, so it is kept in memory."""
    content = bytearray()
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            content += block
            limits.require_bytes(str(path), len(content), len(content))
    return StoredFile(str(path), len(content), partial(io.BytesIO, bytes(content)))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except DAMAGED as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}") from error
