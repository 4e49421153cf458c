"""From values to codes and scales."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import DTYPES, Descriptor
from .block_kernels import extreme_magnitude
from .blocks import Shape, scales_shape
from .decoding import Coded
from .flat import FLOAT32, FlatArray, FlatData, working_dtype
from .scheme import Scheme, clipper_for
from .tiling import Piece, tiling_of

_LARGEST_FLOAT32 = float(np.finfo(FLOAT32).max)


def measure_all(source: FlatData, block: Shape, scheme: Scheme) -> NDArray[Any]:
    """Each block's largest finite magnitude, as bits of the working dtype, which order alike."""
    dtype, tiling = working_dtype(source.dtype), tiling_of(source.shape, block)
    quantizer = scheme.quantizer(dtype)

    def measure(piece: Piece) -> tuple[slice, NDArray[Any]]:
        values = source.read(piece.items).astype(dtype, copy=False)
        return piece.scales, quantizer.measure(piece, values)

    peaks = np.zeros(tiling.scale_count, f"u{dtype.itemsize}")
    for place, found in tiling.map(measure):
        np.maximum(peaks[place], found, out=peaks[place])
    return peaks.reshape(scales_shape(source.shape, block))


def choose_scales(scheme: Scheme, dtype: Descriptor, peaks: NDArray[Any]) -> NDArray[Any]:
    scales = scheme.quantizer(dtype).choose_scales(np.require(np.ravel(peaks), None, "A"))
    _largest_scale(scales, scheme)
    return scales.astype(scheme.scale_dtype, copy=False).reshape(np.shape(peaks))


def _largest_scale(scales: NDArray[np.float32], scheme: Scheme) -> float:
    if (largest := extreme_magnitude(scales)) == np.inf:
        raise OverflowError(
            f"values are too large for {scheme.format.name} with {scheme.scale_dtype} scales: "
            "a scale must fit its type, and a value float32"
        )
    return largest


class Quantization:
    """Codes the pieces of `tiling` in any order, on any thread.

    If pieces share a scale and none is given, making this reads all the values once.
    `stream` is the key of stochastic rounding, and the index of the first item. `has_threads` is
    as in Tiling.
    """

    def __init__(
        self,
        source: FlatData,
        block: Shape,
        scheme: Scheme,
        scales: NDArray[Any] | None = None,
        stream: tuple[int, int] = (0, 0),
        *,
        has_threads: bool = False,
    ) -> None:
        self._source, self._dtype, self._scheme = source, working_dtype(source.dtype), scheme
        views = isinstance(source, FlatArray) and source.gives_views and source.dtype == self._dtype
        self.tiling = tiling_of(source.shape, block, views=views, has_threads=has_threads)
        self._quantizer, self._stream = scheme.quantizer(self._dtype), stream
        if scales is None and not self.tiling.keeps_blocks_whole:
            scales = choose_scales(scheme, self._dtype, measure_all(source, block, scheme))
        self._scales = None if scales is None else FlatArray(scales)

    def values(self, piece: Piece) -> NDArray[Any]:
        return self._source.read(piece.items).astype(self._dtype, copy=False)

    def encode(
        self, piece: Piece, values: NDArray[Any], codes: NDArray[Any] | None = None
    ) -> Coded:
        if codes is None:
            codes = np.empty(values.size, DTYPES[self._scheme.format])
        if self._scales:
            scales = self._scales.read(piece.scales).astype(FLOAT32, copy=False)
        else:
            scales = np.empty(piece.scales.stop - piece.scales.start, FLOAT32)
        coded, (key, first) = Coded(piece, codes, scales), self._stream
        self._quantizer.quantize(*coded, values, not self._scales, key, first + piece.items.start)
        if self._scheme.max_value:  # rounding a scale down, or a code up, may pass it
            clipper_for(self._scheme.format, self._scheme.max_value).convert(codes, codes)
        reach = _largest_scale(scales, self._scheme) * self._scheme.format.largest_value
        if reach > _LARGEST_FLOAT32:
            _keep_finite(coded)
        return coded


def _keep_finite(coded: Coded) -> None:
    """Steps toward zero each finite code whose product with its scale is past float32's range."""
    finite, bits = np.isfinite(coded.codes), coded.codes.view(np.uint8)
    while (too_large := np.isinf(coded.restored()) & finite).any():
        bits -= too_large


class OnePiece:
    """Quantizes C-order arrays of one shape and wide float type, with little but one call.

    The scheme must choose its scales, have no `max_value`, and not round stochastically.
    """

    def __init__(self, shape: Shape, dtype: Descriptor, scheme: Scheme) -> None:
        self.block, self._scale_dtype = scheme.block_for(shape), scheme.scale_dtype
        self._shape, self._scales_shape = shape, scales_shape(shape, self.block)
        self._quantizer, self._code_dtype = scheme.quantizer(dtype), DTYPES[scheme.format]
        self._largest_scale = _LARGEST_FLOAT32 / 2 / scheme.format.largest_value

    def encode(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """As `encode_all`, or None if the array is not one piece or a scale is huge."""
        tiling = tiling_of(self._shape, self.block, views=True, has_threads=True)
        if not (piece := tiling.only) or not tiling.keeps_blocks_whole:
            return None
        codes, scales = (
            np.empty(self._shape, self._code_dtype),
            np.empty(self._scales_shape, FLOAT32),
        )
        self._quantizer.quantize(piece, codes, scales, values, True, 0, 0)
        if extreme_magnitude(scales) > self._largest_scale:
            return None
        return codes, scales.astype(self._scale_dtype, copy=False)


def encode_all(
    source: FlatData,
    block: Shape,
    scheme: Scheme,
    given: NDArray[Any] | None = None,
    stream: tuple[int, int] = (0, 0),
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The codes and the scales."""
    job = Quantization(source, block, scheme, given, stream, has_threads=True)
    codes = np.empty(job.tiling.size, DTYPES[scheme.format])
    scales = np.empty(job.tiling.scale_count, scheme.scale_dtype)

    def encode(piece: Piece) -> None:
        scales[piece.scales] = job.encode(piece, job.values(piece), codes[piece.items]).scales

    for _ in job.tiling.map(encode):
        pass
    return codes.reshape(source.shape), scales.reshape(scales_shape(source.shape, block))
