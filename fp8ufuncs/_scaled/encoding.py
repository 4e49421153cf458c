"""From values to codes and scales."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.catalogue import OURS
from .blocks import Shape
from .decoding import Coded
from .items import FLOAT32, Items, working_dtype
from .recipe import Recipe, largest_value, quantizer_for
from .tiling import Piece, tiling_of

_LARGEST_FLOAT32 = float(np.finfo(FLOAT32).max)


class Quantization:
    """Codes the pieces of `tiling` in any order, on any thread.

    If pieces share a scale and none is given, making this reads all the values once.
    """

    def __init__(
        self,
        source: Items,
        block: Shape,
        recipe: Recipe,
        scales: Items | None = None,
        random_key: int = 0,
    ) -> None:
        self.tiling = tiling_of(source.shape, block)
        self._source, self._dtype, self._recipe = source, working_dtype(source.dtype), recipe
        self._quantizer, self._random_key = quantizer_for(recipe, self._dtype), random_key
        self._scales_of = scales.read if scales else None
        if not scales and not self.tiling.keeps_blocks_whole:
            self._scales_of = self._measure_all().__getitem__

    def values(self, piece: Piece) -> NDArray[Any]:
        return self._source.read(piece.items).astype(self._dtype, copy=False)

    def encode(
        self, piece: Piece, values: NDArray[Any], codes: NDArray[Any] | None = None
    ) -> Coded:
        if codes is None:
            codes = np.empty(values.size, OURS[self._recipe.format])
        if self._scales_of:
            scales = self._scales_of(piece.scales).astype(FLOAT32, copy=False)
        else:
            scales = np.empty(piece.scales.stop - piece.scales.start, FLOAT32)
        coded = Coded(piece, codes, scales)
        self._quantizer.quantize(*coded, values, not self._scales_of, self._random_key)

        largest_scale = float(np.maximum.reduce(scales))
        if largest_scale == np.inf:
            raise self._too_large()
        if largest_scale * largest_value(self._recipe.format) > _LARGEST_FLOAT32:
            _keep_finite(coded)
        return coded

    def _measure_all(self) -> NDArray[np.float32]:
        def measure(piece: Piece) -> tuple[slice, NDArray[Any]]:
            return piece.scales, self._quantizer.measure(piece, self.values(piece))

        peaks = np.zeros(self.tiling.scale_count, f"u{self._dtype.itemsize}")
        for place, found in self.tiling.map(measure):
            np.maximum(peaks[place], found, out=peaks[place])
        return self._quantizer.choose_scales(peaks)

    def _too_large(self) -> OverflowError:
        return OverflowError(
            f"values are too large for {self._recipe.format.name} with "
            f"{self._recipe.scale_dtype} scales: a scale must fit its type, and a value float32"
        )


def _keep_finite(coded: Coded) -> None:
    """Steps toward zero each finite code whose product with its scale is past float32's range."""
    finite, bits = np.isfinite(coded.codes), coded.codes.view(np.uint8)
    while (too_large := np.isinf(coded.restored()) & finite).any():
        bits -= too_large
