"""Quantized arrays in memory."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.known_dtypes import (
    WIDE_FLOATS,
    Descriptor,
    as_array,
    as_dtype,
    check_out,
    narrow_format,
)
from .._base.modes import Rounding, random_key
from .._native.engine import DefaultModes
from .accuracy import Comparison, ErrorReport, Errors
from .arithmetic import Arithmetic
from .blocks import Shape, check_scales_shape, full_block
from .choosing import measure_all, spoiled
from .decoding import FlatScaled
from .encoding import encode_all
from .flat import FLOAT32, FLOAT64, FlatArray, native, working_dtype
from .indexing import picked_values
from .packed import PackedCodes, storage
from .parts import Parts
from .products import product
from .quick import quickly_encoded
from .requantizing import keeps_values, recoded, requantizing_scheme, rescaled
from .scheme import (
    NanPolicy,
    ScaleRounding,
    checked_tensor_scale,
    code_format,
    format_or_scheme,
    scale_type,
    scheme_of,
)
from .slicing import sliced

_NOT_AN_ARRAY = "a QuantizedArray is not a NumPy array: use .dequantize(), or .codes and .scales"


class QuantizedArray:
    """`codes` of 8, 6 or 4 bits, each of which stands for its value times the scale of its block.

    `block` gives the sizes along the trailing axes. `scales` has an axis for each of the codes',
    and is float32, bfloat16, float16 or fp8_e8m0fnu; float64 is rounded to float32. With a
    `tensor_scale`, which multiplies every scale in float32, they may be fp8_e4m3fn, as in NVFP4.
    Codes of fewer than 8 bits are packed. Otherwise neither array is copied.
    """

    __module__ = "fp8ufuncs"
    __slots__ = ("_block", "_codes", "_scales", "_tensor_scale")
    __array_ufunc__ = None

    def __init__(
        self,
        codes: ArrayLike,
        scales: ArrayLike,
        block: int | Sequence[int],
        tensor_scale: ArrayLike | None = None,
    ) -> None:
        given = codes if isinstance(codes, PackedCodes) else as_array(codes)
        code_format(given.dtype)
        self._scales = as_array(scales)
        self._tensor_scale = None if tensor_scale is None else checked_tensor_scale(tensor_scale)
        dtype = native(self._scales.dtype)
        dtype = FLOAT32 if dtype == FLOAT64 else dtype
        dtype = scale_type(dtype, has_tensor_scale=tensor_scale is not None)
        if self._scales.dtype != dtype:
            with DefaultModes():
                self._scales = self._scales.astype(dtype)
        self._block = full_block(given.shape, block)
        check_scales_shape(self._scales.shape, given.shape, self._block)
        self._codes: NDArray[Any] | PackedCodes = given
        if isinstance(given, np.ndarray) and narrow_format(given.dtype):
            self._codes = PackedCodes.of(FlatArray(given))

    @property
    def codes(self) -> NDArray[Any]:
        """One code a byte. Packed ones are unpacked anew each time, into a read-only array."""
        if not isinstance(self._codes, PackedCodes):
            return self._codes
        codes = self._codes.unpacked()
        codes.flags.writeable = False
        return codes

    @property
    def packed(self) -> NDArray[np.uint8]:
        """The bytes that hold the codes. Each row of the last axis is a stream of bits."""
        if not isinstance(self._codes, PackedCodes):
            return self._codes.view(np.uint8)
        return (PackedCodes.of(self._codes.flat()) if self._is_swapped else self._codes).stream

    @property
    def scales(self) -> NDArray[Any]:
        return self._scales

    @property
    def tensor_scale(self) -> np.float32 | None:
        """NVFP4's second level, which multiplies every scale."""
        with DefaultModes():
            return None if self._tensor_scale is None else np.float32(self._tensor_scale)

    @property
    def block(self) -> Shape:
        return self._block

    @property
    def dtype(self) -> Descriptor:
        """That of the codes."""
        return self._codes.dtype

    @property
    def shape(self) -> Shape:
        return self._codes.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Of the packed codes, the scales and any tensor scale."""
        second_level = 4 * (self._tensor_scale is not None)
        return storage(self._codes).nbytes + self._scales.nbytes + second_level

    @property
    def _is_swapped(self) -> bool:
        return isinstance(self._codes, PackedCodes) and self._codes.is_swapped

    @property
    def _is_in_fortran_order(self) -> bool:
        if isinstance(self._codes, PackedCodes):
            return self._is_swapped and self.ndim == 2
        return self._codes.flags.fnc

    @property
    def _parts(self) -> Parts:
        return Parts(self._codes, self._scales, self._block, self._tensor_scale)

    def _with(self, codes: Any, scales: NDArray[Any], block: Shape) -> "QuantizedArray":
        return QuantizedArray(codes, scales, block, self._tensor_scale)

    @property
    def T(self) -> "QuantizedArray":
        """With the axes in reverse order."""
        return self.transpose()

    def transpose(self, *axes: int | Sequence[int] | None) -> "QuantizedArray":
        """With the axes in this order, as in NumPy. The blocks turn with them."""
        order: Any = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if order is None else order
        if len(order := normalize_axis_tuple(order, self.ndim, "axes")) != self.ndim:
            raise ValueError(f"axes must name each of the {self.ndim} axes once, not {order}")
        return _made_of(self._parts.transposed(order))

    def reshape(self, shape: int | Sequence[int], *sizes: int) -> "QuantizedArray":
        """In C order, as in NumPy. Items that share a scale must still form a block."""
        given: Any = (shape, *sizes) if sizes else shape
        checked = np.broadcast_to(np.False_, self.shape).reshape(given).shape
        return _made_of(self._parts.reshaped(checked))

    @property
    def slice(self) -> "_Slicer":
        """`qa.slice[key]` is `qa[key]`, still quantized. A block may be trimmed, but not split."""
        return _Slicer(self._parts)

    def dequantize(
        self, dtype: DTypeLike = np.float32, out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Codes times scales: exact in float64, else in float32 and then rounded to `dtype`."""
        dtype = as_dtype(dtype)
        if native(dtype) not in WIDE_FLOATS:
            raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, not {dtype}")
        source, codes = self, self._codes
        if out is None:
            out = np.empty(self.shape, dtype, "F" if self._is_in_fortran_order else "C")
        else:
            check_out(out, self.shape, dtype)
            if np.may_share_memory(out, storage(codes)) or np.may_share_memory(out, self._scales):
                copy: Any = storage(codes).copy()
                copy = codes._replace(stream=copy) if isinstance(codes, PackedCodes) else copy
                source = self._with(copy, self._scales.copy(), self._block)
        if out.flags.fnc and (self._is_in_fortran_order or not isinstance(codes, PackedCodes)):
            flat_scaled(source.T).write_to(FlatArray(np.asarray(out).T))
        else:
            flat_scaled(source).write_to(FlatArray(np.asarray(out)))
        return out

    def requantize(
        self,
        dtype: DTypeLike,
        *,
        scale_rounding: ScaleRounding | None = None,
        search: bool = False,
    ) -> "QuantizedArray":
        """In another format with the same blocks and type of scale, or in a named scheme.

        Every finite value is kept exactly where the new format has all the old one's values, as
        from fp4 to fp8, or has them but for the bias, as from fp8_e4m3fn to fp8_e4m3fnuz.
        Otherwise values are rounded again. `scale_rounding` and `search` are then as in `quantize`,
        but the default here is "ceil", which never clips.
        """
        source, target = code_format(self._codes.dtype), format_or_scheme(dtype)
        scaling = self._block, self._scales.dtype
        scheme = requantizing_scheme(target, *scaling, scale_rounding, search)
        if keeps_values(source, self.shape, *scaling, scheme):
            scales = rescaled(self._scales, source, scheme.format)
            return self._with(recoded(self._codes, scheme.format), scales, self._block)
        block = scheme.block_for(self.shape)
        codes, scales, tensor_scale = encode_all(flat_scaled(self), block, scheme)
        return QuantizedArray(codes, scales, block, tensor_scale)  # type: ignore[arg-type]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        """One item is true unless it is zero. Otherwise this says whether there are any rows."""
        return bool(self.dequantize(FLOAT64) if self.size == 1 else len(self))

    def __eq__(self, other: object) -> bool:
        """Python's default would answer False for equal values."""
        holds_numbers = isinstance(other, Number | list | tuple) or hasattr(other, "__array__")
        if holds_numbers and other is not self:
            raise TypeError(_NOT_AN_ARRAY)
        return NotImplemented

    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Any:
        """What `dequantize()[key]` gives, at the cost of those items alone."""
        parts = self._codes, self._scales, self._block
        found = picked_values(*parts, key, lambda *picked: self._with(*picked).dequantize())
        return self.dequantize()[key] if found is None else found[()]

    def __matmul__(self, other: "ArrayLike | QuantizedArray") -> Any:
        right = other._parts if isinstance(other, QuantizedArray) else as_array(other)
        return product(self._parts, right)

    def __rmatmul__(self, other: ArrayLike) -> Any:
        return product(as_array(other), self._parts)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(_NOT_AN_ARRAY)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Dask asks for `chunks` as it wraps an array, whose values it would label as fp8."""
            if name == "chunks":
                raise TypeError(_NOT_AN_ARRAY)
            return object.__getattribute__(self, name)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        """NumPy's functions run as usual, but for two that turn any error into the answer False."""
        if function in (np.array_equal, np.array_equiv):
            raise TypeError(_NOT_AN_ARRAY)
        others = [each for each in types if not issubclass(each, QuantizedArray)]
        return np.empty(0).__array_function__(function, others, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        second_level = () if self._tensor_scale is None else (self._tensor_scale,)
        return QuantizedArray, (self._codes, self._scales, self._block, *second_level)

    def __repr__(self) -> str:
        second_level = (
            "" if self._tensor_scale is None else f", tensor_scale={self._tensor_scale:g}"
        )
        return (
            f"<QuantizedArray of {self._codes.dtype}, shape={self.shape}, block={self._block}, "
            f"{self._scales.dtype} scales{second_level}>"
        )


class _Slicer:
    __iter__ = None  # or Python would try each index in turn

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def __getitem__(self, key: Any) -> QuantizedArray:
        return _made_of(sliced(self._parts, key))


def _made_of(parts: Parts) -> QuantizedArray:
    return QuantizedArray(*parts)  # type: ignore[arg-type]


def flat_scaled(array: QuantizedArray) -> FlatScaled:
    return array._parts.flat()


def quantize(
    x: ArrayLike,
    dtype: DTypeLike,
    *,
    axis: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    scale_dtype: DTypeLike | None = None,
    scale_rounding: ScaleRounding | None = None,
    max_value: float | None = None,
    scales: ArrayLike | None = None,
    rounding: Rounding | None = None,
    rng: Any = None,
    nan_policy: NanPolicy = "propagate",
    search: bool = False,
    tensor_scale: ArrayLike | None = None,
    arithmetic: Arithmetic = "divide",
    min_absmax: float | None = None,
) -> QuantizedArray:
    """Divide each block of `x` by a scale, and round to `dtype`, a format of 8, 6 or 4 bits.

    `dtype` may instead name a scheme, which fixes the block and the type of scale: "mxfp4",
    "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8", "mxfp8_e5m2" or "nvfp4". The last has a second level, which
    is found from all of `x` unless `tensor_scale` gives it.

    The block is the whole array unless `axis` or `block` says otherwise. `axis` is kept, so
    `axis=0` gives a scale for each row. `block` gives the sizes along the trailing axes.

    A scale takes its block's largest finite magnitude to `max_value`, by default the format's
    largest. `scale_dtype` is float32 by default. With fp8_e8m0fnu a scale is a power of two, and
    `scale_rounding` is "floor" (the default, as in OCP MX, which may clip), "ceil" (which never
    does) or "even" (which is "floor" after rounding the magnitude to the format's precision).
    `search` tries scales near that one, and gives each block the one with the least squared error.
    `scales` supplies them instead; they are rounded to `scale_dtype`.

    `min_absmax` is a floor under each block's largest magnitude. `arithmetic="multiply"` rounds
    x * (max_value / that magnitude) in float32, as many GPU kernels do, in place of x / scale.
    docs/gpu-quantizers.md has the other choices, and the recipes of some libraries.

    `rounding` and `rng` are as in `convert`. Finite values saturate, and a NaN or Inf spoils only
    its own item. fp6 and fp4 have no NaN, so there it makes the scale of its whole block NaN.
    `nan_policy="raise"` makes any NaN in the result a ValueError.
    """
    array = as_array(x)
    is_plain = scales is None and max_value is None and rounding is None and tensor_scale is None
    is_plain = is_plain and arithmetic == "divide" and min_absmax is None
    is_plain = is_plain and nan_policy == "propagate" and not search
    blocks_and_scales = axis, block, scale_dtype, scale_rounding
    if is_plain and (quick := quickly_encoded(array, dtype, *blocks_and_scales)):
        result = object.__new__(QuantizedArray)
        result._codes, result._scales, result._block, result._tensor_scale = *quick, None
        return result
    choices = scale_rounding, max_value, scales, rounding, nan_policy, search, tensor_scale
    scheme = scheme_of(dtype, axis, block, scale_dtype, *choices, arithmetic, min_absmax)
    block, given, flat = scheme.block_for(array.shape), None, FlatArray(array)
    if scales is not None:
        given = scheme.stored_scales(scales)
        check_scales_shape(given.shape, array.shape, block)
        if not scheme.format.has_nan:
            given = spoiled(working_dtype(flat.dtype), given, measure_all(flat, block, scheme))

    if rounding == "stochastic":  # its random bits follow C order
        codes, found, second_level = encode_all(flat, block, scheme, given, (random_key(rng), 0))
    elif array.flags.fnc and not scheme.format.is_narrow:
        given = None if given is None else given.T
        encoded = encode_all(FlatArray(array.T), block[::-1], scheme, given)
        codes, found, second_level = encoded.unpacked_codes().T, encoded.scales.T, None
    else:
        codes, found, second_level = encode_all(flat, block, scheme, given)
    scheme.check_nan(array, codes, found)
    return QuantizedArray(codes, found, block, second_level)  # type: ignore[arg-type]


def error_report(x: ArrayLike, qa: QuantizedArray | ArrayLike) -> ErrorReport:
    """How far `qa`, dequantized to float32, is from `x`. It may be a plain array too."""
    return errors_between(as_array(x), qa).report()


def errors_between(array: NDArray[Any], qa: QuantizedArray | ArrayLike) -> Errors:
    if not isinstance(qa, QuantizedArray):
        comparison = Comparison(FlatArray(array), FlatArray(as_array(qa)), needs_spread=False)
    elif array.flags.fnc and qa._is_in_fortran_order and array.shape == qa.shape:
        comparison = Comparison(FlatArray(array.T), flat_scaled(qa.T))
    else:
        comparison = Comparison(FlatArray(array), flat_scaled(qa))
    with DefaultModes():
        return reduce(Errors.joined, comparison.tiling.map(comparison.errors), Errors())
