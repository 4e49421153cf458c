"""The fp8 dtypes in Zarr 3, under their registered names, such as `float8_e4m3fn`."""

from ._io.zarr_types import register

__all__ = ["register"]
