"""Writes the docstring of each scalar type from the record of its format."""

import itertools

import numpy as np

from .._base.docstrings import examples, section, wrap
from .._base.formats import Format

_PARAMETERS = [
    (
        "value : float, int, str or array_like, default 0.0",
        "The number to round to this format. A list or an array is converted item by item.",
    )
]
_RAISES = [
    ("ValueError", "If ``value`` is text that is not a number."),
    ("TypeError", "If ``value`` is an object that ``float`` does not take."),
    ("OverflowError", "If ``value`` is an int that is too large even for float64."),
    ("FloatingPointError", "In place of a warning, if ``numpy.errstate`` asks for that."),
]
_SEE_ALSO = """See Also
--------
fp8ufuncs.convert : Convert with another rounding, or with another rule for overflow.
fp8ufuncs.quantize : Scale the values first, so that they fit the format's range."""


def describe(fmt: Format) -> str:
    use = (
        "Pass this type as a ``dtype``, or call it to make a scalar. The bits that stand for one "
        "value are called its code. An array takes a byte for each code"
    )
    use += f", and uses the low {fmt.bits} bits of it." if fmt.is_narrow else "."
    result = "A scalar, or an array of this dtype if ``value`` is a list or an array."
    parts = [
        _summary(fmt),
        wrap(use),
        "\n".join(f"- {name}: {fact}" for name, fact in _facts(fmt).items()),
        wrap(_cast_rules(fmt)),
        section("Parameters", _PARAMETERS),
        section("Returns", [(f"{fmt.name} or ndarray", result)]),
        section("Raises", _RAISES),
        _SEE_ALSO,
        _example(fmt),
    ]
    return "\n\n".join(parts)


def _summary(fmt: Format) -> str:
    if not fmt.signed:
        return f"A power of two in {fmt.bits} bits, with no sign, no mantissa and no zero."
    return (
        f"A float of {fmt.bits} bits: 1 for the sign, {fmt.exponent_bits} for the exponent and "
        f"{fmt.mantissa_bits} for the mantissa."
    )


def _facts(fmt: Format) -> dict[str, str]:
    values = fmt.values[: 2**fmt.bits]
    return {
        "Exponent bias": str(fmt.bias),
        "Largest value": repr(fmt.largest_value),
        "Least normal value": _power_of_two(fmt.least_exponent),
        "Least subnormal value": _power_of_two(fmt.unit_exponent) if fmt.signed else "none",
        "Codes of NaN": _list_codes(np.flatnonzero(np.isnan(values)).tolist()),
        "Codes of +Inf and -Inf": _list_codes(np.flatnonzero(np.isinf(values)).tolist()),
        "Code of -0": _list_codes([fmt.sign_bit] * fmt.signed_zero),
        "Name in ml_dtypes": f"``{fmt.foreign_name}``" if fmt.foreign_name else "none",
    }


def _power_of_two(exponent: int) -> str:
    return f"{2.0**exponent!r} (2^{exponent})"


def _list_codes(codes: list[int]) -> str:
    """Lists ascending codes in hexadecimal, and gives only the ends of a run."""
    runs = itertools.groupby(codes, lambda code: code - codes.index(code))
    ends = [sorted({min(run), max(run)}) for run in (list(group) for _, group in runs)]
    return " and ".join(" to ".join(f"0x{code:02X}" for code in each) for each in ends) or "none"


def _too_large(fmt: Format) -> tuple[str, float]:
    """What a positive value that is too large becomes, in words and as a number."""
    if fmt.has_inf:
        return "Inf of the same sign", np.inf
    if fmt.has_nan:
        return "NaN", np.nan
    return "the largest value of the same sign", fmt.largest_value


def _cast_rules(fmt: Format) -> str:
    tie = "to the even code" if fmt.signed else "up"
    rules = (
        f"A cast rounds once, to the nearest value, and a tie goes {tie}. A finite value that is "
        f"too large becomes {_too_large(fmt)[0]}, with NumPy's warning of overflow."
    )
    if not fmt.has_nan:
        invalid = "Inf also becomes the largest value, and NaN becomes a zero, each"
    elif not fmt.signed:
        invalid = "Inf, zero and negative values become NaN,"
    elif not fmt.has_inf:
        invalid = "Inf becomes NaN,"
    else:
        return rules
    return f"{rules} {invalid} with the warning of an invalid value."


def _example(fmt: Format) -> str:
    code = int(np.abs(fmt.values[: fmt.largest_code + 1] - 3.14).argmin())
    nearest, beyond = float(fmt.values[code]), _too_large(fmt)[1]
    return examples(
        f">>> f8.{fmt.name}(3.14)",
        f"{fmt.name}({nearest})",
        '>>> with np.errstate(over="ignore"):',
        f"...     q = np.array([1, 3.14, 1e39]).astype(f8.{fmt.name})",
        ">>> q.tolist()",
        str([1.0, nearest, beyond]),
        ">>> hex(q.view(np.uint8)[1])",
        repr(hex(code)),
    )
