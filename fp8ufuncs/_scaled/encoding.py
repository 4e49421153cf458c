"""From values to codes and scales."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import DTYPES
from .blocks import Shape, scales_shape
from .choosing import (
    finite_peak,
    largest_scale,
    measure_all,
    peaks_as_float32,
    plain_scales,
    scales_of,
    with_tensor_scale,
)
from .decoding import Coded, both_levels
from .flat import FLOAT32, FlatArray, FlatData, gives_views, working_dtype
from .packed import (
    BYTE,
    Codes,
    PackedCodes,
    byte_count,
    is_dense,
    pack_rows,
    packed_shape,
    unpack_rows,
    unpacked,
)
from .quantizers import clipper_for
from .scheme import Scheme, reciprocals
from .tiling import Piece, tiling_of

LARGEST_FLOAT32 = float(np.finfo(FLOAT32).max)
# If the kernel that packs meets an unusual scale, at most this many codes are made unpacked.
_MOST_UNPACKED = 1 << 17


class Quantization:
    """Quantizes an array piece by piece. The pieces of `tiling` may go to any threads.

    The constructor reads all the values if it must find a tensor scale. It reads them again if
    blocks span several pieces and `scales` is not given.

    `stream` is the key for stochastic rounding, and the index of the first item in its stream of
    random bits. `peaks` are the largest magnitudes from which `scales` were chosen, if known.
    `has_threads` is as in `Tiling`.

    `packs_in_registers` says whether one kernel quantizes and packs, with no unpacked codes.
    """

    def __init__(
        self,
        source: FlatData,
        block: Shape,
        scheme: Scheme,
        scales: NDArray[Any] | None = None,
        stream: tuple[int, int] = (0, 0),
        peaks: NDArray[Any] | None = None,
        *,
        has_threads: bool = False,
    ) -> None:
        if scheme.needs_tensor_scale:
            scheme = with_tensor_scale(scheme, finite_peak(source, scheme))
        self._source, self._dtype, self.scheme = source, working_dtype(source.dtype), scheme
        if scheme.search and self._dtype.itemsize < 4:
            self._dtype = FLOAT32
        self._quantizer, self._stream = scheme.quantizer(self._dtype), stream
        self._code_dtype = DTYPES[scheme.format]
        self.packs_in_registers = scales is None and self._suits_short_kernels(block)
        # Pieces that are views are large, so they are used only if no temporary of their size is.
        is_direct = self.packs_in_registers or not (scheme.format.is_narrow or scheme.search)
        self.tiling = tiling_of(
            source.shape,
            block,
            views=is_direct and gives_views(source, self._dtype),
            has_threads=has_threads and not scheme.format.is_narrow,
        )
        if scales is None and not self.tiling.keeps_blocks_whole:
            peaks = measure_all(source, block, scheme)
            scales = scales_of(source, block, scheme, peaks)
        self._peaks = FlatArray(peaks) if peaks is not None and scheme.multiplies else None
        self._scales = None if scales is None else FlatArray(scales)

    def _suits_short_kernels(self, block: Shape) -> bool:
        length, shape = self._quantizer.short_length, self._source.shape
        if not (length and is_dense(self._code_dtype, shape)):
            return False
        return block == (*[1] * (len(shape) - 1), length) and shape[-1] % length == 0

    def values(self, piece: Piece) -> NDArray[Any]:
        return self._source.read(piece.items).astype(self._dtype, copy=False)

    def encode(
        self, piece: Piece, values: NDArray[Any], codes: NDArray[Any] | None = None
    ) -> Coded:
        """Quantizes one piece. Each code of the result has its own byte."""
        if not self.packs_in_registers:
            return self._encode(piece, values, self._known_scales(piece, values), codes)
        stream = np.empty(byte_count(self._code_dtype, values.size), BYTE)
        scales = np.empty(piece.scale_count, self.scheme.scale_dtype)
        self.pack(piece, values, stream, scales)
        codes = unpack_rows(stream[None], self._code_dtype, values.size)[0]
        return Coded(piece, codes, both_levels(scales, self.scheme.tensor_scale))

    def pack(
        self, piece: Piece, values: NDArray[Any], stream: NDArray[np.uint8], scales: NDArray[Any]
    ) -> None:
        """Writes a piece's packed codes and its scales. Call it only if `packs_in_registers`."""
        if self._quantizer.quantize_short(values, stream, scales, self.scheme.search):
            return
        if values.size <= _MOST_UNPACKED:
            coded = self._encode(piece, values, self._known_scales(piece, values))
            pack_rows(coded.codes[None], stream[None])
            scales[...] = self.scheme.first_level(coded.scales)
            return
        # Only the parts that have an unusual scale need the slower way, and its memory.
        first, length = piece.items.start, self._quantizer.short_length
        for start in range(0, values.size, _MOST_UNPACKED):
            stop = min(start + _MOST_UNPACKED, values.size)
            [part] = self.tiling.covering(slice(first + start, first + stop))
            room = stream[byte_count(self._code_dtype, start) : byte_count(self._code_dtype, stop)]
            self.pack(part, values[start:stop], room, scales[start // length : stop // length])

    def _known_scales(self, piece: Piece, values: NDArray[Any]) -> NDArray[np.float32] | None:
        """The piece's scales, or None if the kernel is to choose them as it quantizes."""
        if self._scales:
            return both_levels(self._scales.read(piece.scales), self.scheme.tensor_scale)
        if not self.scheme.search:
            return None
        peaks = self._quantizer.measure(piece, values, False)
        scales = plain_scales(self.scheme, self._dtype, peaks)
        self._quantizer.search(piece, scales, peaks_as_float32(peaks, self._dtype), values)
        return scales

    def _factors(self, piece: Piece, scales: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._peaks:
            return self._quantizer.choose_scales(self._peaks.read(piece.scales), gives_factors=True)
        return reciprocals(scales)

    def _encode(
        self,
        piece: Piece,
        values: NDArray[Any],
        known: NDArray[np.float32] | None,
        codes: NDArray[Any] | None = None,
    ) -> Coded:
        scheme, (key, first) = self.scheme, self._stream
        codes = np.empty(values.size, self._code_dtype) if codes is None else codes
        scales = np.empty(piece.scale_count, FLOAT32) if known is None else known
        coded = Coded(piece, codes, scales)
        if known is not None and self._quantizer.multiplies:
            operands = piece, codes, self._factors(piece, known)
        else:
            operands = coded
        self._quantizer.quantize(*operands, values, known is None, key, first + piece.items.start)
        if scheme.max_value:  # rounding a scale down, or a code up, may take a code past it
            clipper_for(scheme.format, scheme.max_value).convert(codes, codes)
        if not largest_scale(scales, scheme) * scheme.format.largest_value <= LARGEST_FLOAT32:
            _mend_codes(coded)
        return coded


def _mend_codes(coded: Coded) -> None:
    """Zeroes codes whose scale is NaN, and lowers those whose value would overflow float32."""
    finite, bits = np.isfinite(coded.codes), coded.codes.view(np.uint8)
    values = coded.restored()
    bits[np.isnan(values) & finite] = 0
    while (too_large := np.isinf(values) & finite).any():
        bits -= too_large
        values = coded.restored()


class Encoded(NamedTuple):
    codes: Codes
    scales: NDArray[Any]
    tensor_scale: float | None

    def unpacked_codes(self) -> NDArray[Any]:
        return unpacked(self.codes)


def encode_all(
    source: FlatData,
    block: Shape,
    scheme: Scheme,
    given: NDArray[Any] | None = None,
    stream: tuple[int, int] = (0, 0),
    peaks: NDArray[Any] | None = None,
) -> Encoded:
    """Quantizes a whole array, with the `given` scales if any. fp6 and fp4 codes come packed."""
    job = Quantization(source, block, scheme, given, stream, peaks, has_threads=True)
    scales, dtype = np.empty(job.tiling.scale_count, scheme.scale_dtype), DTYPES[scheme.format]

    def encode(piece: Piece, room: NDArray[Any] | None = None) -> NDArray[Any]:
        coded = job.encode(piece, job.values(piece), room)
        scales[piece.scales] = job.scheme.first_level(coded.scales)
        return coded.codes

    codes: Codes
    if job.packs_in_registers:
        codes = _packed_in_registers(job, source.shape, scales)
    elif scheme.format.is_narrow:
        codes = PackedCodes.of_runs(job.tiling.map(encode), dtype, source.shape)
    else:
        flat = np.empty(job.tiling.size, dtype)
        for _ in job.tiling.map(lambda piece: encode(piece, flat[piece.items])):
            pass
        codes = flat.reshape(source.shape)
    shape = scales_shape(source.shape, block)
    return Encoded(codes, scales.reshape(shape), job.scheme.tensor_scale)


def _packed_in_registers(job: Quantization, shape: Shape, scales: NDArray[Any]) -> PackedCodes:
    dtype = DTYPES[job.scheme.format]
    stream = np.empty(packed_shape(dtype, shape), BYTE)

    def pack(piece: Piece) -> None:
        start, stop = (byte_count(dtype, each) for each in (piece.items.start, piece.items.stop))
        job.pack(piece, job.values(piece), stream.reshape(-1)[start:stop], scales[piece.scales])

    for _ in job.tiling.map(pack):
        pass
    return PackedCodes(stream, dtype, shape)
