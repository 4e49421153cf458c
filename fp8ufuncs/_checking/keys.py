"""A *key* is an input, shortened to the bits that can affect its conversion to one of our formats.

It has a float64's sign, its exponent, five bits of its mantissa, and one bit that says whether any
other was set. That is enough to round to four mantissa bits in any mode. A million inputs have
only a few thousand different keys, and dividing a key by a power of two is a subtraction.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Keys: TypeAlias = NDArray[np.int32]

BINADE = 64  # the keys from one power of two to the next
ONE, INFINITY, SIGN = 1023 * BINADE, 2047 * BINADE, 2048 * BINADE
_LOST_BITS = 46
# A key this far from 1 is beyond every format at every scale, and can still be divided by any.
_FARTHEST = 600 * BINADE


def keys_of(x: NDArray[np.float64]) -> Keys:
    bits = x.view(np.uint64)
    keys = (bits >> _LOST_BITS).astype(np.int32)
    keys |= (bits << 64 - _LOST_BITS) != 0
    magnitudes = keys & SIGN - 1
    if (is_far := is_scalable(keys) & (np.abs(magnitudes - ONE) > _FARTHEST)).any():
        far = magnitudes[is_far]
        keys[is_far] += far.clip(ONE - _FARTHEST, ONE + _FARTHEST) - far
    return keys


def is_scalable(keys: Keys) -> NDArray[np.bool_]:
    """Whether a scale changes each key. It changes all but those of zero, Inf and NaN."""
    magnitudes = keys & SIGN - 1
    return (magnitudes > 0) & (magnitudes < INFINITY)


def divided(keys: Keys, exponents: Any) -> Keys:
    """The keys of the values divided by 2 to these powers, which broadcast."""
    result: Keys = keys - is_scalable(keys) * np.asarray(exponents * BINADE, np.int32)
    return result
