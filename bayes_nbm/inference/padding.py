"""Arrays padded to a few usual lengths, so that compiled code also serves data that have grown."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_nbm.model.batches import Epoch, Observations
from bayes_nbm.model.tables import ITEM, PAIR, Axis, Tables, Values

LONGEST = 1 << 24  # beyond this, a padded copy would cost more than compiling does


def usual_length(length: int, digits: int) -> int:
    """The next length that has only so many binary digits before its zeros."""
    unit = 1 << max(length.bit_length() - digits, 0)
    return length if length > LONGEST else -(-length // unit) * unit


def padded_items(features: Tables, values: Values) -> tuple[Tables, Values]:
    """With more rows like that of the unknown item. No rating reads them, so they change only a
    constant of the loss. Pairs are numbered by the catalogue's size, which must then stay."""
    if features.along(PAIR):
        return features, values

    def padded(arrays: Values) -> Values:
        return {k: _padded(a, 3) if Axis.of(k) is ITEM else a for k, a in arrays.items()}

    return Tables(padded(features)), padded(values)


def padded_observations(observed: Observations) -> Observations:
    return Observations(*(None if array is None else _padded(array, 1) for array in observed))  # type: ignore[arg-type]


def padded_epoch(epoch: Epoch, shards: int) -> Epoch:
    """With empty blocks in each step, and further steps that must not be taken."""
    steps, blocks, _ = epoch.windows.shape
    more = usual_length(steps, 1) - steps, usual_length(blocks // shards, 4) * shards - blocks
    stream = {k: _padded(getattr(epoch, k), 1) for k in ("users", "starts", "strides", "shifts")}
    return replace(epoch, **stream, windows=np.pad(epoch.windows, [(0, n) for n in (*more, 0)]))


def _padded(array: Any, digits: int) -> Any:
    more = usual_length(len(array), digits) - len(array)
    return np.concatenate([array, np.repeat(array[-1:], more, axis=0)]) if more else array
