"""Joins quantized arrays along an axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from .array import QuantizedArray
from .blocks import Shape, scales_shape
from .decoding import both_levels
from .packed import Codes, PackedCodes, is_dense, unpacked
from .parts import Parts, cut_error


def concatenate(arrays: Iterable[QuantizedArray], axis: int = 0) -> QuantizedArray:
    """Join quantized arrays along an existing axis. No value changes.

    The blocks (the groups of items that share a scale) must have the same size in all the arrays,
    and each array but the last must end where a block ends. A scale that serves the whole of an
    axis fits any block, because it can be repeated.

    Parameters
    ----------
    arrays : iterable of QuantizedArray
        Arrays of one format, whose shapes differ only along ``axis``.
    axis : int, default 0
        The axis along which the arrays follow one another.

    Returns
    -------
    QuantizedArray
        A new array. If the arrays differ in their type of scale or in their tensor scale, it has
        float32 scales and no tensor scale.

    Raises
    ------
    TypeError
        If ``arrays`` is a single array, or holds anything that is not a ``QuantizedArray``.
    ValueError
        If there are no arrays, the axis does not exist, the formats or the shapes do not agree, or
        joining would cut through a block.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> first = f8.quantize([[1, 7]], f8.fp8_e4m3fn, axis=0)
    >>> second = f8.quantize([[1000, 7000]], f8.fp8_e4m3fn, axis=0)
    >>> f8.concatenate([first, second]).dequantize().tolist()
    [[1.0, 7.0], [1000.0, 7000.0]]
    """
    all_parts = _checked_parts(arrays)
    axis = normalize_axis_index(axis, len(all_parts[0].shape))
    shapes = [each.shape for each in all_parts]
    if len({(len(each), *each[:axis], *each[axis + 1 :]) for each in shapes}) > 1:
        listed = ", ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(f"the shapes {listed} must be the same but for axis {axis}")
    shape = (*shapes[0][:axis], sum(each[axis] for each in shapes), *shapes[0][axis + 1 :])
    if not math.prod(shape):
        codes, first_scales, block, tensor_scale = all_parts[0]
        no_scales = np.empty(scales_shape(shape, block), first_scales.dtype)
        return QuantizedArray(np.empty(shape, codes.dtype), no_scales, block, tensor_scale)

    parts = [each for each in all_parts if each.shape[axis]]
    if len({(each.scales.dtype, each.tensor_scale) for each in parts}) > 1:
        scaling, tensor_scale = [both_levels(p.scales, p.tensor_scale) for p in parts], None
    else:
        scaling, tensor_scale = [each.scales for each in parts], parts[0].tensor_scale
    block = tuple(
        _length_along(parts, at) if at == axis else _length_across(parts, at)
        for at in range(len(shape))
    )
    scales = [
        np.broadcast_to(each, scales_shape(part.shape, block))
        for each, part in zip(scaling, parts, strict=True)
    ]
    if all(each.spans(axis) and each.block[axis] > 1 for each in parts) and _are_same(scaling):
        block, scales = (*block[:axis], shape[axis], *block[axis + 1 :]), scaling[:1]
    codes = _joined_codes([each.codes for each in parts], axis, shape)
    return QuantizedArray(codes, np.concatenate(scales, axis), block, tensor_scale)  # type: ignore[arg-type]


def _checked_parts(arrays: Iterable[QuantizedArray]) -> list[Parts]:
    if isinstance(arrays, QuantizedArray):
        raise TypeError("concatenate takes a list of arrays, as in concatenate([qa, qb])")
    parts = []
    for each in arrays:
        if not isinstance(each, QuantizedArray):
            raise TypeError(
                f"expected QuantizedArrays, not {type(each).__name__}: quantize it first"
            )
        parts.append(each._parts)
    if not parts:
        raise ValueError("concatenate needs at least one array")
    formats = dict.fromkeys(str(each.codes.dtype) for each in parts)
    if len(formats) > 1:
        raise ValueError(f"the formats {' and '.join(formats)} differ: use requantize first")
    return parts


def _are_same(scaling: list[NDArray[Any]]) -> bool:
    first = scaling[0].shape, scaling[0].tobytes()
    return all((each.shape, each.tobytes()) == first for each in scaling)


def _common_length(parts: list[Parts], axis: int) -> int:
    shortest = min(each.block[axis] for each in parts)
    for each in parts:
        if each.block[axis] != shortest:
            what = f"joining it to blocks of {shortest} along axis {axis}"
            raise cut_error(what, each)
    return shortest


def _length_across(parts: list[Parts], axis: int) -> int:
    """The length of the result's block along an axis on which the parts are not joined."""
    divided = [each for each in parts if each.block[axis] < each.shape[axis]]
    return _common_length(divided, axis) if divided else max(each.block[axis] for each in parts)


def _length_along(parts: list[Parts], axis: int) -> int:
    """The length of the result's block along the axis on which the parts are joined."""
    *seams, size = itertools.accumulate(each.shape[axis] for each in parts)
    if not (fixed := [each for each in parts if not each.spans(axis)]):
        return math.gcd(*seams) or size
    length = _common_length(fixed, axis)
    for seam in seams:
        if seam % length:
            advice = f"make each array but the last a multiple of {length} long, or "
            raise cut_error(f"a join at index {seam} of axis {axis}", fixed[0], advice)
    return length


def _joined_codes(parts: list[Codes], axis: int, shape: Shape) -> Codes:
    packed = [each for each in parts if isinstance(each, PackedCodes)]
    if len({each.axis for each in packed}) == 1:
        along, dtype = packed[0].axis, packed[0].dtype
        if along != axis or all(is_dense(dtype, (each.shape[axis],)) for each in packed[:-1]):
            data = np.concatenate([each.data for each in packed], axis)
            return PackedCodes.along(along, data, dtype, shape)
    return np.concatenate(list(map(unpacked, parts)), axis)
