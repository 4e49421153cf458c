"""Quantization as a Dask graph."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.extras import needing
from .._base.known_dtypes import DTYPES, Descriptor, as_array
from .._base.modes import Rounding, random_key
from .arithmetic import Arithmetic
from .array import QuantizedArray
from .blocks import Blocking, Shape, check_scales_shape, full_block, scales_shape
from .choosing import (
    choose_scales,
    finite_peak,
    measure_all,
    spoiled,
    tally_all,
    with_tensor_scale,
)
from .encoding import encode_all
from .flat import FlatArray, native, working_dtype
from .scheme import NanPolicy, ScaleRounding, Scheme, checked_tensor_scale, scheme_of

with needing("dask"):
    import dask.array

da: Any = dask.array


def quantize(
    x: Any,
    dtype: DTypeLike,
    *,
    axis: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    scale_dtype: DTypeLike | None = None,
    scale_rounding: ScaleRounding | None = None,
    max_value: float | None = None,
    scales: Any = None,
    rounding: Rounding | None = None,
    rng: Any = None,
    nan_policy: NanPolicy = "propagate",
    search: bool = False,
    tensor_scale: ArrayLike | None = None,
    arithmetic: Arithmetic = "divide",
    min_absmax: float | None = None,
) -> tuple[Any, ...]:
    """The codes, chunked as `x` is, and the scales. The arguments are those of `f8.quantize`.

    Each code has a byte, whatever its format. For "nvfp4" the tensor scale is a third result,
    unless it was given.
    """
    x = _lazy(x)
    choices = scale_rounding, max_value, scales, rounding, nan_policy, search, tensor_scale
    scheme = scheme_of(dtype, axis, block, scale_dtype, *choices, arithmetic, min_absmax)
    block = scheme.block_for(x.shape)
    scheme = replace(scheme, blocking=Blocking(sizes=block))  # so every chunk gets this block
    working_dtype(native(x.dtype))
    if scales is not None:
        scales = _lazy(scales)
        check_scales_shape(scales.shape, x.shape, block)
        scheme.stored_scales(np.empty(0, scales.dtype))  # tells of a wrong type now, and here
    key = random_key(rng) if rounding == "stochastic" else 0
    if not scheme.needs_tensor_scale:
        return _codes_and_scales(x, _Plan(scheme, []), scales, key)
    found = _tensor_scale(x, scheme)
    return (*_codes_and_scales(x, _Plan(scheme, [found]), scales, key), found)


class _Plan(NamedTuple):
    """A scheme, whose tensor scale may be known only once the graph runs."""

    scheme: Scheme
    late: list[Any]  # that scale, or nothing

    def map(self, function: Any, arrays: list[Any], chunks: Any, dtype: Any) -> Any:
        """`function` takes the scheme, the corner of its first chunk, and the chunks."""
        task = partial(_with_scheme, function, self.scheme, len(arrays))
        return _map(task, [*arrays, *self.late], chunks, dtype)


def _with_scheme(
    function: Any, scheme: Scheme, count: int, *parts: Any, block_info: Any = None
) -> Any:
    if parts[count:]:
        scheme = replace(scheme, tensor_scale=checked_tensor_scale(parts[count]))
    corner = tuple(start for start, _ in block_info[0]["array-location"])
    return function(scheme, corner, *parts[:count])


def _tensor_scale(x: Any, scheme: Scheme) -> Any:
    ones = tuple((1,) * len(sizes) for sizes in x.chunks)
    peaks = _map(partial(_finite_peak, scheme), [x], ones, np.float64)
    return _map(partial(_scale_for_peak, scheme), [peaks.max()], (), np.float32)


def _finite_peak(scheme: Scheme, chunk: Any) -> NDArray[np.float64]:
    values = as_array(chunk)
    return np.full((1,) * values.ndim, finite_peak(FlatArray(values), scheme))


def _scale_for_peak(scheme: Scheme, peak: Any) -> NDArray[np.float32]:
    return np.array(with_tensor_scale(scheme, float(peak)).tensor_scale, np.float32)


def _codes_and_scales(x: Any, plan: _Plan, scales: Any, key: int) -> tuple[Any, Any]:
    scheme, code_dtype = plan.scheme, DTYPES[plan.scheme.format]
    block, wide = scheme.block_for(x.shape), working_dtype(native(x.dtype))
    if not x.size:
        no_scales = np.empty(scales_shape(x.shape, block), scheme.scale_dtype)
        return _lazy(np.empty(x.shape, code_dtype)), _lazy(no_scales)
    chunking = _Chunking(x, block)
    values, origins = x.rechunk(chunking.chunks), []
    if scales is not None:
        scales = _map(scheme.stored_scales, [scales], scales.chunks, scheme.scale_dtype)
        if not scheme.format.has_nan:
            peaks = _peaks(values, chunking, scheme)
            inputs = [scales.rechunk(peaks.chunks), peaks]
            scales = _map(partial(spoiled, wide), inputs, peaks.chunks, scheme.scale_dtype)
    elif chunking.splits_blocks or scheme.rounding == "stochastic":
        peaks = _peaks(values, chunking, scheme)
        scales = _chosen_scales(values, peaks, chunking, plan)
        origins = [peaks] if scheme.multiplies else []  # a factor may not follow from its scale
    else:
        pairs = plan.map(_encode_whole, [values], chunking.chunks, object)
        codes = _map(operator.itemgetter(0), [pairs], chunking.chunks, code_dtype)
        scales = _map(operator.itemgetter(1), [pairs], chunking.scale_chunks, scheme.scale_dtype)
        return codes.rechunk(x.chunks), scales
    inputs = [values, *map(chunking.spread, [scales, *origins])]
    codes = plan.map(partial(_encode, x.shape, key), inputs, chunking.chunks, code_dtype)
    return codes.rechunk(x.chunks), scales


def dequantize(
    codes: Any,
    scales: Any,
    block: int | Sequence[int],
    dtype: DTypeLike = np.float32,
    *,
    tensor_scale: Any = None,
) -> Any:
    """Codes times scales, chunked as the codes are. The rest is as in `f8.QuantizedArray`."""
    codes, scales = _lazy(codes), _lazy(scales)
    block = full_block(codes.shape, block)
    check_scales_shape(scales.shape, codes.shape, block)
    if isinstance(tensor_scale, da.Array):  # only its size and type are known yet
        checked_tensor_scale(np.broadcast_to(np.ones((), tensor_scale.dtype), tensor_scale.shape))
    elif tensor_scale is not None:
        tensor_scale = checked_tensor_scale(tensor_scale)
    late = [] if tensor_scale is None else [_lazy(tensor_scale).reshape(())]
    # Wrong types are refused now, rather than when the graph runs.
    empty = np.empty(0, codes.dtype), np.empty(0, scales.dtype), *[1] * len(late)
    dtype = _decode((1,), dtype, *empty).dtype
    if not codes.size:
        return _lazy(np.empty(codes.shape, dtype))
    chunking = _Chunking(codes, block)
    inputs = [codes.rechunk(chunking.chunks), chunking.spread(scales), *late]
    return _map(partial(_decode, block, dtype), inputs, chunking.chunks, dtype).rechunk(
        codes.chunks
    )


def _lazy(x: Any) -> Any:
    if not isinstance(x, da.Array):
        return da.asarray(x if hasattr(x, "chunks") else as_array(x))
    if any(map(math.isnan, x.shape)):
        raise ValueError("the chunks' sizes are unknown: call compute_chunk_sizes() first")
    return x


def _map(function: Any, arrays: list[Any], chunks: Any, dtype: Any) -> Any:
    meta = np.empty((0,) * len(chunks), dtype)
    return da.map_blocks(function, *arrays, chunks=chunks, dtype=meta.dtype, meta=meta)


class _Chunking:
    """Chunks near an array's own. Along each axis they hold whole blocks, or lie within one."""

    def __init__(self, array: Any, block: Shape) -> None:
        self.block, edges = block, list(map(_edges, array.chunks, block))
        self.chunks = tuple(tuple(np.diff(each).tolist()) for each in edges)
        self.scale_chunks = tuple(
            tuple(-(-size // length) for size in sizes)
            for sizes, length in zip(self.chunks, block, strict=True)
        )
        # For each axis that splits blocks, the block in which each chunk lies.
        self.owners = {
            axis: [start // length for start in each[:-1]]
            for axis, (each, length) in enumerate(zip(edges, block, strict=True))
            if any(start % length for start in each[:-1])
        }
        self.splits_blocks = bool(self.owners)

    def spread(self, scales: Any) -> Any:
        """With a chunk for each of the array's. A single one is broadcast."""
        chunks = list(self.scale_chunks)
        for axis, owners in self.owners.items():
            if owners[-1]:
                scales = da.take(scales, owners, axis)
            else:
                chunks[axis] = (1,)
        return scales.rechunk(chunks)

    def gather(self, found: Any, combine: Any) -> Any:
        """From what each chunk has of a block to the whole, by `np.max` or `np.sum`."""
        for axis, owners in self.owners.items():
            if owners[-1]:
                found = found.rechunk({axis: tuple(np.bincount(owners).tolist())})
                chunks = (*found.chunks[:axis], (1,) * (owners[-1] + 1), *found.chunks[axis + 1 :])
                found = _map(
                    partial(combine, axis=axis, keepdims=True), [found], chunks, found.dtype
                )
            else:
                found = combine(found, axis, keepdims=True)
        return found


def _edges(sizes: Shape, length: int) -> list[int]:
    edges = {0, *itertools.accumulate(sizes)}
    end = max(edges)
    if length <= max(sizes):
        return sorted({edge - edge % length for edge in edges - {end}} | {end})
    return sorted({*edges, *range(0, end, length)})


def _peaks(values: Any, chunking: _Chunking, scheme: Scheme) -> Any:
    bits = f"u{working_dtype(native(values.dtype)).itemsize}"
    peaks = _map(partial(_measure, scheme), [values], chunking.scale_chunks, bits)
    return chunking.gather(peaks, np.max)


def _chosen_scales(values: Any, peaks: Any, chunking: _Chunking, plan: _Plan) -> Any:
    scheme, wide = plan.scheme, working_dtype(native(values.dtype))
    if not scheme.search:
        return plan.map(partial(_choose, wide), [peaks], peaks.chunks, scheme.scale_dtype)
    # Tallies have one more axis, which all inputs must have for their chunks to be matched.
    inputs = [values[..., None], chunking.spread(peaks)[..., None]]
    chunks = (*chunking.scale_chunks, scheme.quantizer(wide).zero_sums(0, True).shape[1:])
    tallies = chunking.gather(plan.map(_tally, inputs, chunks, np.int64), np.sum)
    inputs = [peaks[..., None], tallies.rechunk((*peaks.chunks, -1))]
    return plan.map(partial(_choose, wide), inputs, inputs[0].chunks, scheme.scale_dtype)[..., 0]


def _measure(scheme: Scheme, chunk: Any) -> NDArray[Any]:
    return measure_all(FlatArray(as_array(chunk)), scheme.block_for(chunk.shape), scheme)


def _choose(
    wide: Descriptor, scheme: Scheme, corner: Shape, peaks: Any, tallies: Any = None
) -> NDArray[Any]:
    return choose_scales(scheme, wide, peaks, tallies)


def _tally(scheme: Scheme, corner: Shape, chunk: Any, peaks: Any) -> NDArray[Any]:
    values = as_array(chunk)[..., 0]
    return tally_all(FlatArray(values), scheme.block_for(values.shape), scheme, peaks[..., 0])


def _encode_whole(scheme: Scheme, corner: Shape, chunk: Any) -> tuple[Any, Any]:
    values = as_array(chunk)
    encoded = encode_all(FlatArray(values), scheme.block_for(values.shape), scheme)
    scheme.check_nan(values, encoded.codes, encoded.scales, corner)
    return encoded.unpacked_codes(), encoded.scales


def _encode(
    shape: Shape,
    key: int,
    scheme: Scheme,
    corner: Shape,
    chunk: Any,
    scales: Any,
    peaks: Any = None,
) -> NDArray[Any]:
    values, scales, block = as_array(chunk), np.asarray(scales), scheme.block_for(shape)
    # Random bits go by an item's place in the whole array, so each run of places is a job.
    cut = [axis for axis, size in enumerate(shape) if values.shape[axis] < size]
    axis = max(cut, default=0) if scheme.rounding == "stochastic" else 0
    codes = np.empty(values.shape, DTYPES[scheme.format])
    for index in np.ndindex(values.shape[:axis]):
        first = [*map(operator.add, corner, index), *corner[axis:]]
        owners = (*map(operator.floordiv, index, block), ...)
        codes[(*index, ...)] = encode_all(
            FlatArray(values[(*index, ...)]),
            block[axis:],
            scheme,
            scales[owners],
            (key, sum(at * math.prod(shape[i + 1 :]) for i, at in enumerate(first))),
            None if peaks is None else np.asarray(peaks)[owners],
        ).unpacked_codes()
    scheme.check_nan(values, codes, scales, corner)
    return codes


def _decode(block: Shape, dtype: DTypeLike, codes: Any, scales: Any, *late: Any) -> NDArray[Any]:
    return QuantizedArray(codes, scales, block, *late).dequantize(dtype)
