"""The base class of the scalar types, and the first step in rounding a Python object to one."""

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self, SupportsFloat, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    # With Any as its width, an array of fp8 would pass for one of float32.
    from numpy._typing import _8Bit  # noqa: F401

_Items: TypeAlias = NDArray[Any] | list[Any] | tuple[Any, ...]
_Number: TypeAlias = SupportsFloat | SupportsIndex | str | bytes | None

# NumPy gives masked arrays of the kind "V" this fill value, and casts it when it unpickles them.
MASKED_FILL = b"???"


def _exact(compare: Callable[[Any, Any], Any]) -> Any:
    """Makes a method that compares the exact value, without rounding the other operand to fp8."""

    def method(self: "Float8", other: object) -> Any:
        if isinstance(other, Float8):
            other = float(other)
        if isinstance(other, int | float):
            return np.bool_(compare(float(self), other))
        return compare(np.float64(float(self)), other)

    return method


# codec.pyx derives each format's type from this class, and adds the byte that holds the code.
# It derives from np.floating because NumPy's Python functions look for NaN only in such types.
class Float8(np.floating["_8Bit"]):
    """A scalar of 8, 6 or 4 bits. It prints, hashes and compares as its exact value does."""

    __slots__ = ()

    @overload
    def __new__(cls, value: _Items, /) -> NDArray[Self]: ...  # type: ignore[misc, overload-overlap]
    @overload
    def __new__(cls, value: _Number = 0.0, /) -> Self: ...
    def __new__(cls, value: Any = 0.0, /) -> Any:
        """Round ``value`` to this format. As in NumPy, an array or a list gives an array."""
        array = np.array(value, dtype=cls)
        return array if array.ndim else array[()]

    # A subclass may pass its value on to this. If mypy saw it, it would ignore the overloads above.
    if not TYPE_CHECKING:

        def __init__(self, value: Any = 0.0, /) -> None:
            pass

    # This prints the exact value. The shortest text that reads back as 448 would be 450.
    def __str__(self) -> str:
        return str(float(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"

    def __format__(self, spec: str, /) -> str:
        return format(float(self), spec)

    def __hash__(self) -> int:
        value = float(self)
        return hash(value) if value == value else object.__hash__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (np.array(self), ())

    def __trunc__(self) -> int:
        return int(float(self))

    @overload
    def __round__(self, ndigits: None = None, /) -> int: ...
    @overload
    def __round__(self, ndigits: SupportsIndex, /) -> Self: ...
    def __round__(self, ndigits: SupportsIndex | None = None, /) -> Any:
        """Round to an int, or to ``ndigits`` decimal places and then to this format."""
        # NumPy's method would scale by a power of ten in fp8, where that may overflow.
        if ndigits is None:
            return round(float(self))
        return type(self)(round(float(self), ndigits))

    def is_integer(self) -> bool:
        """Say whether the value is a whole number.

        Returns
        -------
        bool
            True for a whole number. False for any other value, Inf and NaN included.

        Examples
        --------
        >>> import fp8ufuncs as f8
        >>> f8.fp8_e4m3fn(1.5).is_integer(), f8.fp8_e4m3fn(20.5).is_integer()  # 20.5 rounds to 20
        (False, True)
        """
        return float(self).is_integer()

    def as_integer_ratio(self) -> tuple[int, int]:
        """Give the exact value as a fraction in its lowest terms.

        Returns
        -------
        numerator, denominator : int
            The denominator is a positive power of two, or 1.

        Raises
        ------
        OverflowError
            If the value is Inf.
        ValueError
            If the value is NaN.

        Examples
        --------
        >>> import fp8ufuncs as f8
        >>> f8.fp8_e4m3fn(0.1).as_integer_ratio()
        (13, 128)
        """
        return float(self).as_integer_ratio()

    __eq__ = _exact(operator.eq)
    __ne__ = _exact(operator.ne)
    __lt__ = _exact(operator.lt)
    __le__ = _exact(operator.le)
    __gt__ = _exact(operator.gt)
    __ge__ = _exact(operator.ge)


def round_to_odd(value: Any) -> float:
    """A float that rounds to every fp8 format as `value` itself does.

    The nearest float may lie halfway between two fp8 values though `value` does not. A float whose
    last bit is odd never does, so an inexact value gets the odd one of its two neighbours.
    """
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bytes):
        value = math.nan if value == MASKED_FILL else value.decode()
    if value is None:
        return math.nan
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        raise ValueError("setting an array element with a sequence.")

    nearest = float(value)
    exact: Any = value
    if isinstance(value, str):
        exact = Decimal(value)
    elif isinstance(value, numbers.Integral):
        exact = int(value)
    elif not isinstance(value, numbers.Real | Decimal):
        return nearest
    if math.isnan(nearest) or exact == nearest or nearest / math.ulp(nearest) % 2 == 1:
        return nearest
    return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
