"""Chooses scales in the cases that need a separate pass over the values.

A *peak* is the largest magnitude in a block, and its *plain* scale is the one that follows from
that. A search tries other *candidates* too, and a *tally* holds the squared error of each. The
peaks and tallies of parts of an array combine into those of the whole, so Dask and Zarr use these
same steps on their chunks.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor
from .._native.engine import DefaultModes
from .block_kernels import extreme_magnitude
from .blocks import Shape, block_keeping, scales_shape
from .flat import FLOAT32, FLOAT64, FlatBox, FlatData, gives_views, working_dtype
from .scheme import LEAST_TENSOR_SCALE, Scheme
from .tiling import Piece, Tiling, boxes, tiling_of

_SEARCHED_AT_ONCE = 2048  # this many blocks, since the tally of each takes up to 776 bytes


def _combined(
    tiling: Tiling, work: Callable[[Piece], NDArray[Any]], combine: np.ufunc, totals: NDArray[Any]
) -> None:
    for place, found in tiling.map(lambda piece: (piece.scales, work(piece))):
        combine(totals[place], found, out=totals[place])


def measure_all(
    source: FlatData, block: Shape, scheme: Scheme, *, is_finite: bool = False
) -> NDArray[Any]:
    """Each block's peak, as the bits of a value of the working dtype, which sort as values do.

    A peak is the largest finite magnitude. But if the format has no NaN, a NaN or Inf counts as
    the peak, so that it can spoil its block's scale. `is_finite` turns that exception off.
    """
    dtype = working_dtype(source.dtype)
    views = is_finite and gives_views(source, dtype)
    tiling, quantizer = tiling_of(source.shape, block, views=views), scheme.quantizer(dtype)

    def measure(piece: Piece) -> NDArray[Any]:
        values = source.read(piece.items).astype(dtype, copy=False)
        return quantizer.measure(piece, values, is_finite)

    peaks = np.zeros(tiling.scale_count, f"u{dtype.itemsize}")
    _combined(tiling, measure, np.maximum, peaks)
    return peaks.reshape(scales_shape(source.shape, block))


def peaks_as_float32(peaks: NDArray[Any], dtype: Descriptor) -> NDArray[np.float32]:
    with np.errstate(all="ignore"), DefaultModes():
        return np.asarray(peaks).view(dtype).astype(FLOAT32, order="C")


def finite_peak(source: FlatData, scheme: Scheme) -> float:
    """The largest finite magnitude in the whole array."""
    peaks = measure_all(source, block_keeping(source.shape), scheme, is_finite=True)
    with DefaultModes():
        return float(np.asarray(peaks.max(initial=0)).view(working_dtype(source.dtype)))


def with_tensor_scale(scheme: Scheme, peak: float) -> Scheme:
    """Sets the tensor scale so that the largest code with the largest scale stands for `peak`."""
    with np.errstate(all="ignore"), DefaultModes():
        peak = max(peak, scheme.min_absmax)
        found = float(np.float32(peak) / np.float32(scheme.two_level_reach)) if peak else 1.0
    if found == np.inf:
        raise _too_large(scheme)
    return replace(scheme, tensor_scale=max(found, LEAST_TENSOR_SCALE))


def _too_large(scheme: Scheme) -> OverflowError:
    return OverflowError(
        f"values are too large for {scheme.format.name} with {scheme.scale_dtype} scales: "
        "each value must fit float32 and each scale its own type, so scale the values down first"
    )


def largest_scale(scales: NDArray[np.float32], scheme: Scheme) -> float:
    """The largest scale, or NaN if any is NaN.

    The kernels give Inf for a scale that does not fit its type, so that raises an OverflowError.
    """
    largest = extreme_magnitude(scales)
    if largest == np.inf or (largest != largest and np.isinf(scales).any()):
        raise _too_large(scheme)
    return largest


def plain_scales(scheme: Scheme, dtype: Descriptor, peaks: NDArray[Any]) -> NDArray[np.float32]:
    """The scale for each peak without a search, as float32 and times any tensor scale."""
    scales = scheme.quantizer(dtype).choose_scales(np.require(np.ravel(peaks), None, "A"))
    largest_scale(scales, scheme)
    return scales.reshape(np.shape(peaks))


def tally_all(
    source: FlatData, block: Shape, scheme: Scheme, peaks: NDArray[Any], *, is_exact: bool = True
) -> NDArray[Any]:
    """The errors of each block's candidate scales, along an extra last axis.

    Without `is_exact` they are estimates, which are far quicker. `peaks` are those of the whole
    blocks, of which `source` may hold only parts.
    """
    dtype, tiling = working_dtype(source.dtype), tiling_of(source.shape, block)
    quantizer, scales = scheme.quantizer(dtype), plain_scales(scheme, dtype, peaks).ravel()
    sizes = peaks_as_float32(peaks, dtype).ravel()

    def tally(piece: Piece) -> NDArray[Any]:
        values = source.read(piece.items).astype(dtype if dtype == FLOAT64 else FLOAT32, copy=False)
        sums = quantizer.zero_sums(piece.scale_count, is_exact)
        quantizer.add_errors(piece, scales[piece.scales], sizes[piece.scales], values, sums)
        return sums

    tallies = quantizer.zero_sums(tiling.scale_count, is_exact)
    _combined(tiling, tally, np.add, tallies)
    return tallies.reshape(*np.shape(peaks), -1)


def choose_scales(
    scheme: Scheme, dtype: Descriptor, peaks: NDArray[Any], tallies: NDArray[Any] | None = None
) -> NDArray[Any]:
    """The scales in the scheme's `scale_dtype`. For a search, pass the exact `tallies` too."""
    scales = plain_scales(scheme, dtype, peaks)
    if tallies is not None:
        scheme.quantizer(dtype).pick_scales(scales.reshape(-1), np.ascontiguousarray(tallies))
    return scheme.first_level(scales)


def scales_of(source: FlatData, block: Shape, scheme: Scheme, peaks: NDArray[Any]) -> NDArray[Any]:
    """The scales for these peaks. A search reads `source` again, some blocks at a time."""
    dtype = working_dtype(source.dtype)
    if not scheme.search:
        return choose_scales(scheme, dtype, peaks)
    scales = np.empty(peaks.shape, scheme.scale_dtype)
    for start in range(0, peaks.size, _SEARCHED_AT_ONCE):
        stop = min(start + _SEARCHED_AT_ONCE, peaks.size)
        for outer, first, last in boxes(peaks.shape, start, stop):
            place = (*(slice(at, at + 1) for at in outer), slice(first, last))
            ranges = [
                range(each.start * length, min(each.stop * length, size))
                for each, length, size in zip(place, block, source.shape, strict=False)
            ]
            scales[place] = _searched(FlatBox(source, ranges), block, scheme, peaks[place])
    return scales


def _searched(source: FlatData, block: Shape, scheme: Scheme, peaks: NDArray[Any]) -> NDArray[Any]:
    """Searches with estimated errors, and again with exact ones if those leave a doubt."""
    dtype = working_dtype(source.dtype)
    scales = plain_scales(scheme, dtype, peaks)
    estimates = tally_all(source, block, scheme, peaks, is_exact=False)
    if scheme.quantizer(dtype).pick_scales(scales.reshape(-1), estimates):
        return scheme.first_level(scales)
    return choose_scales(scheme, dtype, peaks, tally_all(source, block, scheme, peaks))


def spoiled(dtype: Descriptor, scales: NDArray[Any], peaks: NDArray[Any]) -> NDArray[Any]:
    """A copy of the user's scales, with NaN for each block whose peak is NaN or Inf."""
    infinity = np.array(np.inf, dtype).view(peaks.dtype)
    result = np.array(scales)
    result[peaks >= infinity] = np.nan
    return result
