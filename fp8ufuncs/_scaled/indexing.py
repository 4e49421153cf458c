"""Picks some items of quantized codes, with their scales."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .blocks import Shape
from .packed import PackedCodes


class Picked(NamedTuple):
    codes: NDArray[Any] | PackedCodes
    scales: NDArray[Any]
    block: Shape  # along the trailing axes


def pick(
    codes: NDArray[Any] | PackedCodes, scales: NDArray[Any], block: Shape, key: Any
) -> Picked | None:
    """None where dequantizing all would be cheaper than finding a scale for each item."""
    shape, items = codes.shape, _quickly_picked(codes, key)
    if items is not None and (rows := _rows(key, shape)) is not None:
        return Picked(items, scales[rows // block[0]], block[1:])
    wanted = np.broadcast_to(np.False_, shape)[key] if items is None else items
    if 2 * np.prod(wanted.shape) > np.prod(shape):
        return None
    places = [np.broadcast_to(axis, shape)[key] for axis in np.indices(shape, sparse=True)]
    found = scales[tuple(map(np.floor_divide, places, block))]
    if items is None:
        assert isinstance(codes, PackedCodes)
        items = np.broadcast_to(codes.at(places), wanted.shape)
    return Picked(items, np.broadcast_to(found, wanted.shape), ())


def _quickly_picked(
    codes: NDArray[Any] | PackedCodes, key: Any
) -> NDArray[Any] | PackedCodes | None:
    """NumPy checks the key. Packed codes can only be picked by whole rows."""
    if not isinstance(codes, PackedCodes):
        return np.asarray(codes[key])
    if len(codes.shape) < 2 + codes.is_swapped or _rows(key, codes.shape) is None:
        return None
    stream = codes.stream[key]
    outer = stream.shape[: stream.ndim - len(codes.shape) + 1]
    return codes._replace(stream=stream, shape=(*outer, *codes.shape[1:]))


def _rows(key: Any, shape: Shape) -> Any:
    """The indexes that a valid key picks, if it is for the first axis alone."""
    if isinstance(key, slice):
        return np.arange(*key.indices(shape[0]))
    if isinstance(key, tuple) or (index := np.asarray(key)).dtype.kind not in "iub":
        return None
    if index.dtype == bool:
        return np.flatnonzero(index) if index.ndim == 1 else None
    return index.astype(np.intp) % max(shape[0], 1)
