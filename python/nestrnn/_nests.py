"""The containers of inputs and state."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from ._arrays import Array

# An array, or dicts, tuples, lists and namedtuples of them. The model decides which.
Nest = Any


class LSTMStateTuple(NamedTuple):
    """The state of an LSTM layer. The order is TensorFlow's, and the reverse of PyTorch's.

    Attributes:
        c: The cell state.
        h: The hidden state, which is also the layer's output.
    """

    c: Array
    h: Array


class Bidirectional(NamedTuple):
    """The states of a layer's forward and backward halves.

    Attributes:
        fw: The state of the forward direction.
        bw: The state of the backward direction.
    """

    fw: Nest
    bw: Nest


def as_dict(value: Nest) -> dict[str, Nest] | None:
    """The items of a mapping or a namedtuple, or else None."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


def like(original: Nest, items: dict[str, Nest]) -> Nest:
    """The items in the type of `original`, if that is a dict or a namedtuple."""
    if isinstance(original, tuple):
        return type(original)(**items)
    if not isinstance(original, dict):
        return items
    result = copy.copy(original)
    result.update(items)
    return result
