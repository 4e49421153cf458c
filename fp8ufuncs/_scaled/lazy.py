"""Quantization as a Dask graph."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, SupportsFloat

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
from .flat import FlatArray, check_real, native, working_dtype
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
    max_value: SupportsFloat | None = None,
    scales: Any = None,
    rounding: Rounding | None = None,
    rng: Any = None,
    nan_policy: NanPolicy = "propagate",
    search: bool = False,
    tensor_scale: ArrayLike | None = None,
    arithmetic: Arithmetic = "divide",
    min_absmax: float | None = None,
) -> tuple[Any, ...]:
    """Quantize a Dask array lazily, with the same bits as ``fp8ufuncs.quantize`` gives.

    Each *block* of values is divided by a *scale* and rounded to a small float format, which gives
    its *codes*. Blocks need not line up with chunks. ``fp8ufuncs.quantize`` explains the arguments
    in full.

    Parameters
    ----------
    x : dask.array.Array or array_like
        The values.
    dtype : dtype or str
        The format of the codes, such as ``f8.fp8_e4m3fn``, or a scheme, such as ``"mxfp4"``.
    axis : int or sequence of ints, optional
        The axis or axes along which each index has its own scale, such as 0 for each row.
    block : int or sequence of ints, optional
        The size of a block along the last axes. Without this or ``axis``, there is one scale.
    scale_dtype : dtype or str, optional
        The type of the scales: float32 (the default), bfloat16, float16 or ``fp8_e8m0fnu``.
    scale_rounding : {"floor", "ceil", "even"}, optional
        How to choose scales of the type ``fp8_e8m0fnu``. The default is ``"floor"``.
    max_value : float, optional
        The code to which a block's largest magnitude is scaled, by default the format's largest.
    scales : dask.array.Array or array_like, optional
        Scales to use in place of computed ones. Where a block spans chunks, these spare Dask from
        holding each chunk until its scale is known.
    rounding : str, optional
        How to round the codes, as in ``fp8ufuncs.convert``. The default is ``"nearest_even"``.
    rng : int or numpy.random.Generator, optional
        The seed or generator for stochastic rounding.
    nan_policy : {"propagate", "raise"}, default "propagate"
        Whether a NaN in the result is allowed, or is an error.
    search : bool, default False
        Whether to try several scales for each block, and keep the best.
    tensor_scale : float, optional
        For ``"nvfp4"``, the number that multiplies all the scales. By default, it is computed.
    arithmetic : str, default "divide"
        The order of the float32 operations, for matching a GPU kernel bit for bit.
    min_absmax : float, optional
        A lower limit on each block's largest magnitude.

    Returns
    -------
    codes : dask.array.Array
        The codes, chunked as ``x`` is. Each takes a byte, even in fp6 and fp4.
    scales : dask.array.Array
        The scale of each block.
    tensor_scale : dask.array.Array
        The tensor scale. It is returned only for ``"nvfp4"``, and only if it was not given.

    Raises
    ------
    TypeError
        If ``x`` does not hold real numbers, or ``dtype`` or ``scale_dtype`` is none of the choices.
    ValueError
        If the sizes of the chunks are unknown, or ``fp8ufuncs.quantize`` would refuse the
        arguments. Errors that depend on the values are raised only when the result is computed.

    Examples
    --------
    >>> import dask.array as da
    >>> import fp8ufuncs.dask
    >>> x = da.asarray([[1.0, -7.0], [300.0, 7000.0]], chunks=1)
    >>> codes, scales = fp8ufuncs.dask.quantize(x, "e4m3fn", axis=0)
    >>> codes.compute().tolist(), scales.compute().tolist()
    ([[64.0, -448.0], [20.0, 448.0]], [[0.015625], [15.625]])
    """
    x = _lazy(x)
    choices = scale_rounding, max_value, scales, rounding, nan_policy, search, tensor_scale
    scheme = scheme_of(dtype, axis, block, scale_dtype, *choices, arithmetic, min_absmax)
    block = scheme.block_for(x.shape)
    scheme = replace(scheme, blocking=Blocking(sizes=block))  # so every chunk gets this block
    check_real(x.dtype)
    if scales is not None:
        scales = _lazy(scales)
        check_scales_shape(scales.shape, x.shape, block)
        scheme.stored_scales(np.empty(0, scales.dtype))  # reports a wrong dtype before computing
    key = random_key(rng) if rounding == "stochastic" else 0
    if not scheme.needs_tensor_scale:
        return _codes_and_scales(x, _Plan(scheme, []), scales, key)
    found = _tensor_scale(x, scheme)
    return (*_codes_and_scales(x, _Plan(scheme, [found]), scales, key), found)


class _Plan(NamedTuple):
    """A scheme for the tasks of a graph. Its tensor scale may be known only once the graph runs."""

    scheme: Scheme
    late: list[Any]  # holds the tensor scale as a Dask array, or is empty

    def map(self, function: Any, arrays: list[Any], chunks: Any, dtype: Any) -> Any:
        """Maps `function(scheme, corner, *chunks)`, where `corner` is the first chunk's place."""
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
        # The factor that multiplies the values may depend on the peak, and not just on the scale.
        origins = [peaks] if scheme.multiplies else []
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
    """Multiply the codes in a Dask array by their scales lazily, to get the values.

    Parameters
    ----------
    codes : dask.array.Array or array_like
        The values before scaling, in an fp8, fp6 or fp4 dtype, as ``quantize`` returns them.
    scales : dask.array.Array or array_like
        One scale for each block, in an array with as many axes as ``codes``.
    block : int or sequence of ints
        The size of a block of codes that share a scale, along the last axes. For a matrix with a
        scale for each row, it is the length of a row. It is 32 for MX schemes, and 16 for NVFP4.
    dtype : dtype or str, default numpy.float32
        The type of the result: float16, bfloat16, float32 or float64.
    tensor_scale : dask.array.Array or float, optional
        One number that multiplies every scale, as ``quantize`` returns it for ``"nvfp4"``.

    Returns
    -------
    dask.array.Array
        The values, chunked as ``codes`` is.

    Raises
    ------
    TypeError
        If ``codes``, ``scales`` or ``dtype`` has a type that ``fp8ufuncs.QuantizedArray`` refuses.
    ValueError
        If the sizes of the chunks are unknown, the shapes of ``codes``, ``scales`` and ``block`` do
        not agree, or ``tensor_scale`` is not one finite number above zero.

    Examples
    --------
    >>> import dask.array as da
    >>> import fp8ufuncs.dask
    >>> x = da.asarray([[1.0, -7.0], [300.0, 7000.0]], chunks=1)
    >>> codes, scales = fp8ufuncs.dask.quantize(x, "e4m3fn", axis=0)
    >>> fp8ufuncs.dask.dequantize(codes, scales, block=(1, 2)).compute().tolist()
    [[1.0, -7.0], [312.5, 7000.0]]
    """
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
    values = _map(partial(_decode, block, dtype), inputs, chunking.chunks, dtype)
    return values.rechunk(codes.chunks)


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
    """Chunks that are close to an array's own, but suit its blocks.

    Along each axis, a chunk either holds whole blocks or lies within one block.
    """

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
        """Gives the scales one chunk for each chunk of the array, repeating those of split blocks.

        If an axis has only one block, its scale is not repeated, because Dask broadcasts it.
        """
        chunks = list(self.scale_chunks)
        for axis, owners in self.owners.items():
            if owners[-1]:
                scales = da.take(scales, owners, axis)
            else:
                chunks[axis] = (1,)
        return scales.rechunk(chunks)

    def gather(self, found: Any, combine: Any) -> Any:
        """Combines the figures of the chunks that share a block, with `np.max` or `np.sum`."""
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
    """The edges of the new chunks along an axis, given its old chunks and its block's length."""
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
    """The codes and the scales of a chunk that holds whole blocks."""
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
    """The codes of a chunk whose scales are known. `shape` is that of the whole array."""
    values, scales, block = as_array(chunk), np.asarray(scales), scheme.block_for(shape)
    # An item's random bits depend on its index in the whole array. So for stochastic rounding,
    # each run of items that are consecutive there is encoded by itself.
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
