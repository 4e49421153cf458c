"""A slow model of the matrix units, in exact fractions, one result at a time.

It shares nothing with the package, not even the table of parameters.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reference import SPECS

INF = math.inf
TOWARD_ZERO, DOWNWARD = math.trunc, math.floor
OCP, FNUZ = ("e4m3fn", "e5m2"), ("e4m3fnuz", "e5m2fnuz")


class Rule(NamedTuple):
    formats: tuple
    step: int
    w: int
    v: int
    d: float
    r: float
    direction: object = TOWARD_ZERO
    nan: int = 0x7FFFFFFF
    groups: tuple = ()
    group_direction: object = None

    @property
    def specs(self):
        return [SPECS[suffix] for suffix in self.formats]


EVEN_AND_ODD, FOURS = (slice(0, 16, 2), slice(1, 16, 2)), (slice(0, 4), slice(4, 8))
RULES = {
    "gfx940": Rule(FNUZ, 16, 24, 32, 25, 31, DOWNWARD, 0xFFC00000, EVEN_AND_ODD, TOWARD_ZERO),
    "gfx12": Rule(OCP, 8, 24, 26, 24, INF, DOWNWARD, 0xFFC00A3D, FOURS, DOWNWARD),
    "sm89": Rule(OCP, 16, 13, 13, INF, 13),
    "sm90": Rule(OCP, 32, 13, 13, INF, 13),
    "sm100_mma_sync": Rule(OCP, 32, 25, 25, INF, 23),
    "sm100_tcgen05": Rule(OCP, 32, 25, 25, INF, 23),
}


def value_of(bits):
    with np.errstate(invalid="ignore"):
        return float(np.uint32(bits).view(np.float32))


def exponent(number, least=-126):
    """The floor of log2, but at least `least`. The denominator must be a power of two."""
    top, bottom = number.as_integer_ratio()
    return max(top.bit_length() - bottom.bit_length(), least) if top else -INF


def cut(number, place, direction):
    if not math.isfinite(place):
        return Fraction(number)
    unit = Fraction(2) ** place
    return direction(Fraction(number) / unit) * unit


def bits_of(number, nan):
    """The bits of the number, rounded to the nearest even float32. A Fraction of zero gives +0."""
    if number != number:
        return nan
    if isinstance(number, Fraction) and number:
        number = math.copysign(cut(number, exponent(number) - 23, round), number)
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.uint32))


def add_products(unit, products, accumulator):
    """`products` are pairs of a value and an exponent, and the accumulator is bits."""
    rule, c = RULES[unit], value_of(accumulator)
    plain = sum(value for value, _ in products)
    if unit == "gfx12" and math.isnan(c) and not math.isnan(plain):
        return accumulator | 0x400000
    if not math.isfinite(plain + c):
        return bits_of(plain + c, rule.nan)

    p, a = max(each for _, each in products), exponent(c)
    u = max(p - rule.w, a - rule.v)
    terms = [value for value, _ in products]
    if rule.groups:
        terms = []
        for group in (products[each] for each in rule.groups):
            place = max(each for _, each in group) - rule.w
            terms.append(sum(cut(value, place, rule.group_direction) for value, _ in group))
    if unit == "gfx940":
        terms = [sum(cut(term, p - rule.w, rule.direction) for term in terms)]
    total = sum(cut(term, u, rule.direction) for term in [*terms, 0 if a < p - rule.d else c])
    return bits_of(cut(total, exponent(total) - rule.r, rule.direction), rule.nan)


def multiply_add(scale, factor, term, nan):
    """`scale * factor + term`, rounded once. The operands and the result are bits of float32."""
    s, x, t = map(value_of, (scale, factor, term))
    if not (math.isfinite(s * x + t) and s * x):
        return bits_of(s * x + t, nan)
    return bits_of(Fraction(s) * Fraction(x) + Fraction(t), nan)


def factors(unit, line):
    spec = SPECS[line.dtype.name.removeprefix("fp8_")]
    least = -14 if unit == "sm100_mma_sync" else 1 - spec.bias
    values = spec.decode(line).tolist()
    return [(x, exponent(x, least) if math.isfinite(x) else 0) for x in values]


def dot(unit, row, column, accumulator=0):
    rule = RULES[unit]
    pairs = zip(factors(unit, row), factors(unit, column), strict=True)
    products = [(x * y, e + f) for (x, e), (y, f) in pairs]
    products += [(0.0, -INF)] * (-len(products) % rule.step)
    for start in range(0, len(products), rule.step):
        step = products[start : start + rule.step]
        if unit == "sm100_mma_sync":
            first = add_products(unit, step[0::4] + step[1::4], 0)
            outcome = add_products(unit, step[2::4] + step[3::4], first)
            accumulator = multiply_add(0x3F800000, outcome, accumulator, rule.nan)
        else:
            accumulator = add_products(unit, step, accumulator)
    return accumulator


def matmul(unit, a, b, c, chunk=None, scale_a=1, scale_b=1):
    """The bits of the result. `c` is float32, and so are any scales."""
    result = np.array(np.broadcast_to(c, (len(a), b.shape[1]))).view(np.uint32)
    starts = range(0, len(b), chunk or 1)
    scale_a = np.broadcast_to(np.float32(scale_a), (len(a), len(starts)))
    scale_b = np.broadcast_to(np.float32(scale_b), (len(starts), b.shape[1]))
    for i, j in np.ndindex(result.shape):
        total = int(result[i, j])
        if chunk:
            for g, k in enumerate(starts):
                with np.errstate(all="ignore"):
                    scale = (scale_a[i, g] * scale_b[g, j]).view(np.uint32)
                partial = dot(unit, a[i, k : k + chunk], b[k : k + chunk, j])
                total = multiply_add(scale, partial, total, RULES[unit].nan)
        else:
            total = dot(unit, a[i], b[:, j], total)
        result[i, j] = total
    return result
