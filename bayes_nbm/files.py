"""Writing files so that a killed process leaves the earlier file intact."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayes_nbm.errors import InputError

StrPath = str | os.PathLike[str]


def require_writable(path: StrPath) -> Path:
    """Refuse a destination that cannot become a file, before any work is spent on it."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder; give the name of a file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: the folder {target.parent} does not exist")
    return target


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path, with the same suffixes, that takes the place of `path` on success."""
    target = require_writable(path)
    if target.exists() and not target.is_file():
        # A pipe or a device, such as /dev/stdout, must be written to, never replaced.
        yield target
        return
    target = target.resolve()
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        scratch.touch()
        mode = (target if target.exists() else scratch).stat().st_mode
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.chmod(mode)  # a writer may have put a file with other permissions in its place
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
