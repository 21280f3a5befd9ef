"""Converts what the extension module can't borrow as it is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def as_array(value: Any, name: str) -> Array:
    """Converts to a NumPy array, with no copy for an array that supports DLPack."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name}: expected a plain array, got a masked one; use its filled()")
    try:
        if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        kind = type(value).__name__
        raise TypeError(f"{name}: expected an array on the CPU, got {kind}: {error}") from error


def convert(value: Any, dtype: str, name: str) -> Array:
    """Converts to a row-major array of the dtype, or of float32 for float16 and bfloat16.

    Floats may round, and integers must fit. An integer array is refused for a float input, since
    it is most often audio that has not been scaled. Python's own integers are accepted.
    """
    array = as_array(value, name)
    target = np.dtype("float32" if dtype in ("float16", "bfloat16") else dtype)
    is_literal = isinstance(value, int | list | tuple) and not hasattr(_first(value), "dtype")
    kinds = {"f": "fiu" if is_literal else "f", "b": "b"}.get(target.kind, "iu")
    if array.dtype.kind not in kinds and not (is_literal and array.size == 0):
        got = array.dtype if array.dtype.kind in "biufc" else type(value).__name__
        raise TypeError(f"{name}: expected an array of {dtype}, got {got}")
    if target.kind in "iu" and array.size > 0 and not np.can_cast(array.dtype, target):
        limits = np.iinfo(target)
        for extreme in int(array.min()), int(array.max()):
            if not limits.min <= extreme <= limits.max:
                raise ValueError(f"{name}: {extreme} does not fit in {dtype}")
    return np.require(array, target, ["C_CONTIGUOUS", "ALIGNED"])


def _first(value: Any) -> Any:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value
