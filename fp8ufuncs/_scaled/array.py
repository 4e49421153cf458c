"""`QuantizedArray`, and the functions that make one from an array and measure its error."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn, SupportsFloat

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
from .packed import Codes, PackedCodes, storage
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
    """An array that is stored as floats of 8, 6 or 4 bits, with a scale for each block of them.

    The small floats are the *codes*. A *block* is a rectangle of items that share one *scale*, and
    the value of an item is its code times that scale. ``quantize`` and ``load`` make these arrays.
    Call the class itself only if you have the parts already, as from a GPU kernel.

    These operators work:

    - ``qa[key]`` gives the values of some items as float32, for any index that NumPy takes.
      ``qa.slice[key]`` gives the same items as a ``QuantizedArray``.
    - ``qa @ x``, ``x @ qa`` and ``qa @ qb`` multiply as ``np.matmul`` does, and give a NumPy array.
      It is float32, unless ``x`` has a wider type.
    - ``len(qa)`` and iteration go along the first axis, as in NumPy.

    Other arithmetic, ``==`` with numbers or arrays, NumPy's ufuncs and ``np.asarray`` raise a
    TypeError, so that codes are never mistaken for values. Call ``dequantize`` first.

    Parameters
    ----------
    codes : array_like
        An array of an fp8, fp6 or fp4 dtype other than ``fp8_e8m0fnu``. fp8 codes are not copied.
        Narrower codes are packed into a new array.
    scales : array_like
        One scale for each block, in an array with as many axes as ``codes``. They are float32,
        bfloat16, float16 or ``fp8_e8m0fnu``, and are not copied. float64 is rounded to float32.
        With a ``tensor_scale``, they may also be ``fp8_e4m3fn``.
    block : int or sequence of ints
        The size of a block along the last axes. Along any axes before those, its size is 1. Blocks
        at the edges of the array may be partial.
    tensor_scale : float, optional
        One number that multiplies every scale, as in the scheme NVFP4. It is rounded to float32.

    Raises
    ------
    TypeError
        If ``codes`` or ``scales`` has another dtype, or ``block`` is not whole numbers.
    ValueError
        If the shapes of ``codes``, ``scales`` and ``block`` do not agree, or ``tensor_scale`` is
        not one finite number above zero.

    See Also
    --------
    quantize : Make a quantized array from values.
    concatenate, nearest, save : Join, search and store quantized arrays.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> codes = np.array([[1, 2], [3, 4]], f8.fp8_e4m3fn)
    >>> qa = f8.QuantizedArray(codes, np.array([[0.5], [100]], np.float32), block=(1, 2))
    >>> qa.dequantize().tolist()
    [[0.5, 1.0], [300.0, 400.0]]
    >>> qa[1].tolist()
    [300.0, 400.0]
    >>> (qa @ np.array([1, 1], np.float32)).tolist()
    [1.5, 700.0]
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
        self._codes: Codes = given
        if isinstance(given, np.ndarray) and narrow_format(given.dtype):
            self._codes = PackedCodes.of(FlatArray(given))

    @property
    def codes(self) -> NDArray[Any]:
        """The codes, which are the values before scaling, as an array with a byte for each item.

        fp6 and fp4 codes are stored packed, so each access unpacks them into a new read-only array.
        """
        if not isinstance(self._codes, PackedCodes):
            return self._codes
        codes = self._codes.unpacked()
        codes.flags.writeable = False
        return codes

    @property
    def packed(self) -> NDArray[np.uint8]:
        """The bytes that hold the codes, as a uint8 array.

        fp6 and fp4 codes are packed along the last axis, with the first code in the lowest bits.
        Each row is filled up to a whole byte with zeros.
        """
        if not isinstance(self._codes, PackedCodes):
            return self._codes.view(np.uint8)
        return (PackedCodes.of(self._codes.flat()) if self._is_swapped else self._codes).stream

    @property
    def scales(self) -> NDArray[Any]:
        """The scale of each block, in an array with as many axes as the codes have."""
        return self._scales

    @property
    def tensor_scale(self) -> np.float32 | None:
        """The number that multiplies every scale, as in NVFP4, or None if there is none."""
        with DefaultModes():
            return None if self._tensor_scale is None else np.float32(self._tensor_scale)

    @property
    def block(self) -> Shape:
        """The shape of a block of items that share one scale, with a size for every axis."""
        return self._block

    @property
    def dtype(self) -> Descriptor:
        """The dtype of the codes, such as ``fp8_e4m3fn``. It is not that of the values."""
        return self._codes.dtype

    @property
    def shape(self) -> Shape:
        """The number of items along each axis."""
        return self._codes.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The number of bytes that the packed codes, the scales and any tensor scale take."""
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

    def _with(self, codes: Any, scales: NDArray[Any], block: Shape) -> QuantizedArray:
        return QuantizedArray(codes, scales, block, self._tensor_scale)

    @property
    def T(self) -> QuantizedArray:
        """The same quantized array with its axes in reverse order, as ``transpose()`` gives it."""
        return self.transpose()

    def transpose(self, *axes: int | Sequence[int] | None) -> QuantizedArray:
        """Put the axes in another order, as NumPy does. No value changes.

        Parameters
        ----------
        *axes : ints or sequence of ints, optional
            The old axes in their new order. By default, the order is reversed.

        Returns
        -------
        QuantizedArray
            The array with its codes, its scales and its block all transposed. It shares memory with
            this one, except that packed codes are copied if their packed axis moves before the last
            two.

        Raises
        ------
        ValueError
            If ``axes`` does not name each axis exactly once.

        Examples
        --------
        >>> import numpy as np
        >>> import fp8ufuncs as f8
        >>> qa = f8.quantize(np.ones((2, 64)), f8.fp8_e4m3fn, axis=0)
        >>> qa.transpose(1, 0)
        <QuantizedArray of fp8_e4m3fn, shape=(64, 2), block=(64, 1), float32 scales>
        """
        order: Any = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if order is None else order
        if len(order := normalize_axis_tuple(order, self.ndim, "axes")) != self.ndim:
            raise ValueError(f"axes must name each of the {self.ndim} axes once, not {order}")
        return _made_of(self._parts.transposed(order))

    def reshape(self, shape: int | Sequence[int], *sizes: int) -> QuantizedArray:
        """Give the same items another shape, in C order, as NumPy does. No value changes.

        Parameters
        ----------
        shape : int or sequence of ints
            The new shape, or its first size. One size may be -1, and is then worked out.
        *sizes : ints
            The other sizes, if the shape is given as separate arguments.

        Returns
        -------
        QuantizedArray
            The array in the new shape, with a block that groups the same items as before.

        Raises
        ------
        ValueError
            If the new shape has another number of items, or the items that share a scale would no
            longer form a block. To get such a shape, dequantize, reshape and quantize again.

        Examples
        --------
        >>> import numpy as np
        >>> import fp8ufuncs as f8
        >>> qa = f8.quantize(np.ones((2, 64)), f8.fp8_e4m3fn, axis=0)
        >>> qa.reshape(2, 4, 16)
        <QuantizedArray of fp8_e4m3fn, shape=(2, 4, 16), block=(1, 4, 16), float32 scales>
        """
        given: Any = (shape, *sizes) if sizes else shape
        checked = np.broadcast_to(np.False_, self.shape).reshape(given).shape
        return _made_of(self._parts.reshaped(checked))

    @property
    def slice(self) -> _Slicer:
        """Picks items and keeps them quantized: ``qa.slice[key]`` has the values of ``qa[key]``.

        Along each axis, the key must stay within one block, or pick whole blocks of which only the
        last may be partial. Any other key raises a ValueError. Along an axis on which a block has
        one item, or all of them, any key works.
        """
        return _Slicer(self._parts)

    def dequantize(
        self, dtype: DTypeLike = np.float32, out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Multiply each code by its scale, to get the values as a NumPy array.

        Parameters
        ----------
        dtype : dtype or str, default numpy.float32
            float16, bfloat16, float32 or float64. In float64, the products are exact. For the other
            types, they are computed in float32 and then rounded.
        out : numpy.ndarray, optional
            An array of this shape and of the type ``dtype``, into which the values are written.

        Returns
        -------
        numpy.ndarray
            The values, in ``out`` if that was given.

        Raises
        ------
        TypeError
            If ``dtype`` is another type, or ``out`` does not have that dtype.
        ValueError
            If ``out`` has the wrong shape or is read-only.

        Warns
        -----
        RuntimeWarning
            If a value is too large for ``dtype``, and so becomes Inf.

        Examples
        --------
        >>> import fp8ufuncs as f8
        >>> f8.quantize([300, 7000], f8.fp8_e4m3fn).dequantize().tolist()
        [312.5, 7000.0]
        """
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
    ) -> QuantizedArray:
        """Convert to another format, or to a named scheme.

        If the blocks and the type of the scales stay the same, every finite value is kept exactly
        in two cases. One is that the new format has all the values of an fp4 or fp6 format, as from
        ``"mxfp4"`` to ``"mxfp8"``. The other is that it has the same mantissa and no fewer values,
        as from ``fp8_e4m3fn`` to ``fp8_e4m3fnuz``. Otherwise, the values are quantized again.

        Parameters
        ----------
        dtype : dtype or str
            The new format, which keeps the blocks and the type of the scales. It may also be the
            name of a scheme that has its own, such as ``"nvfp4"``, as in ``quantize``.
        scale_rounding : {"floor", "ceil", "even"}, optional
            How to choose new scales that are powers of two, as in ``quantize``. The default here is
            ``"ceil"``, which clips no value.
        search : bool, default False
            Whether to try several scales for each block that is quantized again, and keep the best.

        Returns
        -------
        QuantizedArray
            A new array of the same shape.

        Raises
        ------
        TypeError
            If ``dtype`` is neither a format that ``quantize`` takes nor the name of a scheme.
        ValueError
            If ``scale_rounding`` is none of the choices, or the scales are not ``fp8_e8m0fnu``.
        OverflowError
            If a new scale does not fit the type of the scales.

        Examples
        --------
        >>> import fp8ufuncs as f8
        >>> qa = f8.quantize([300, 7000], f8.fp8_e4m3fn)
        >>> qb = qa.requantize(f8.fp8_e4m3fnuz)
        >>> qb.codes.tolist(), qb.scales.tolist()
        ([10.0, 224.0], [31.25])
        >>> qb.dequantize().tolist() == qa.dequantize().tolist()
        True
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
        """An array of one item is true unless that is zero. Any other is true if it has rows."""
        return bool(self.dequantize(FLOAT64) if self.size == 1 else len(self))

    def __eq__(self, other: object) -> bool:
        """Refuses to compare with numbers, since Python's default is False for equal values."""
        holds_numbers = isinstance(other, Number | list | tuple) or hasattr(other, "__array__")
        if holds_numbers and other is not self:
            raise TypeError(_NOT_AN_ARRAY)
        return NotImplemented

    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Any:
        """Gives what `dequantize()[key]` would, but dequantizes only the items that are picked."""
        parts = self._codes, self._scales, self._block
        found = picked_values(*parts, key, lambda *picked: self._with(*picked).dequantize())
        return self.dequantize()[key] if found is None else found[()]

    def __matmul__(self, other: ArrayLike | QuantizedArray) -> Any:
        right = other._parts if isinstance(other, QuantizedArray) else as_array(other)
        return product(self._parts, right)

    def __rmatmul__(self, other: ArrayLike) -> Any:
        return product(as_array(other), self._parts)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(_NOT_AN_ARRAY)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Stops Dask, which asks for `chunks`, from wrapping this as an array of fp8."""
            if name == "chunks":
                raise TypeError(_NOT_AN_ARRAY)
            return object.__getattribute__(self, name)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        """Refuses the two NumPy functions that would turn our TypeError into the answer False."""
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
    """What `QuantizedArray.slice` returns. Indexing it gives a `QuantizedArray`."""

    __iter__ = None  # otherwise Python would iterate by trying each index in turn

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
    max_value: SupportsFloat | None = None,
    scales: ArrayLike | None = None,
    rounding: Rounding | None = None,
    rng: Any = None,
    nan_policy: NanPolicy = "propagate",
    search: bool = False,
    tensor_scale: ArrayLike | None = None,
    arithmetic: Arithmetic = "divide",
    min_absmax: float | None = None,
) -> QuantizedArray:
    """Scale an array into the range of a format of 8, 6 or 4 bits, and round it to that format.

    The array is cut into *blocks*, and each block gets a *scale*: its largest finite magnitude
    divided by the largest value of the format. Each value is divided by its scale and rounded,
    which gives its *code*. So a code times its scale is close to the original value. By default,
    the whole array is one block. Smaller blocks are more accurate, but need more scales.

    A finite value that is too large for its scale gets the largest code. In fp8, a NaN or Inf
    affects only its own item. fp6 and fp4 have no NaN, so there it makes its whole block NaN.

    Parameters
    ----------
    x : array_like
        The values, as floats of up to 64 bits or as integers. A torch tensor on the CPU is taken as
        it is.
    dtype : dtype or str
        The format of the codes, such as ``f8.fp8_e4m3fn`` or ``"e2m1fn"``. It may instead name a
        scheme, which also fixes the blocks and the type of the scales:

        - ``"mxfp8"``, ``"mxfp8_e5m2"``, ``"mxfp6_e2m3"``, ``"mxfp6_e3m2"`` and ``"mxfp4"`` have a
          power of two as the scale of every 32 values along the last axis.
        - ``"nvfp4"`` has fp4 codes, an fp8 scale for every 16 values along the last axis, and one
          *tensor scale* that multiplies all the scales.
    axis : int or sequence of ints, optional
        The axis or axes along which each index has its own scale. So ``axis=0`` gives a scale for
        each row of a matrix. Unlike the axis of a reduction, this is the axis that is kept.
    block : int or sequence of ints, optional
        The size of a block along the last axes, such as ``(128, 128)``. Blocks at the edges may be
        partial. Give either this or ``axis``.
    scale_dtype : dtype or str, optional
        The type of the scales: float32 (the default), bfloat16, float16, or ``fp8_e8m0fnu``, which
        holds only powers of two.
    scale_rounding : {"floor", "ceil", "even"}, optional
        How to choose scales of the type ``fp8_e8m0fnu``. ``"floor"`` is the default and the rule of
        the OCP MX standard, and may clip the largest values of a block. ``"ceil"`` gives the least
        scale that clips nothing. ``"even"`` is ``"floor"`` after the largest magnitude has been
        rounded to the precision of the format.
    max_value : float, optional
        The code to which a block's largest magnitude is scaled, if that is to be lower than the
        largest value of the format. No finite code is larger than this.
    scales : array_like, optional
        Scales to use in place of computed ones, such as those from calibration. There must be one
        for each block, in an array with as many axes as ``x``. They are rounded to ``scale_dtype``.
    rounding : str, optional
        How to round the codes: ``"nearest_even"`` (the default), ``"nearest_away"``,
        ``"toward_zero"``, ``"toward_positive"``, ``"toward_negative"`` or ``"stochastic"``.
        ``convert`` explains them.
    rng : int or numpy.random.Generator, optional
        The seed or generator for stochastic rounding, as in ``convert``.
    nan_policy : {"propagate", "raise"}, default "propagate"
        Whether a NaN in the result is allowed, or is an error.
    search : bool, default False
        Whether to try several scales for each block, and keep the one with the least squared
        error. This is slower, and cannot be combined with ``scales``, ``arithmetic`` or
        ``min_absmax``.
    tensor_scale : float, optional
        For ``"nvfp4"``, the tensor scale to use. By default, it is computed from all of ``x``.
    arithmetic : str, default "divide"
        The order of the float32 operations, for matching a GPU kernel bit for bit. If ``m`` is a
        block's largest magnitude and ``M`` is ``max_value``, the scale ``s`` and the value that is
        rounded to a code are:

        - ``"divide"``: ``m / M`` and ``x / s``.
        - ``"multiply"``: ``m / M`` and ``x * (M / m)``.
        - ``"multiply_inverted"``: ``1 / (M / m)`` and ``x * (M / m)``.
        - ``"reciprocal"``: ``m / M`` and ``x * (1 / s)``.
        - ``"reciprocal_twice"``: ``m * (1 / M)`` and ``x * (1 / s)``.
    min_absmax : float, optional
        A lower limit on each block's largest magnitude, which some GPU kernels apply.

    Returns
    -------
    QuantizedArray
        The codes, in the shape of ``x``, and their scales.

    Raises
    ------
    TypeError
        If ``x`` does not hold real numbers, or ``dtype`` or ``scale_dtype`` is none of the choices.
    ValueError
        If an argument is out of range or does not suit the shape of ``x``, two arguments contradict
        each other, or ``nan_policy`` is ``"raise"`` and the result would have a NaN.
    OverflowError
        If a value is too large for float32, or a scale is too large for ``scale_dtype``.

    Warns
    -----
    UserWarning
        If ``scales`` holds integers that look like the raw bytes of fp8 scales.

    See Also
    --------
    error_report : Measure what was lost.
    convert : Round to a format without any scale.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> x = np.array([[1, -7], [300, 7000]], np.float32)
    >>> qa = f8.quantize(x, f8.fp8_e4m3fn, axis=0)
    >>> qa.codes.tolist()
    [[64.0, -448.0], [20.0, 448.0]]
    >>> qa.scales.tolist()
    [[0.015625], [15.625]]
    >>> qa.dequantize().tolist()
    [[1.0, -7.0], [312.5, 7000.0]]
    >>> f8.quantize(np.ones((4, 64)), "mxfp4")
    <QuantizedArray of fp4_e2m1fn, shape=(4, 64), block=(1, 32), fp8_e8m0fnu scales>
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

    if rounding == "stochastic":  # random bits are dealt out in C order, so never transpose
        codes, found, second_level = encode_all(flat, block, scheme, given, (random_key(rng), 0))
    elif array.flags.fnc and not scheme.format.is_narrow:
        # The transpose of an array in Fortran order is contiguous, and so quicker to read.
        given = None if given is None else given.T
        encoded = encode_all(FlatArray(array.T), block[::-1], scheme, given)
        codes, found, second_level = encoded.unpacked_codes().T, encoded.scales.T, None
    else:
        codes, found, second_level = encode_all(flat, block, scheme, given)
    scheme.check_nan(array, codes, found)
    return QuantizedArray(codes, found, block, second_level)  # type: ignore[arg-type]


def error_report(x: ArrayLike, qa: QuantizedArray | ArrayLike) -> ErrorReport:
    """Measure how far the values of a quantized array are from the original ones.

    Parameters
    ----------
    x : array_like
        The original values.
    qa : QuantizedArray or array_like
        The values to compare with them, in the same shape. A ``QuantizedArray`` stands for its
        values as float32. A plain array, such as the result of ``convert``, is taken as it is.

    Returns
    -------
    ErrorReport
        The signal-to-noise ratio, the largest and the RMS error, and counts of the values that were
        clipped, became zero or are not finite.

    Raises
    ------
    ValueError
        If the two shapes differ.
    TypeError
        If either array does not hold real numbers, or ``x`` is a ``QuantizedArray``.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> x = np.array([0.001, 300, 7000], np.float32)
    >>> report = f8.error_report(x, f8.quantize(x, f8.fp8_e4m3fn))
    >>> report.max_error, report.flushed, round(report.snr_db, 1)
    (12.5, 1, 55.0)
    """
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
