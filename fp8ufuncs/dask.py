"""Lazy quantization of Dask arrays. The bits are those of `f8.quantize`, whatever the chunks."""

from ._scaled.lazy import dequantize, quantize

__all__ = ["dequantize", "quantize"]

try:
    from .zarr import register as _register
except ImportError:  # Zarr 3.1 is not installed
    pass
else:
    _register()
