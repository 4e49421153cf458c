"""quantize, dequantize and requantize: each plans a step for every tensor, then writes."""

from .dequantizing import dequantize
from .quantizing import SCALE_SYNTAX, parse_scale, quantize
from .requantizing import requantize

__all__ = ["SCALE_SYNTAX", "dequantize", "parse_scale", "quantize", "requantize"]
