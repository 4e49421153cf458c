"""One account of what a kernel did, and the words for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.known_dtypes import DTYPES
from .._base.modes import ROUNDINGS, Overflow, Rounding
from .dump import IN_ORDER, ORDERS, VIAS
from .rules import OVERFLOWS, Flush
from .search import Candidate
from .values import counted


@dataclass(frozen=True)
class Explanation:
    """One way in which a kernel may have converted its inputs. ``diagnose`` returns these.

    The kernel rounded each input to ``via``, divided it by ``scale``, converted it to ``dtype``,
    and stored the resulting byte, which is called a code. An explanation prints as a sentence.
    Each parameter is also a read-only attribute.

    Parameters
    ----------
    dtype : numpy.dtype
        The format of the codes.
    rounding : str
        The rounding mode of the conversion, as in ``convert``.
    overflow : str
        The overflow mode of the conversion, as in ``convert``.
    flush_subnormals : bool
        Whether results that were subnormal then became zero.
    via : type or None
        The type to which the inputs were first rounded, such as ``np.float16``, or None.
    scale : float
        The power of two by which the inputs were divided. It is 1 if there was no scale.
    byte_order : tuple of ints
        Byte ``i`` of each 32-bit word, counted from the lowest, holds the code of that word's input
        ``byte_order[i]``. So ``(0, 1, 2, 3)`` means that the codes are in order.
    mismatches : int
        The number of codes that this does not explain.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> x = f8.edge_cases(f8.fp8_e5m2)
    >>> swapped = f8.convert(x, f8.fp8_e5m2, overflow="saturate").reshape(-1, 2)[:, ::-1]
    >>> best: f8.Explanation = f8.diagnose(x, swapped)[0]
    >>> print(best.dtype, best.overflow, best.byte_order, best.mismatches)
    fp8_e5m2 saturate (1, 0, 3, 2) 0
    """

    dtype: np.dtype[Any]
    rounding: Rounding
    overflow: Overflow
    flush_subnormals: bool
    via: type | None
    scale: float
    byte_order: tuple[int, ...]
    mismatches: int

    def __str__(self) -> str:
        # `diagnose` leaves a sentence that also says what it learnt from the rest of the data.
        if sentence := vars(self).get("_sentence"):
            return str(sentence)
        missed = counted(self.mismatches, "code")
        return f"A kernel that {_deeds(self)} leaves {missed} unexplained."


def explanation(candidate: Candidate, mismatches: int, frame: str) -> Explanation:
    """Makes the `Explanation` of a candidate. `frame` is its sentence, with {} for the steps."""
    via = VIAS[candidate.via]
    made = Explanation(
        DTYPES[candidate.fmt],
        ROUNDINGS[candidate.rounding],
        OVERFLOWS[candidate.overflow],
        candidate.flush != Flush.KEPT,
        via.dtype.type if via.dtype else None,
        2.0**candidate.exponent,
        ORDERS[candidate.order],
        mismatches,
    )
    deeds = _deeds(made, via.follows_scale, Flush(candidate.flush))
    vars(made)["_sentence"] = frame.format(deeds)
    return made


def listed(items: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _scale(scale: float) -> str:
    exponent = math.log2(scale)
    is_long = exponent.is_integer() and not -6 <= exponent <= 12
    return f"2^{exponent:.0f}" if is_long else f"{scale:g}"


_ZEROS = {Flush.SIGNED_ZERO: "zero", Flush.POSITIVE_ZERO: "+0"}


def _deeds(
    each: Explanation, via_follows_scale: bool = False, flush: Flush = Flush.SIGNED_ZERO
) -> str:
    before = [f"rounded to {np.dtype(each.via)}"] if each.via else []
    if each.scale != 1:
        before.insert(0 if via_follows_scale else 1, f"divided by {_scale(each.scale)}")
    steps = [
        *before,
        f"converted to {each.dtype} with {each.rounding} rounding and {each.overflow} overflow",
    ]
    if each.flush_subnormals:
        steps.append(f"flushed subnormal results to {_ZEROS[flush]}")
    if each.byte_order != IN_ORDER:
        steps.append(f"stored each word in the byte order {each.byte_order}")
    return ", then ".join(steps) + "," * (len(steps) > 1)


# For each field of a Candidate: its name in the report, and a function that describes its value.
TOPICS: dict[str, tuple[str, Callable[[Candidate], str]]] = {
    "format": ("the format", lambda each: each.fmt.name),
    "exponent": ("the scale", lambda each: f"a scale of {_scale(2.0**each.exponent)}"),
    "via": (
        "double rounding",
        lambda each: f"rounding via {VIAS[each.via].dtype or 'no other type'}",
    ),
    "order": ("the byte order", lambda each: f"the order {ORDERS[each.order]}"),
    "rounding": ("the rounding", lambda each: ROUNDINGS[each.rounding]),
    "overflow": ("the overflow", lambda each: OVERFLOWS[each.overflow]),
    "flush": ("flushing", lambda each: f"{'flushing' if each.flush else 'keeping'} subnormals"),
}
