"""The rows of a matrix that are nearest to some queries. _kernels/nearest.h has the method."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.known_dtypes import as_array, format_of, required_format
from .._native import engine
from .._native.engine import DefaultModes
from .array import QuantizedArray
from .block_kernels import Search
from .decoding import both_levels, decoding_of
from .flat import FLOAT32, FLOAT64, FlatArray, check_real, gives_views
from .packed import Codes, PackedCodes, storage
from .parts import Parts
from .slicing import sliced

Metric: TypeAlias = Literal["dot", "cosine", "l2"]
METRICS: tuple[Metric, ...] = get_args(Metric)

_QUERIES_AT_ONCE = 256  # each such batch takes a pass over the rows
_MOST_COPIED = 1 << 21  # the most items, such as scales, that are copied for one piece of rows
_MOST_PRODUCTS = 1 << 33  # for one call of a kernel, because Ctrl-C must wait for it to end


def nearest(
    qa: QuantizedArray | ArrayLike,
    queries: QuantizedArray | ArrayLike,
    k: int = 10,
    *,
    metric: Metric = "dot",
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Find the ``k`` rows of a matrix that are nearest to each query, without dequantizing it.

    The search is exact. Each score is computed in float64 from the values that ``qa.dequantize()``
    would give, and is then rounded to float32. Many queries in one call are faster than one by one.

    Parameters
    ----------
    qa : QuantizedArray or array_like
        The matrix to search, with a vector in each row. A plain matrix is taken as float32.
    queries : array_like or QuantizedArray
        One vector, or a matrix with a query in each row.
    k : int, default 10
        The number of rows to find for each query. If ``qa`` has fewer, all of them are returned.
    metric : {"dot", "cosine", "l2"}, default "dot"
        The score: the dot product or the cosine, for which higher is nearer, or the squared
        Euclidean distance, for which lower is nearer. The cosine with a vector of zeros is 0.

    Returns
    -------
    scores : numpy.ndarray
        The float32 scores, nearest first. There is a row of them for each query, or just one vector
        if ``queries`` is a vector. A score of NaN comes last.
    indices : numpy.ndarray
        The int64 indices of those rows, in the same shape. In a tie, the lower index comes first.

    Raises
    ------
    ValueError
        If ``qa`` is not a matrix, a query is not as long as a row, ``k`` is less than 1, or
        ``metric`` is none of the choices.
    TypeError
        If ``qa`` or ``queries`` is not an array of real numbers, or ``k`` is not an integer.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> rows = f8.quantize([[7, 0], [0, 7], [7, 7]], f8.fp8_e4m3fn, axis=0)
    >>> scores, indices = f8.nearest(rows, [1, 6], k=2, metric="l2")
    >>> indices.tolist(), scores.tolist()
    ([1, 2], [2.0, 37.0])
    """
    if isinstance(qa, Mapping):
        raise TypeError(
            f"nearest needs one matrix, not a mapping: pick one by its name, of {list(qa)[:10]}"
        )
    rows = qa._parts if isinstance(qa, QuantizedArray) else _plain_rows(as_array(qa))
    given = queries.dequantize() if isinstance(queries, QuantizedArray) else as_array(queries)
    check_real(given.dtype)
    _check(rows.shape, given.shape, k, metric)
    k, matrix = min(k, rows.shape[0]), np.atleast_2d(given)
    scores, indices = np.empty((len(matrix), k), FLOAT32), np.empty((len(matrix), k), np.int64)
    with np.errstate(all="ignore"), DefaultModes():
        for start in range(0, len(matrix) if k else 0, _QUERIES_AT_ONCE):
            batch = slice(start, start + _QUERIES_AT_ONCE)
            costs, indices[batch] = _best(rows, matrix[batch], k, metric)
            scores[batch] = costs if metric == "l2" else 0 - costs
    scores[np.isnan(scores)] = np.nan  # CPUs differ in the bits of the NaN that they make
    return (scores, indices) if given.ndim == 2 else (scores[0], indices[0])


def _plain_rows(array: NDArray[Any]) -> Parts | NDArray[Any]:
    """Wraps a plain fp8 matrix so that the kernels read its codes. Others are left as they are."""
    check_real(array.dtype)
    fmt = format_of(array.dtype)
    if array.ndim == 2 and array.size and fmt and fmt.signed and not fmt.is_narrow:
        return _unscaled(array)
    return array


def _unscaled(matrix: Codes) -> Parts:
    return Parts(matrix, np.ones((1, 1), FLOAT32), matrix.shape, None)


def _check(rows: tuple[int, ...], queries: tuple[int, ...], k: int, metric: str) -> None:
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {', '.join(map(repr, METRICS))}, not {metric!r}")
    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    if len(rows) != 2 or not rows[1]:
        raise ValueError(f"nearest needs a matrix with a vector in each row, not the shape {rows}")
    if len(queries) not in (1, 2):
        raise ValueError(f"queries must be a vector or a matrix, not of the shape {queries}")
    if queries[-1] != rows[1]:
        raise ValueError(
            f"a query has {queries[-1]} values, but each row has {rows[1]}: "
            "pass a vector of that length, or a matrix with such a query in each row"
        )


def _best(
    rows: Parts | NDArray[Any], queries: NDArray[Any], k: int, metric: Metric
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The costs and the indices of the best `k` rows for each query. The lowest cost is best."""
    values = np.array(queries, FLOAT64, order="C")
    if metric == "cosine":  # a power of two changes no cosine, and keeps the squares in range
        values = np.ldexp(values, -np.frexp(np.abs(values).max(axis=1, keepdims=True))[1])
    threads = min(engine.thread_count(), rows.shape[0] // k)  # each thread keeps its own k rows
    costs = np.full((threads, len(values), k), np.nan, FLOAT32)
    indices = np.full(costs.shape, np.iinfo(np.int64).max)
    norms = np.sqrt(np.square(values).sum(axis=1))
    search = Search(METRICS.index(metric), values, norms, costs, indices)
    for piece in _pieces(rows, len(values)):
        if isinstance(rows, Parts):
            _add_codes(search, rows, piece)
        else:
            search.add_floats(piece.start, np.require(rows[piece], FLOAT32, ["C", "A"]))
    costs, indices = np.hstack(list(costs)), np.hstack(list(indices))
    order = np.lexsort((indices, costs))[:, :k]
    return np.take_along_axis(costs, order, 1), np.take_along_axis(indices, order, 1)


def _pieces(rows: Parts | NDArray[Any], queries: int) -> Iterator[slice]:
    count, width = rows.shape
    if not isinstance(rows, Parts):
        copied = 1 if gives_views(FlatArray(rows), FLOAT32) else width
    elif storage(rows.codes).flags.c_contiguous and not rows.lies_by_columns:
        copied = rows.scales.shape[1] + 2  # the 2 is for each row's 64-bit index
    else:
        copied = width
    step = max(min(_MOST_COPIED // copied, _MOST_PRODUCTS // (width * max(queries, 8))), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _add_codes(search: Search, rows: Parts, piece: slice) -> None:
    height, width = min(rows.block[0], rows.shape[0]), rows.shape[1]
    owners = piece if height == 1 else np.arange(piece.start, piece.stop) // height
    scales = np.require(both_levels(rows.scales[owners], rows.tensor_scale), None, ["C", "A"])
    # The codes are sliced without their scales, so that the slice may start within a block.
    codes = sliced(_unscaled(rows.codes), piece).codes
    fmt = required_format(codes.dtype)
    if fmt.is_narrow and not (isinstance(codes, PackedCodes) and not codes.is_swapped):
        codes = PackedCodes.of(codes.flat() if isinstance(codes, PackedCodes) else FlatArray(codes))
    search.add_codes(
        piece.start,
        np.ascontiguousarray(storage(codes)),
        decoding_of(codes.dtype),
        fmt.has_inf * (fmt.largest_code + 1),
        scales,
        min(rows.block[1], width),
    )
