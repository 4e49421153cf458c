"""The one table of named schemes. Each fixes a format, a block and a type of scale."""

from dataclasses import dataclass

from .._base.formats import FORMATS, Format
from .._base.known_dtypes import DTYPES, Descriptor
from .blocks import Blocking

E8M0 = DTYPES[FORMATS["e8m0fnu"]]
# NVFP4's type of scale. It has so little range that scales come in two levels: each block's own
# scale is multiplied by a second one for the whole tensor.
TWO_LEVEL = DTYPES[FORMATS["e4m3fn"]]


@dataclass(frozen=True)
class NamedScheme:
    name: str
    format: Format
    length: int = 32  # the number of values in a block, along the last axis
    scale_dtype: Descriptor = E8M0

    @property
    def blocking(self) -> Blocking:
        return Blocking(sizes=(self.length,), adapts=True)

    @property
    def has_tensor_scale(self) -> bool:
        return self.scale_dtype == TWO_LEVEL


MXFP4 = NamedScheme("mxfp4", FORMATS["e2m1fn"])
MXFP6 = NamedScheme("mxfp6_e2m3", FORMATS["e2m3fn"])
MXFP8 = NamedScheme("mxfp8", FORMATS["e4m3fn"])
NVFP4 = NamedScheme("nvfp4", FORMATS["e2m1fn"], 16, TWO_LEVEL)
NAMED_SCHEMES = {
    each.name: each
    for each in (
        MXFP4,
        MXFP6,
        NamedScheme("mxfp6_e3m2", FORMATS["e3m2fn"]),
        MXFP8,
        NamedScheme("mxfp8_e5m2", FORMATS["e5m2"]),
        NVFP4,
    )
}


def scheme_named(given: object) -> NamedScheme | None:
    return NAMED_SCHEMES.get(given.lower()) if isinstance(given, str) else None
