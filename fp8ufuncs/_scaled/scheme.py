"""`Scheme`, the choices that turn values into codes and scales, and the checks of those choices."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, SupportsFloat, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.formats import Format
from .._base.known_dtypes import (
    BFLOAT16,
    DTYPES,
    Descriptor,
    as_array,
    as_dtype,
    format_of,
    required_format,
)
from .._base.modes import ROUNDINGS, Rounding, check_choice
from .._native.engine import DefaultModes
from .arithmetic import ORDERS, Arithmetic, Order
from .block_kernels import Quantizer
from .blocks import Blocking, Shape, full_block
from .flat import FLOAT32, FLOAT64, check_real
from .named import E8M0, NAMED_SCHEMES, TWO_LEVEL, NamedScheme, scheme_named
from .quantizers import quantizer_for

ScaleRounding: TypeAlias = Literal["floor", "ceil", "even"]
NanPolicy: TypeAlias = Literal["propagate", "raise"]

_NAN_POLICIES = get_args(NanPolicy)
SCALE_DTYPES = (FLOAT32, BFLOAT16, np.dtype(np.float16), E8M0)
BYTES_AS_SCALES = {
    E8M0: "If they are e8m0 codes, pass them as uint8 with .view(f8.fp8_e8m0fnu)",
    TWO_LEVEL: "If they are NVFP4's codes, pass them as uint8 with .view(f8.fp8_e4m3fn)",
}
LEAST_TENSOR_SCALE = 2.0**-126


def code_format(dtype: Descriptor) -> Format:
    fmt = required_format(dtype)
    if not fmt.signed:
        raise TypeError(
            f"{fmt.name} has no sign and no zero: it suits scales, not codes. "
            "Codes need another format, such as fp8_e4m3fn"
        )
    return fmt


def scale_type(dtype: Descriptor, *, has_tensor_scale: bool = False) -> Descriptor:
    fmt = format_of(dtype)
    found = DTYPES[fmt] if fmt else dtype
    if found not in SCALE_DTYPES and not (found == TWO_LEVEL and has_tensor_scale):
        likely = TWO_LEVEL if has_tensor_scale else E8M0
        advice = f". {BYTES_AS_SCALES[likely]}" if dtype == np.uint8 else ""
        if found == TWO_LEVEL:
            advice = ". Only NVFP4 has such scales, and they need its tensor scale"
        raise TypeError(
            f"scales must be float32, bfloat16, float16 or fp8_e8m0fnu, not {dtype}{advice}"
        )
    return found


def _one_float32(name: str, given: ArrayLike) -> float:
    array = as_array(given)
    try:
        check_real(array.dtype)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    if array.size != 1:
        raise ValueError(f"{name} must be one number, not an array of {array.shape}")
    with np.errstate(all="ignore"), DefaultModes():
        return float(array.astype(FLOAT32).item())


def _checked_min_absmax(given: float) -> float:
    """Checks `min_absmax`, and rounds it to float32."""
    value = _one_float32("min_absmax", given)
    if not (0 < value < np.inf or given == 0):
        raise ValueError(f"min_absmax must be 0, or finite and above zero as float32, not {given}")
    return abs(value)


def checked_tensor_scale(given: ArrayLike, least: float = 0.0) -> float:
    """Checks a tensor scale, and rounds it to float32."""
    value = _one_float32("tensor_scale", given)
    if not (0 < value < np.inf and value >= least):
        bound = f"at least {least:g}" if least else "above zero"
        raise ValueError(f"tensor_scale must be finite and {bound} as float32, not {value:g}")
    return value


def reciprocals(scales: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(all="ignore"), DefaultModes():
        return np.reciprocal(scales.astype(FLOAT32, copy=False))


@dataclass(frozen=True)
class Scheme:
    """Every choice about how to quantize. Most fields are arguments of `quantize`."""

    format: Format
    blocking: Blocking | None  # None where the codes have no scales
    scale_dtype: Descriptor = FLOAT32
    scale_rounding: ScaleRounding | None = None
    max_value: float | None = None
    rounding: Rounding | None = None
    refuses_nan: bool = False
    search: bool = False
    tensor_scale: float | None = None  # for NVFP4, None until the values have been measured
    arithmetic: Arithmetic = "divide"
    min_absmax: float = 0.0

    def __post_init__(self) -> None:
        if self.rounding is not None:
            check_choice("rounding", self.rounding, ROUNDINGS)
        if self.scale_rounding is not None:
            check_choice("scale_rounding", self.scale_rounding, get_args(ScaleRounding))
            if self.scale_dtype != E8M0:
                raise ValueError(
                    "scale_rounding is only for scale_dtype=fp8_e8m0fnu, and these scales are "
                    f"{self.scale_dtype}: leave it out"
                )
        if self.tensor_scale is not None and self.scale_dtype != TWO_LEVEL:
            raise ValueError('tensor_scale is only for "nvfp4": leave it out for any other dtype')
        check_choice("arithmetic", self.arithmetic, tuple(ORDERS))
        if self.search and (self.multiplies or self.min_absmax):
            raise ValueError(
                "search chooses its own scales, so leave out arithmetic and min_absmax"
            )
        if self.multiplies and self.scale_dtype == TWO_LEVEL:
            raise ValueError('"nvfp4" has an order of operations of its own: leave out arithmetic')
        least, largest = self.format.values[1], self.format.largest_value
        if self.max_value is not None and not least <= self.max_value <= largest:
            raise ValueError(
                f"max_value must be from {least:g} to {largest:g} for {self.format.name}, "
                f"not {self.max_value}"
            )

    @property
    def multiplies(self) -> bool:
        return ORDERS[self.arithmetic].multiplies

    @property
    def needs_tensor_scale(self) -> bool:
        return self.scale_dtype == TWO_LEVEL and self.tensor_scale is None

    @property
    def two_level_reach(self) -> float:
        """The largest code times the largest scale."""
        largest_scale = required_format(TWO_LEVEL).largest_value
        return (self.max_value or self.format.largest_value) * largest_scale

    def first_level(self, scales: NDArray[np.float32]) -> NDArray[Any]:
        """Undoes `both_levels`: divides out any tensor scale, and casts to `scale_dtype`."""
        if self.tensor_scale is None:
            return scales.astype(self.scale_dtype, copy=False)
        with DefaultModes():  # the error of the two roundings is far below half a step
            return np.asarray(scales / np.float32(self.tensor_scale)).astype(self.scale_dtype)

    def block_for(self, shape: Shape) -> Shape:
        assert self.blocking is not None
        return full_block(shape, self.blocking.trailing_sizes(shape))

    def quantizer(self, dtype: Descriptor) -> Quantizer:
        """The kernels' settings for values of this working dtype. They suit any block."""
        scaling = self.scale_dtype, self.scale_rounding, self.max_value, self.tensor_scale
        order = ORDERS[self.arithmetic]
        # The reciprocal of a power of two is exact, so multiplying gives the same bits as dividing.
        # The exception is float64 values, which only multiplying rounds to float32 first.
        if self.scale_dtype == E8M0:
            order = Order(multiplies=order.multiplies and dtype == FLOAT64)
        return quantizer_for(dtype, self.format, self.rounding, *scaling, order, self.min_absmax)

    def stored_scales(self, scales: ArrayLike) -> NDArray[Any]:
        """Checks scales that the user gave, and rounds them to `scale_dtype`."""
        given, dtype = as_array(scales), self.scale_dtype
        check_real(given.dtype)
        # GPU kernels dump fp8 scales as bytes, which a user may pass without viewing them as fp8.
        # So warn of bytes, and of wider integers unless they are all powers of two.
        is_integer = dtype in BYTES_AS_SCALES and given.dtype.kind in "iu"
        if is_integer and (given.itemsize == 1 or np.any(given & (given - 1))):
            grid = "powers of two" if dtype == E8M0 else dtype
            warnings.warn(
                f"{given.dtype} scales are taken as values, and rounded to {grid}. "
                + BYTES_AS_SCALES[dtype],
                stacklevel=3,
            )
        with np.errstate(all="ignore"), DefaultModes():
            stored = given.astype(dtype)
            is_valid = np.isfinite(stored) & (stored > 0)
            if not (self.format.has_nan or self.refuses_nan):  # a NaN scale marks a spoiled block
                is_valid |= np.isnan(given)
            if not np.all(is_valid):
                first = float(given.flat[np.argmin(is_valid)])
                raise ValueError(f"scales must be finite and above zero as {dtype}, not {first:g}")
            if self.multiplies and np.isinf(reciprocals(stored)).any():
                raise ValueError(
                    f"a scale of {float(np.nanmin(stored)):g} has no reciprocal in float32: "
                    'use arithmetic="divide"'
                )
        return stored

    def check_nan(self, values: NDArray[Any], codes: Any, scales: Any, corner: Any = 0) -> None:
        """For nan_policy="raise", names the first value that made a NaN in the result.

        If `values` is a part of a larger array, `corner` is the index of its first item there.
        """
        if not (self.refuses_nan and values.size):
            return
        if not np.isnan((codes if self.format.has_nan else scales).max()):
            return
        with np.errstate(invalid="ignore"):
            causes = np.isnan(codes) if self.format.has_nan else ~np.isfinite(values)
        if causes[index := np.unravel_index(np.argmax(causes), values.shape)]:
            place = tuple(np.add(index, corner).tolist())
            raise ValueError(
                f"the input has {values[index]} at index {place}: "
                'replace such values, or allow them with nan_policy="propagate"'
            )


def format_or_scheme(given: DTypeLike) -> Format | NamedScheme:
    if named := scheme_named(given):
        return named
    try:
        dtype = as_dtype(given)
    except TypeError as error:
        if not isinstance(given, str):
            raise
        raise TypeError(f"{error}. The named schemes are {', '.join(NAMED_SCHEMES)}") from None
    return code_format(dtype)


def _format_and_scaling(
    dtype: DTypeLike, axis: Any, block: Any, scale_dtype: DTypeLike | None
) -> tuple[Format, Blocking, Descriptor]:
    if axis is not None and block is not None:
        raise ValueError("give axis or block, not both")
    if not isinstance(found := format_or_scheme(dtype), NamedScheme):
        scale_dtype = scale_type(FLOAT32 if scale_dtype is None else as_dtype(scale_dtype))
        return found, Blocking(() if axis is None else axis, block), scale_dtype
    agrees = block is None or np.ravel(block).tolist() in ([found.length], [1, found.length])
    if scale_dtype is not None:
        agrees &= format_of(as_dtype(scale_dtype)) is format_of(found.scale_dtype)
    if axis is not None or not agrees:
        raise ValueError(
            f"{found.name} always has blocks of {found.length} along the last axis, and "
            f"{found.scale_dtype} scales: to choose axis, block or scale_dtype, "
            f"give the dtype {found.format.name}"
        )
    return found.format, found.blocking, found.scale_dtype


def scheme_of(
    dtype: DTypeLike,
    axis: int | Sequence[int] | None,
    block: int | Sequence[int] | None,
    scale_dtype: DTypeLike | None,
    scale_rounding: ScaleRounding | None,
    max_value: SupportsFloat | None = None,
    scales: object = None,
    rounding: Rounding | None = None,
    nan_policy: NanPolicy = "propagate",
    search: bool = False,
    tensor_scale: ArrayLike | None = None,
    arithmetic: Arithmetic = "divide",
    min_absmax: float | None = None,
) -> Scheme:
    """Checks the arguments of `quantize`, and makes their `Scheme`."""
    if scales is not None and (max_value is not None or scale_rounding is not None):
        raise ValueError("max_value and scale_rounding choose scales, so do not give scales too")
    if scales is not None and search:
        raise ValueError("search chooses scales, so do not give scales too")
    if scales is not None and min_absmax is not None:
        raise ValueError("min_absmax chooses scales, so do not give scales too")
    check_choice("nan_policy", nan_policy, _NAN_POLICIES)
    scheme = Scheme(
        *_format_and_scaling(dtype, axis, block, scale_dtype),
        scale_rounding,
        None if max_value is None else float(max_value),
        rounding,
        nan_policy == "raise",
        bool(search),
        None if tensor_scale is None else checked_tensor_scale(tensor_scale, LEAST_TENSOR_SCALE),
        arithmetic,
        0.0 if min_absmax is None else _checked_min_absmax(min_absmax),
    )
    if scales is not None and scheme.needs_tensor_scale:
        raise ValueError("these scales depend on a tensor scale, so give tensor_scale too")
    return scheme
