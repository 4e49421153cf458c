"""What the scalar types have in common, and Python objects on their way to becoming one."""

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
    def method(self: "Float8", other: object) -> Any:
        if isinstance(other, Float8):
            other = float(other)
        if isinstance(other, int | float):
            return np.bool_(compare(float(self), other))
        return compare(np.float64(float(self)), other)

    return method


# `codec` derives each type from this, and adds its byte.
# Under np.floating, NumPy's Python-level functions know to look for NaN.
class Float8(np.floating["_8Bit"]):
    __slots__ = ()

    @overload
    def __new__(cls, value: _Items, /) -> NDArray[Self]: ...  # type: ignore[misc, overload-overlap]
    @overload
    def __new__(cls, value: _Number = 0.0, /) -> Self: ...
    def __new__(cls, value: Any = 0.0, /) -> Any:
        """As with NumPy's own scalar types, an array or a list gives an array."""
        array = np.array(value, dtype=cls)
        return array if array.ndim else array[()]

    # A subclass may pass its value on to this. If mypy saw it, it would ignore the overloads above.
    if not TYPE_CHECKING:

        def __init__(self, value: Any = 0.0, /) -> None:
            pass

    # The exact value: the shortest text that rounds to 448 is 450.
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
        # NumPy's own would scale by a power of ten in fp8, where that may overflow.
        if ndigits is None:
            return round(float(self))
        return type(self)(round(float(self), ndigits))

    def is_integer(self) -> bool:
        return float(self).is_integer()

    def as_integer_ratio(self) -> tuple[int, int]:
        return float(self).as_integer_ratio()

    __eq__ = _exact(operator.eq)
    __ne__ = _exact(operator.ne)
    __lt__ = _exact(operator.lt)
    __le__ = _exact(operator.le)
    __gt__ = _exact(operator.gt)
    __ge__ = _exact(operator.ge)


def round_to_odd(value: Any) -> float:
    """A float that rounds to every fp8 format as `value` itself does.

    The nearest float may be an fp8 tie though `value` is not. A float whose last bit is odd never
    is, so an inexact value gets the odd one of its two neighbours.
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
