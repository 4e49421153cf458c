"""The one table of the orders in which GPU kernels work out a scale and apply it.

All are the same but for their roundings, which change a few codes or a scale's last bit.
"""

from typing import Literal, NamedTuple, TypeAlias

Arithmetic: TypeAlias = Literal[
    "divide", "multiply", "multiply_inverted", "reciprocal", "reciprocal_twice"
]


class Order(NamedTuple):
    """Fields of f8_scale_rule, in parameters.h. With none set, x / (peak / max_value) is coded."""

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
