"""A shortcut for quantizing small arrays, where the usual checks would take most of the time."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import DTYPES, WIDE_FLOATS, Descriptor
from .block_kernels import extreme_magnitude
from .blocks import Shape, scales_shape
from .encoding import LARGEST_FLOAT32
from .flat import FLOAT32
from .scheme import Scheme, scheme_of
from .tiling import tiling_of


class OnePiece:
    """Quantizes C-order arrays of one shape and one float type, with a single call of a kernel.

    The scheme must have codes of 8 bits. It must have no search, no tensor scale, no `max_value`
    and no stochastic rounding.
    """

    def __init__(self, shape: Shape, dtype: Descriptor, scheme: Scheme) -> None:
        self.block, self._scale_dtype = scheme.block_for(shape), scheme.scale_dtype
        self._shape, self._scales_shape = shape, scales_shape(shape, self.block)
        self._quantizer, self._code_dtype = scheme.quantizer(dtype), DTYPES[scheme.format]
        self._largest_scale = LARGEST_FLOAT32 / 2 / scheme.format.largest_value

    def encode(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], Shape] | None:
        """The codes, the scales and the block, or None if the array or a scale is too large."""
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
        return codes, scales.astype(self._scale_dtype, copy=False), self.block


def quickly_encoded(
    array: NDArray[Any], dtype: Any, axis: Any, block: Any, *scaling: Any
) -> tuple[NDArray[Any], NDArray[Any], Shape] | None:
    """The codes, the scales and the block, or None if the array needs the usual way."""
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned) or type(axis) is tuple:
        return None
    sizes = block if type(block) is tuple else (block,)
    try:
        plan = _one_piece(array.shape, array.dtype, dtype, axis, *scaling, sizes is block, *sizes)
    except TypeError:  # an argument is wrong, or is one such as a list that no cache can hold
        return None
    return plan.encode(array) if plan else None


@lru_cache(256, typed=True)  # so that a size of 2.0 is still refused after one of 2
def _one_piece(
    shape: Shape,
    wide: Descriptor,
    dtype: Any,
    axis: Any,
    scale_dtype: Any,
    scale_rounding: Any,
    is_tuple: bool,
    *sizes: Any,
) -> OnePiece | None:
    block = sizes if is_tuple else sizes[0]
    scheme = scheme_of(dtype, axis, block, scale_dtype, scale_rounding)
    suits = wide in WIDE_FLOATS and not scheme.format.is_narrow
    return OnePiece(shape, wide, scheme) if suits else None
