"""The arrays that the parts of a model hand to each other.

Each runs along one `Axis`: a row for each item, an entry for each pair of items, or neither. Its
key, which is also its name in a model file and as a NumPyro site, starts with that axis.
"""

from enum import StrEnum
from typing import Any, Self, overload

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array | np.ndarray  # NumPy on the host, JAX inside compiled code
Values = dict[str, Any]  # of latents, by the names of their NumPyro sites


class Axis(StrEnum):
    ITEM = "item/"  # with one row more than there are ids, which stands for any unknown item
    PAIR = "pair/"
    SHARED = ""

    def key(self, *words: str) -> str:
        return self + ".".join(words)

    @classmethod
    def of(cls, key: str) -> Axis:
        return next(axis for axis in cls if key.startswith(axis))


ITEM, PAIR, SHARED = Axis


class Column:
    """A field of `Tables`. On the class it gives its key, and on an instance its array."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.axis.key(name)

    @overload
    def __get__(self, tables: None, owner: type) -> str: ...
    @overload
    def __get__(self, tables: Tables, owner: type) -> Array: ...
    def __get__(self, tables: Tables | None, owner: type) -> str | Array:
        return self.key if tables is None else tables[self.key]


@jax.tree_util.register_pytree_node_class
class Tables(dict[str, Array]):
    """What several parts read is a field. A part keeps what is its own under keys that it makes."""

    count = Column(ITEM)  # c_i, of its ratings
    mean = Column(ITEM)  # r̄_i, standardised
    popularity = Column(ITEM)  # l_i
    descriptors = Column(ITEM)  # F_i
    noise = Column(ITEM)  # D_i
    amplitude = Column(ITEM)  # a_i, where S_ij is scaled by a_i a_j
    spread = Column(ITEM)  # the variance of its ratings, relative to that of all
    offset = Column(ITEM)  # b_i
    offset_variance = Column(ITEM)
    laplace_variance = Column(ITEM)  # what a point estimate of the item's own latents leaves out
    candidates = Column(ITEM)  # the items with which it forms a pair, if not all
    slots = Column(ITEM)  # where those pairs are kept
    left = Column(PAIR)  # the two items of a pair
    right = Column(PAIR)
    similarity = Column(PAIR)  # s_ij
    background = Column(SHARED)  # s_ij of items that are not each other's candidates
    centred_range = Column(SHARED)
    history_range = Column(SHARED)  # to which a history's ratings are clipped
    shrinkage = Column(SHARED)  # how many ratings an item needs for its own mean to count half
    time = Column(SHARED)  # of each rating, in tables that were gathered for ratings

    @classmethod
    def of(cls, **fields: Any) -> Self:
        return cls({getattr(cls, name): array for name, array in fields.items()})

    def __or__(self, other: Any) -> Self:  # type: ignore[override]
        return type(self)({**self, **other})

    def along(self, axis: Axis) -> Self:
        return type(self)({key: array for key, array in self.items() if Axis.of(key) is axis})

    def gather(self, items: Array, **fields: Array) -> Self:
        """These tables with the rows of `items` in place of each per-item array, and `fields`."""
        rows = {
            key: jnp.asarray(array).at[items].get(mode="promise_in_bounds")
            for key, array in self.along(ITEM).items()
        }
        return self | rows | self.of(**fields)

    def tree_flatten(self) -> tuple[list[Array], tuple[str, ...]]:
        keys = tuple(sorted(self))
        return [self[key] for key in keys], keys

    @classmethod
    def tree_unflatten(cls, keys: tuple[str, ...], arrays: list[Array]) -> Self:
        return cls(zip(keys, arrays, strict=True))
