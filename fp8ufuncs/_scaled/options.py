"""The arguments of `quantize`, checked."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.known_dtypes import as_array, as_dtype
from .._base.modes import Rounding, check_choice
from .._native.engine import DefaultModes
from .blocks import Shape, block_keeping, full_block
from .items import native, working_dtype
from .recipe import BYTES_AS_SCALES, E8M0, Recipe, ScaleRounding, code_format, scale_type

NanPolicy: TypeAlias = Literal["propagate", "raise"]
_NAN_POLICIES = get_args(NanPolicy)


class Options(NamedTuple):
    recipe: Recipe
    block: Shape
    refuses_nan: bool

    def stored_scales(self, scales: ArrayLike) -> NDArray[Any]:
        given, dtype = as_array(scales), self.recipe.scale_dtype
        working_dtype(native(given.dtype))
        # Kernels dump these scales as bytes. Wider integers are suspect unless all are powers of 2.
        is_integer = dtype == E8M0 and given.dtype.kind in "iu"
        if is_integer and (given.itemsize == 1 or np.any(given & (given - 1))):
            warnings.warn(
                f"{given.dtype} scales are taken as values, and rounded to powers of two. "
                + BYTES_AS_SCALES,
                stacklevel=3,
            )
        with np.errstate(all="ignore"), DefaultModes():
            stored = given.astype(dtype)
            if not np.all(np.isfinite(stored) & (stored > 0)):
                raise ValueError(f"scales must be finite and above zero as {dtype}")
        return stored

    def check_nan(self, values: NDArray[Any], codes: NDArray[Any], corner: Shape | int = 0) -> None:
        """`corner` is the place of the values in a larger array."""
        if self.refuses_nan and codes.size and np.isnan(codes.max()):
            index = np.unravel_index(np.argmax(np.isnan(codes)), codes.shape)
            place = tuple(np.add(index, corner).tolist())
            raise ValueError(f"the input has {values[index]} at index {place}")


def parse_options(
    shape: Shape,
    dtype: DTypeLike,
    axis: int | Sequence[int] | None,
    block: int | Sequence[int] | None,
    scale_dtype: DTypeLike,
    scale_rounding: ScaleRounding | None,
    max_value: float | None,
    scales: object,
    rounding: Rounding | None,
    nan_policy: NanPolicy,
) -> Options:
    if axis is not None and block is not None:
        raise ValueError("give axis or block, not both")
    if scales is not None and (max_value is not None or scale_rounding is not None):
        raise ValueError("max_value and scale_rounding choose scales, so do not give scales too")
    check_choice("nan_policy", nan_policy, _NAN_POLICIES)
    recipe = Recipe(
        code_format(as_dtype(dtype)),
        scale_type(as_dtype(scale_dtype)),
        scale_rounding,
        None if max_value is None else float(max_value),
        rounding,
    )
    if block is None:
        block = block_keeping(shape, () if axis is None else axis)
    return Options(recipe, full_block(shape, block), nan_policy == "raise")
