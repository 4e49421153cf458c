"""Quantization as a Dask graph."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._base.extras import needing
from .._base.known_dtypes import DTYPES, as_array
from .._base.modes import Rounding, random_key
from .array import QuantizedArray
from .blocks import Blocking, Shape, check_scales_shape, full_block, scales_shape
from .encoding import choose_scales, encode_all, measure_all
from .flat import FlatArray, native, working_dtype
from .scheme import NanPolicy, ScaleRounding, Scheme, scheme_of

with needing("dask"):
    import dask.array

da: Any = dask.array


def quantize(
    x: Any,
    dtype: DTypeLike,
    *,
    axis: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    scale_dtype: DTypeLike = np.float32,
    scale_rounding: ScaleRounding | None = None,
    max_value: float | None = None,
    scales: Any = None,
    rounding: Rounding | None = None,
    rng: Any = None,
    nan_policy: NanPolicy = "propagate",
) -> tuple[Any, Any]:
    """The codes, chunked as `x` is, and the scales. The arguments are those of `f8.quantize`."""
    x = _lazy(x)
    scheme = scheme_of(
        dtype, axis, block, scale_dtype, scale_rounding, max_value, scales, rounding, nan_policy
    )
    block = scheme.block_for(x.shape)
    scheme = replace(scheme, blocking=Blocking(sizes=block))  # so every chunk gets this block
    working_dtype(native(x.dtype))
    if scales is not None:
        scales = _lazy(scales)
        check_scales_shape(scales.shape, x.shape, block)
        scheme.stored_scales(np.empty(0, scales.dtype))  # tells of a wrong type now, and here
    if not x.size:
        no_scales = np.empty(scales_shape(x.shape, block), scheme.scale_dtype)
        return _lazy(np.empty(x.shape, DTYPES[scheme.format])), _lazy(no_scales)

    chunking = _Chunking(x, block)
    values = x.rechunk(chunking.chunks)
    if scales is not None:
        scales = _map(scheme.stored_scales, [scales], scales.chunks, scheme.scale_dtype)
    elif chunking.splits_blocks or rounding == "stochastic":
        scales = _chosen_scales(values, chunking, scheme)
    else:
        pairs = _map(partial(_encode_whole, scheme), [values], chunking.chunks, object)
        codes = _map(operator.itemgetter(0), [pairs], chunking.chunks, DTYPES[scheme.format])
        scales = _map(operator.itemgetter(1), [pairs], chunking.scale_chunks, scheme.scale_dtype)
        return codes.rechunk(x.chunks), scales
    key = random_key(rng) if rounding == "stochastic" else 0
    encode = partial(_encode, scheme, x.shape, key)
    codes = _map(encode, [values, chunking.spread(scales)], chunking.chunks, DTYPES[scheme.format])
    return codes.rechunk(x.chunks), scales


def dequantize(
    codes: Any, scales: Any, block: int | Sequence[int], dtype: DTypeLike = np.float32
) -> Any:
    """Codes times scales, chunked as the codes are. `block` is as in `f8.QuantizedArray`."""
    codes, scales = _lazy(codes), _lazy(scales)
    block = full_block(codes.shape, block)
    check_scales_shape(scales.shape, codes.shape, block)
    # Wrong types are refused now, rather than when the graph runs.
    dtype = _decode((1,), dtype, np.empty(0, codes.dtype), np.empty(0, scales.dtype)).dtype
    if not codes.size:
        return _lazy(np.empty(codes.shape, dtype))
    chunking = _Chunking(codes, block)
    inputs = [codes.rechunk(chunking.chunks), chunking.spread(scales)]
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

    def gather(self, peaks: Any) -> Any:
        """From each chunk's peaks to each block's."""
        for axis, owners in self.owners.items():
            if owners[-1]:
                peaks = peaks.rechunk({axis: tuple(np.bincount(owners).tolist())})
                chunks = (*peaks.chunks[:axis], (1,) * (owners[-1] + 1), *peaks.chunks[axis + 1 :])
                peaks = _map(
                    partial(np.max, axis=axis, keepdims=True), [peaks], chunks, peaks.dtype
                )
            else:
                peaks = peaks.max(axis, keepdims=True)
        return peaks


def _edges(sizes: Shape, length: int) -> list[int]:
    edges = {0, *itertools.accumulate(sizes)}
    end = max(edges)
    if length <= max(sizes):
        return sorted({edge - edge % length for edge in edges - {end}} | {end})
    return sorted({*edges, *range(0, end, length)})


def _chosen_scales(values: Any, chunking: _Chunking, scheme: Scheme) -> Any:
    wide = working_dtype(native(values.dtype))
    peaks = _map(
        partial(_measure, scheme),
        [values],
        chunking.scale_chunks,
        f"u{wide.itemsize}",
    )
    peaks = chunking.gather(peaks)
    choose = partial(choose_scales, scheme, wide)
    return _map(choose, [peaks], peaks.chunks, scheme.scale_dtype)


def _measure(scheme: Scheme, chunk: Any) -> NDArray[Any]:
    return measure_all(FlatArray(as_array(chunk)), scheme.block_for(chunk.shape), scheme)


def _corner(block_info: Any) -> Shape:
    return tuple(start for start, _ in block_info[0]["array-location"])


def _encode_whole(scheme: Scheme, chunk: Any, block_info: Any = None) -> tuple[Any, Any]:
    values = as_array(chunk)
    codes, scales = encode_all(FlatArray(values), scheme.block_for(values.shape), scheme)
    scheme.check_nan(values, codes, _corner(block_info))
    return codes, scales


def _encode(
    scheme: Scheme, shape: Shape, key: int, chunk: Any, scales: Any, block_info: Any = None
) -> NDArray[Any]:
    values, corner, scales = as_array(chunk), _corner(block_info), np.asarray(scales)
    block = scheme.block_for(shape)
    # Random bits go by an item's place in the whole array, so each run of places is a job.
    cut = [axis for axis, size in enumerate(shape) if values.shape[axis] < size]
    axis = max(cut, default=0) if scheme.rounding == "stochastic" else 0
    codes = np.empty(values.shape, DTYPES[scheme.format])
    for index in np.ndindex(values.shape[:axis]):
        first = [*map(operator.add, corner, index), *corner[axis:]]
        codes[(*index, ...)], _ = encode_all(
            FlatArray(values[(*index, ...)]),
            block[axis:],
            scheme,
            scales[(*map(operator.floordiv, index, block), ...)],
            (key, sum(at * math.prod(shape[i + 1 :]) for i, at in enumerate(first))),
        )
    scheme.check_nan(values, codes, corner)
    return codes


def _decode(block: Shape, dtype: DTypeLike, codes: Any, scales: Any) -> NDArray[Any]:
    return QuantizedArray(codes, scales, block).dequantize(dtype)
