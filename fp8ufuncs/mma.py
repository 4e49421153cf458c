"""Matrix products with the very bits that a GPU's fp8 matrix unit gives."""

from ._unit_products import matmul, units

__all__ = ["matmul", "units"]
