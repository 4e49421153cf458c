"""Quantizes and dequantizes Dask arrays lazily.

The results have the same bits as those of ``fp8ufuncs.quantize``, however the array is chunked.
This module needs Dask, and is not imported with the package: write ``import fp8ufuncs.dask``.
If Zarr is installed, that also registers the dtypes with it, so that ``codes.to_zarr`` works.
"""

from ._scaled.lazy import dequantize, quantize

__all__ = ["dequantize", "quantize"]

try:
    from .zarr import register as _register
except ImportError:  # Zarr 3.1 is not installed
    pass
else:
    _register()
