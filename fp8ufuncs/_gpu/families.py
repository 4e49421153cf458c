"""The GPU families. Each is a table from an instruction's name to what it does, in which format."""

from dataclasses import replace

from .._base.formats import FORMATS
from .._base.modes import Overflow
from . import instructions
from .instructions import Dialect, Family


def _amd(fp8: Dialect, bf8: Dialect, when_saturating: Overflow) -> Family:
    family: Family = {}
    for kind, dialect in {"fp8": fp8, "bf8": bf8}.items():
        saturating = replace(dialect, overflow=when_saturating)
        family |= {
            f"cvt_f32_{kind}": (instructions.UNPACK_BYTE, dialect),
            f"cvt_pk_f32_{kind}": (instructions.UNPACK_PAIR, dialect),
            f"cvt_pk_{kind}_f32": (instructions.PACK_PAIR, dialect),
            f"cvt_sr_{kind}_f32": (instructions.PACK_STOCHASTIC, dialect),
            f"cvt_pk_{kind}_f32_sat": (instructions.PACK_PAIR, saturating),
            f"cvt_sr_{kind}_f32_sat": (instructions.PACK_STOCHASTIC, saturating),
        }
    return family


GFX940 = _amd(Dialect(FORMATS["e4m3fnuz"], 0x80), Dialect(FORMATS["e5m2fnuz"], 0x80), "saturate")
GFX12 = _amd(Dialect(FORMATS["e4m3fn"], 0xFF), Dialect(FORMATS["e5m2"], 0xFE), "saturate_finite")

_E4M3, _E5M2 = (Dialect(FORMATS[suffix], 0x7F, "saturate") for suffix in ("e4m3fn", "e5m2"))
PTX: Family = {
    "cvt_e4m3x2_f32": (instructions.PACK_HALF, _E4M3),
    "cvt_e5m2x2_f32": (instructions.PACK_HALF, _E5M2),
    "cvt_f16x2_e4m3x2": (instructions.UNPACK_HALVES, _E4M3),
    "cvt_f16x2_e5m2x2": (instructions.UNPACK_HALVES, _E5M2),
}
