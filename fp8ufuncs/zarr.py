"""Lets Zarr 3 store arrays of fp8, fp6 and fp4, under type names such as ``float8_e4m3fn``.

This module needs Zarr, and is not imported with the package. Write ``import fp8ufuncs.zarr``, and
call ``register`` before you create or open such an array.
"""

from ._io.zarr_types import register

__all__ = ["register"]
