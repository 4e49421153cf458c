"""Python objects as floats that lose nothing that matters to fp8."""

import math
import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

# NumPy gives masked arrays of the kind "V" this fill value, and casts it when it unpickles them.
_MASKED_FILL = b"???"


def sticky_float(value: Any) -> float:
    """A float that rounds to every fp8 format as `value` itself does.

    The nearest float may be an fp8 tie though `value` is not. A float whose last bit is odd never
    is, so an inexact value gets the odd one of its two neighbours.
    """
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bytes):
        value = math.nan if value == _MASKED_FILL else value.decode()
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
