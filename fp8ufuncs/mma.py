"""Matrix products that have exactly the bits that a GPU's fp8 matrix unit gives.

A matrix unit, or tensor core, does not add as IEEE 754 does: it drops the low bits of the smaller
products. ``matmul`` does the same on the CPU, so that you can compare a kernel's results with it
bit for bit. ``units`` lists the GPUs that it can imitate. "mma" is matrix multiply-accumulate.
"""

from ._unit_products import matmul, units

__all__ = ["matmul", "units"]
