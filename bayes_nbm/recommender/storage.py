"""The model file: safetensors arrays under one JSON header. Reading it never runs code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from bayes_nbm.errors import InputError
from bayes_nbm.files import StrPath, replacing

FORMAT_VERSION = 1
HEADER_KEY = "bayes_nbm"

Groups = dict[str, dict[str, np.ndarray]]


def write(path: StrPath, header: dict[str, Any], groups: Groups) -> None:
    """Replace `path` atomically. Arrays are stored under the name ``group:name``."""
    arrays = {
        f"{group}:{name}": np.asarray(array, order="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    text = json.dumps({"format": FORMAT_VERSION} | header)
    with replacing(path) as scratch:
        try:
            save_file(arrays, scratch, metadata={HEADER_KEY: text})
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from None


def read_header(path: StrPath) -> dict[str, Any]:
    with _opened(path) as (_, header):
        return header


def read(path: StrPath) -> tuple[dict[str, Any], Groups]:
    groups: Groups = {}
    with _opened(path) as (file, header):
        for key in sorted(file.keys()):
            group, _, name = key.partition(":")
            groups.setdefault(group, {})[name] = file.get_tensor(key)
    return header, groups


def encoded(values: dict[str, Any]) -> dict[str, np.ndarray]:
    """JSON values as arrays of bytes, for lists too long for the header."""
    return {name: np.frombuffer(json.dumps(v).encode(), np.uint8) for name, v in values.items()}


def decoded(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: json.loads(array.tobytes()) for name, array in arrays.items()}


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not Path(path).is_file():
        raise InputError(f"there is no model file at {path}")
    try:
        file = safe_open(path, "numpy")
        header = json.loads(file.metadata()[HEADER_KEY])
        newer = header["format"] > FORMAT_VERSION
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a bayes-nbm model file, or is cut short") from None
    if newer:
        raise InputError(
            f"{path} has format {header['format']} and this version reads up to "
            f"{FORMAT_VERSION}; upgrade bayes-nbm"
        )
    with file:
        yield file, header
