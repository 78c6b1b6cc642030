"""The model file: safetensors arrays under one JSON header. Reading it never runs code."""

import hashlib
import json
import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from bayes_nbm.errors import InputError, naming
from bayes_nbm.files import StrPath, replacing
from bayes_nbm.recommender.headers import Header, ModelHeader

FORMAT_VERSION = 3
HEADER_KEY = "bayes_nbm"
CHECKSUM = "checksum"  # an array, as safetensors writes several metadata keys in any order
# An array of more bytes than this lies in a temporary file, and not in memory.
LARGE_BYTES = 32e6

Groups = dict[str, dict[str, np.ndarray]]
Named = Iterable[tuple[str, np.ndarray]]


def write(path: StrPath, header: dict[str, Any], groups: Groups) -> None:
    """Replace `path` atomically. Arrays are stored under the name ``group:name``."""
    arrays = {
        f"{group}:{name}": np.asarray(array, order="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    text = json.dumps({"format": FORMAT_VERSION} | header)
    arrays[CHECKSUM] = _checksum(text, sorted(arrays.items()))
    with replacing(path) as scratch:
        try:
            save_file(arrays, scratch, metadata={HEADER_KEY: text})
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from None


def read_header(path: StrPath) -> dict[str, Any]:
    """A model's header, once the whole file is checked, with one array in memory at a time."""
    with _opened(path) as (file, text, header):
        _check(path, file, text, header, ((key, _copied(file, key)) for key in _keys(file)))
    return _valid(path, header, ModelHeader)


def read(path: StrPath, expected: type[Header] = ModelHeader) -> tuple[dict[str, Any], Groups]:
    """The arrays are copies, so the file can be replaced while they are in use."""
    with _opened(path) as (file, text, header):
        arrays = {key: _copied(file, key) for key in _keys(file)}
        _check(path, file, text, header, arrays.items())
    groups: Groups = {}
    for key, array in arrays.items():
        group, _, name = key.partition(":")
        groups.setdefault(group, {})[name] = array
    return _valid(path, header, expected), groups


def roomy(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """An empty array. A large one maps a private file, which lasts as long as it does, so
    the system holds only the parts in use."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    if size <= LARGE_BYTES:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        # Written out, since a full disk would otherwise show as a crash on some later access.
        try:
            for _ in range(0, size, 1 << 20):
                file.write(bytes(1 << 20))
            file.flush()
        except OSError as error:
            raise InputError(
                f"cannot keep {size / 1e6:,.0f} MB in {tempfile.gettempdir()}: "
                f"{error.strerror}; set TMPDIR to a folder with more room"
            ) from None
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def encoded(values: dict[str, Any]) -> dict[str, np.ndarray]:
    """JSON values as arrays of bytes, for lists too long for the header."""
    return {name: np.frombuffer(json.dumps(v).encode(), np.uint8) for name, v in values.items()}


def decoded(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: json.loads(array.tobytes()) for name, array in arrays.items()}


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    if not Path(path).is_file():
        raise InputError(f"there is no model file at {path}")
    try:
        with safe_open(path, "numpy") as file:
            text = file.metadata()[HEADER_KEY]
            header = json.loads(text)
            if header["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {header['format']} and this version reads up to "
                    f"{FORMAT_VERSION}; upgrade bayes-nbm"
                )
            yield file, text, _valid(path, header, Header)
    except InputError:
        raise
    # The reader raises AttributeError or TypeError for a type of array that NumPy lacks.
    except SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError:
        raise InputError(f"{path} is not a bayes-nbm model file, or is cut short") from None


def _copied(file: Any, key: str) -> np.ndarray:
    """Many draws are copied one at a time, into an array that need not fit in memory."""
    stored = file.get_slice(key)
    shape = tuple(stored.get_shape())
    many = key.startswith("draws:") and len(shape) > 1 and shape[0] > 1
    if not (many and stored.get_dtype() == "F32" and 4 * math.prod(shape) > LARGE_BYTES):
        return file.get_tensor(key)
    array = roomy(shape)
    for draw in range(len(array)):
        array[draw : draw + 1] = stored[draw : draw + 1]
    return array


def _keys(file: Any) -> list[str]:
    return sorted(set(file.keys()) - {CHECKSUM})


def _check(path: StrPath, file: Any, text: str, header: dict[str, Any], arrays: Named) -> None:
    # Format 1 has no checksum, so a file that has one is checked whatever it calls itself.
    stored = file.get_tensor(CHECKSUM) if CHECKSUM in set(file.keys()) else None
    if stored is None and header["format"] == 1:
        return
    if stored is None or not np.array_equal(stored, _checksum(text, arrays)):
        raise InputError(f"{path} is damaged: it fails its checksum; use another copy")


def _checksum(text: str, arrays: Named) -> np.ndarray:
    """SHA-256 of the header, and of each array's name, type, shape and contents."""
    digest = hashlib.sha256(text.encode())
    for name, array in arrays:
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _valid(path: StrPath, header: dict[str, Any], expected: type[Header]) -> dict[str, Any]:
    with naming(f"{path} does not hold {expected.holds} that can be used"):
        expected.check(header)
    return header
