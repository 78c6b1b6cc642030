"""What a run keeps on disk: its draws, and enough to resume with the same result."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import jax
import numpy as np

from bayes_nbm.errors import InputError
from bayes_nbm.files import StrPath
from bayes_nbm.inference.sampler import draw_bytes, n_latents
from bayes_nbm.model import Problem
from bayes_nbm.model.arrays import Arrays
from bayes_nbm.recommender import storage

STATE, DRAWS = "state.safetensors", "draws.f32"
# A checkpoint is written whenever the run has lasted this many times longer than writing takes.
WORK_PER_SAVE = 20


@dataclass
class Run:
    """How far sampling has come. Chains run one after another."""

    done: int = 0  # iterations, over all chains
    divergences: int = 0
    traces: dict[str, list[np.ndarray]] = field(default_factory=dict)
    state: Any = None  # of the current chain; a flat list of its arrays when just read


@dataclass
class Store:
    problem: Problem
    file: IO[bytes]  # a row of float32 for each draw
    state_path: Path | None = None
    fingerprint: str = ""
    next_save: float = 0.0

    def keep(self, row: int, values: Arrays) -> None:
        self.file.seek(row * draw_bytes(self.problem))
        for name in self.problem.latents:
            self.file.write(np.asarray(values[name], np.float32).tobytes())

    def draws(self, count: int) -> Arrays:
        """Views of the file, which the system reads as they are needed."""
        self.file.flush()
        rows = np.memmap(self.file, np.float32, "r", shape=(count, n_latents(self.problem)))
        shapes = {name: latent.shape for name, latent in self.problem.latents.items()}
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
        columns = zip(shapes.items(), np.split(rows, ends[:-1], axis=1), strict=True)
        return {name: part.reshape(count, *shape) for (name, shape), part in columns}

    def resume(self) -> Run:
        if self.state_path is None or not self.state_path.exists():
            return Run()
        header, groups = storage.read(self.state_path)
        if header.get("fingerprint") != self.fingerprint:
            raise InputError(
                f"the checkpoint {self.state_path.parent} belongs to other ratings, settings or "
                "seed; give another folder, or delete it"
            )
        if self.file.seek(0, os.SEEK_END) < header["bytes"]:
            raise InputError(f"the checkpoint {self.state_path.parent} has lost draws; delete it")
        traces = {name: list(rows) for name, rows in groups.get("traces", {}).items()}
        leaves = [groups["state"][str(number)] for number in range(len(groups["state"]))]
        return Run(header["done"], header["divergences"], traces, leaves)

    def save(self, run: Run, *, force: bool = False) -> None:
        began = time.monotonic()
        if self.state_path is None or not (force or began >= self.next_save):
            return
        # The draws must reach the disk before the state that counts them.
        self.file.flush()
        os.fsync(self.file.fileno())
        header: dict[str, Any] = {"done": run.done, "divergences": run.divergences}
        header |= {"fingerprint": self.fingerprint, "bytes": self.file.seek(0, os.SEEK_END)}
        leaves = {str(number): leaf for number, leaf in enumerate(jax.tree.leaves(run.state))}
        traces = {name: np.stack(rows) for name, rows in run.traces.items()}
        storage.write(self.state_path, header, {"state": leaves, "traces": traces})
        self.next_save = began + WORK_PER_SAVE * (time.monotonic() - began)


@contextmanager
def open_store(problem: Problem, folder: StrPath | None, settings: Any) -> Iterator[Store]:
    """Without a `folder`, draws go to a temporary file that lasts as long as they are in use."""
    if folder is None:
        with tempfile.TemporaryFile() as file:
            yield Store(problem, file)
        return
    if jax.process_count() > 1:
        raise InputError("a run on several machines cannot keep a checkpoint")
    folder = Path(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file; a checkpoint is a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / STATE).exists():
        # A new file, since an earlier result may still be reading the old one.
        (folder / DRAWS).unlink(missing_ok=True)
    (folder / DRAWS).touch()
    with (folder / DRAWS).open("r+b") as file:
        yield Store(problem, file, folder / STATE, _fingerprint(problem, settings))


def _fingerprint(problem: Problem, settings: Any) -> str:
    digest = hashlib.sha256(json.dumps([problem.model.to_config(), settings]).encode())
    for array in jax.tree.leaves((problem.features, problem.observed)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
