"""quantize, dequantize and requantize: each plans a step for every tensor, then writes."""

from .dequantizing import dequantize
from .quantizing import SCALE_SYNTAX, parse_scale, quantize
from .requantizing import requantize
from .targets import TARGETS

__all__ = ["SCALE_SYNTAX", "TARGETS", "dequantize", "parse_scale", "quantize", "requantize"]
