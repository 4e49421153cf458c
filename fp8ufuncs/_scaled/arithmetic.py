"""The choices for `arithmetic=`: the orders in which GPU kernels work out a scale and apply it.

They differ only in where they round, which changes a few codes or the last bit of a scale.
"""

from typing import Literal, NamedTuple, TypeAlias

Arithmetic: TypeAlias = Literal[
    "divide", "multiply", "multiply_inverted", "reciprocal", "reciprocal_twice"
]


class Order(NamedTuple):
    """Some fields of f8_scale_rule, which _kernels/parameters.h explains.

    If none is set, the value that is rounded to a code is x / (peak / max_value).
    """

    multiplies: bool = False
    factor_from_peak: bool = False
    inverts_factor: bool = False
    inverts_max_value: bool = False


ORDERS: dict[Arithmetic, Order] = {
    "divide": Order(),
    "multiply": Order(multiplies=True, factor_from_peak=True),
    "multiply_inverted": Order(multiplies=True, factor_from_peak=True, inverts_factor=True),
    "reciprocal": Order(multiplies=True),
    "reciprocal_twice": Order(multiplies=True, inverts_max_value=True),
}
