"""Dequantizes only the items that an index picks."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .blocks import Shape
from .flat import FLOAT32, FlatArray
from .packed import Codes, PackedCodes

# A function that dequantizes some codes, given their scales and their block's trailing sizes.
_Dequantize: TypeAlias = Callable[[Any, NDArray[Any], Shape], NDArray[Any]]
_LOOKED_UP_AT_ONCE = 1 << 15  # this many items, since each needs several 8-byte indexes


def picked_values(
    codes: Codes,
    scales: NDArray[Any],
    block: Shape,
    key: Any,
    dequantize: _Dequantize,
) -> NDArray[Any] | None:
    """The values at `key`, or None if it would be cheaper to dequantize the whole array."""
    shape, key = codes.shape, _shortened(key, len(codes.shape))
    items = _quickly_picked(codes, key)
    if items is not None and (rows := _rows(key, shape)) is not None:
        return dequantize(items, scales[rows // block[0]], block[1:])
    wanted = (np.broadcast_to(np.False_, shape)[key] if items is None else items).shape
    if 2 * (size := math.prod(wanted)) > math.prod(shape):
        return None

    def values_at(places: list[Any], found: Any = None) -> NDArray[Any]:
        if found is None:
            found = codes.at(places) if isinstance(codes, PackedCodes) else codes[tuple(places)]
        return dequantize(found, scales[tuple(map(np.floor_divide, places, block))], ())

    is_small = size <= _LOOKED_UP_AT_ONCE and isinstance(items, np.ndarray) and bool(shape)
    index_type = np.intp if is_small else np.min_scalar_type(max(shape, default=0))
    grid = np.indices(shape, index_type, sparse=True)
    places = [np.broadcast_to(axis, shape)[key] for axis in grid]
    if is_small:
        return values_at(places, items)
    axes = [FlatArray(np.asarray(each)) for each in places]
    values = np.empty(size, FLOAT32)
    for start in range(0, size, _LOOKED_UP_AT_ONCE):
        run = slice(start, min(start + _LOOKED_UP_AT_ONCE, size))
        values[run] = values_at([axis.read(run).astype(np.intp) for axis in axes])
    return values.reshape(wanted)


def _shortened(key: Any, axes: int) -> Any:
    """Shortens the keys `[rows, :]` and `[rows, ...]` to `[rows]`, which has a quicker path."""
    if not (isinstance(key, tuple) and 0 < len(key) <= axes):
        return key
    first, *others = key
    are_whole = all(isinstance(each, slice) and each == slice(None) for each in others)
    is_for_one_axis = isinstance(first, slice) or np.asarray(first).dtype.kind in "iu"
    is_alone = are_whole or (len(others) == 1 and others[0] is ...)
    return first if is_for_one_axis and is_alone and not isinstance(first, tuple) else key


def _quickly_picked(codes: Codes, key: Any) -> Codes | None:
    """The codes at `key`, or None if they are packed and the key does not pick whole rows."""
    if not isinstance(codes, PackedCodes):
        return np.asarray(codes[key])
    if len(codes.shape) < 2 + codes.is_swapped or _rows(key, codes.shape) is None:
        return None
    stream = codes.stream[key]
    outer = stream.shape[: stream.ndim - len(codes.shape) + 1]
    return codes._replace(stream=stream, shape=(*outer, *codes.shape[1:]))


def _rows(key: Any, shape: Shape) -> Any:
    """The indexes that a valid key picks, or None unless it is for the first axis alone."""
    if isinstance(key, slice):
        return np.arange(*key.indices(shape[0]))
    if isinstance(key, tuple) or (index := np.asarray(key)).dtype.kind not in "iub":
        return None
    if index.dtype == bool:
        return np.flatnonzero(index) if index.ndim == 1 else None
    return index.astype(np.intp) % max(shape[0], 1)
