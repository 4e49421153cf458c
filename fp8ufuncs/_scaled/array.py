"""Quantized arrays in memory."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, reduce
from numbers import Number
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.known_dtypes import WIDE_FLOATS, Descriptor, as_array, as_dtype, check_out
from .._base.modes import Rounding, random_key
from .._native.engine import DefaultModes
from .accuracy import Comparison, ErrorReport, Errors
from .blocks import Shape, check_scales_shape, full_block
from .decoding import FlatScaled
from .encoding import OnePiece, encode_all
from .flat import FLOAT32, FLOAT64, FlatArray, native
from .products import product
from .requantizing import keeps_values, recoder, requantizing_scheme, rescaled
from .scheme import NanPolicy, ScaleRounding, code_format, scale_type, scheme_of

_NOT_AN_ARRAY = "a QuantizedArray is not an array: use .dequantize(), or .codes and .scales"


class QuantizedArray:
    """fp8 `codes`, each of which stands for its value times the scale of its block.

    `block` gives the sizes along the trailing axes. `scales` has an axis for each of the codes',
    and is float32, bfloat16, float16 or fp8_e8m0fnu; float64 is rounded to float32.
    Neither array is copied.
    """

    __module__ = "fp8ufuncs"
    __slots__ = ("_block", "_codes", "_scales")
    __array_ufunc__ = None

    def __init__(self, codes: ArrayLike, scales: ArrayLike, block: int | Sequence[int]) -> None:
        self._codes, self._scales = as_array(codes), as_array(scales)
        code_format(self._codes.dtype)
        dtype = native(self._scales.dtype)
        dtype = FLOAT32 if dtype == FLOAT64 else scale_type(dtype)
        if self._scales.dtype != dtype:
            with DefaultModes():
                self._scales = self._scales.astype(dtype)
        self._block = full_block(self._codes.shape, block)
        check_scales_shape(self._scales.shape, self._codes.shape, self._block)

    @property
    def codes(self) -> NDArray[Any]:
        return self._codes

    @property
    def scales(self) -> NDArray[Any]:
        return self._scales

    @property
    def block(self) -> Shape:
        return self._block

    @property
    def shape(self) -> Shape:
        return self._codes.shape

    @property
    def ndim(self) -> int:
        return self._codes.ndim

    @property
    def size(self) -> int:
        return self._codes.size

    @property
    def nbytes(self) -> int:
        """Of the codes and the scales."""
        return self._codes.nbytes + self._scales.nbytes

    def dequantize(
        self, dtype: DTypeLike = np.float32, out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Codes times scales: exact in float64, else in float32 and then rounded to `dtype`."""
        dtype = as_dtype(dtype)
        if native(dtype) not in WIDE_FLOATS:
            raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, not {dtype}")
        source = self
        if out is None:
            out = np.empty(self.shape, dtype, "F" if self._codes.flags.fnc else "C")
        else:
            check_out(out, self.shape, dtype)
            if np.may_share_memory(out, self._codes) or np.may_share_memory(out, self._scales):
                source = QuantizedArray(self._codes.copy(), self._scales.copy(), self._block)
        if out.flags.fnc:
            flat_scaled(_transposed(source)).write_to(FlatArray(np.asarray(out).T))
        else:
            flat_scaled(source).write_to(FlatArray(np.asarray(out)))
        return out

    def requantize(
        self, dtype: DTypeLike, *, scale_rounding: ScaleRounding | None = None
    ) -> "QuantizedArray":
        """In another format, with the same blocks and type of scale.

        Where the new format has the same mantissa and no fewer numbers, as from fp8_e4m3fn to
        fp8_e4m3fnuz, every finite value is kept exactly. Otherwise values are rounded again.
        `scale_rounding` is as in `quantize`, but its default here is "ceil", which never clips.
        """
        source, target = code_format(self._codes.dtype), code_format(as_dtype(dtype))
        scheme = requantizing_scheme(target, self._block, self._scales.dtype, scale_rounding)
        if not keeps_values(source, target):
            return QuantizedArray(*encode_all(flat_scaled(self), self._block, scheme), self._block)
        codes, _ = recoder(source, target).convert(self._codes)
        return QuantizedArray(codes, rescaled(self._scales, source, target), self._block)

    def __len__(self) -> int:
        return len(self._codes)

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
        codes = np.asarray(self._codes[key])
        rows = _rows(key, self.shape)
        if rows is None and 2 * codes.size > self.size:  # cheaper than a scale for each item
            return self.dequantize()[key]
        if rows is not None:
            scales = self._scales[rows // self._block[0]]
            block = self._block[1:]
        else:
            indexes = np.indices(self.shape, sparse=True)
            places = [np.broadcast_to(axis, self.shape)[key] for axis in indexes]
            scales = self._scales[tuple(map(np.floor_divide, places, self._block))]
            scales, block = np.broadcast_to(scales, codes.shape), ()
        return QuantizedArray(codes, scales, block).dequantize()[()]

    def __matmul__(self, other: ArrayLike) -> Any:
        return product(flat_scaled(self), self._codes, as_array(other))

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(_NOT_AN_ARRAY)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        """NumPy's functions run as usual, but for two that turn any error into the answer False."""
        if function in (np.array_equal, np.array_equiv):
            raise TypeError(_NOT_AN_ARRAY)
        others = [each for each in types if not issubclass(each, QuantizedArray)]
        return np.empty(0).__array_function__(function, others, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return QuantizedArray, (self._codes, self._scales, self._block)

    def __repr__(self) -> str:
        return (
            f"<QuantizedArray of {self._codes.dtype}, shape={self.shape}, block={self._block}, "
            f"{self._scales.dtype} scales>"
        )


def flat_scaled(array: QuantizedArray) -> FlatScaled:
    return FlatScaled(FlatArray(array.codes), FlatArray(array.scales), array.block)


def _transposed(array: QuantizedArray) -> QuantizedArray:
    return QuantizedArray(array.codes.T, array.scales.T, array.block[::-1])


def _rows(key: Any, shape: Shape) -> Any:
    """The indexes that a valid key picks, if it is for the first axis alone."""
    if isinstance(key, slice):
        return np.arange(*key.indices(shape[0]))
    if isinstance(key, tuple) or (index := np.asarray(key)).dtype.kind not in "iub":
        return None
    if index.dtype == bool:
        return np.flatnonzero(index) if index.ndim == 1 else None
    return index.astype(np.intp) % max(shape[0], 1)


def quantize(
    x: ArrayLike,
    dtype: DTypeLike,
    *,
    axis: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    scale_dtype: DTypeLike = np.float32,
    scale_rounding: ScaleRounding | None = None,
    max_value: float | None = None,
    scales: ArrayLike | None = None,
    rounding: Rounding | None = None,
    rng: Any = None,
    nan_policy: NanPolicy = "propagate",
) -> QuantizedArray:
    """Divide each block of `x` by a scale, and round to the fp8 `dtype`.

    The block is the whole array unless `axis` or `block` says otherwise. `axis` is kept, so
    `axis=0` gives a scale for each row. `block` gives the sizes along the trailing axes.

    A scale takes its block's largest finite magnitude to `max_value`, by default the format's
    largest. With `scale_dtype=fp8_e8m0fnu` it is a power of two: `scale_rounding` is "floor"
    (the default, as in OCP MX, which may clip) or "ceil" (which never does).
    `scales` supplies them instead; they are rounded to `scale_dtype`.

    `rounding` and `rng` are as in `convert`. Finite values saturate, and a NaN or Inf spoils only
    its own item. `nan_policy="raise"` makes any NaN in the result a ValueError.
    """
    array = as_array(x)
    if scales is None and max_value is None and rounding is None and nan_policy == "propagate":
        quick = _quickly(array, dtype, axis, block, scale_dtype, scale_rounding)
        if quick is not None:
            return quick
    scheme = scheme_of(
        dtype, axis, block, scale_dtype, scale_rounding, max_value, scales, rounding, nan_policy
    )
    block, given = scheme.block_for(array.shape), None
    if scales is not None:
        given = scheme.stored_scales(scales)
        check_scales_shape(given.shape, array.shape, block)

    if rounding == "stochastic":  # its random bits follow C order
        codes, found = encode_all(FlatArray(array), block, scheme, given, (random_key(rng), 0))
    elif array.flags.fnc:
        given = None if given is None else given.T
        codes, found = encode_all(FlatArray(array.T), block[::-1], scheme, given)
        codes, found = codes.T, found.T
    else:
        codes, found = encode_all(FlatArray(array), block, scheme, given)
    scheme.check_nan(array, codes)
    return QuantizedArray(codes, found, block)


def _quickly(
    array: NDArray[Any], dtype: Any, axis: Any, block: Any, *scaling: Any
) -> QuantizedArray | None:
    """For a small array, checking the arguments again would take most of the time."""
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned) or type(axis) is tuple:
        return None
    sizes = block if type(block) is tuple else (block,)
    try:
        plan = _one_piece(array.shape, array.dtype, dtype, axis, *scaling, sizes is block, *sizes)
    except TypeError:  # an argument is wrong, or is one such as a list that no cache can hold
        return None
    if not plan or not (found := plan.encode(array)):
        return None
    result = object.__new__(QuantizedArray)
    (result._codes, result._scales), result._block = found, plan.block
    return result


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
    scheme = scheme_of(
        dtype, axis, block, scale_dtype, scale_rounding, None, None, None, "propagate"
    )
    return OnePiece(shape, wide, scheme) if wide in WIDE_FLOATS else None


def error_report(x: ArrayLike, qa: QuantizedArray | ArrayLike) -> ErrorReport:
    """How far `qa`, dequantized to float32, is from `x`. It may be a plain array too."""
    array = as_array(x)
    if not isinstance(qa, QuantizedArray):
        comparison = Comparison(FlatArray(array), FlatArray(as_array(qa)), needs_spread=False)
    elif array.flags.fnc and qa.codes.flags.fnc and array.shape == qa.shape:
        comparison = Comparison(FlatArray(array.T), flat_scaled(_transposed(qa)))
    else:
        comparison = Comparison(FlatArray(array), flat_scaled(qa))
    with DefaultModes():
        return reduce(Errors.joined, comparison.tiling.map(comparison.errors), Errors()).report()
