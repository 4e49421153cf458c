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

_FP8, _BF8 = Dialect(FORMATS["e4m3fn"], 0xFF), Dialect(FORMATS["e5m2"], 0xFE)
GFX12 = _amd(_FP8, _BF8, "saturate_finite")

# These formats have no NaN, so GPUs encode a NaN as the largest value.
_E2M1, _E2M3, _E3M2 = (
    Dialect(fmt, fmt.largest_code, "saturate")
    for fmt in (FORMATS["e2m1fn"], FORMATS["e2m3fn"], FORMATS["e3m2fn"])
)


def _gfx950() -> Family:
    family = _amd(_FP8, _BF8, "saturate")
    for kind, dialect in {"fp8": _FP8, "bf8": _BF8}.items():
        family |= {
            f"cvt_scalef32_f32_{kind}": (instructions.UNPACK_SCALED_BYTE, dialect),
            f"cvt_scalef32_pk_f32_{kind}": (instructions.UNPACK_SCALED_PAIR, dialect),
        }
        for mode, each in {"": dialect, "_sat": replace(dialect, overflow="saturate")}.items():
            family |= {
                f"cvt_scalef32_pk_{kind}_f32{mode}": (instructions.PACK_SCALED_PAIR, each),
                f"cvt_scalef32_sr_{kind}_f32{mode}": (instructions.PACK_SCALED_STOCHASTIC, each),
            }
    return family | {
        "cvt_scalef32_pk_f32_fp4": (instructions.UNPACK_SCALED_NIBBLES, _E2M1),
        "cvt_scalef32_pk_fp4_f32": (instructions.PACK_SCALED_NIBBLES, _E2M1),
        "cvt_scalef32_sr_pk_fp4_f32": (instructions.PACK_STOCHASTIC_NIBBLES, _E2M1),
        "cvt_scalef32_2xpk16_fp6_f32": (instructions.PACK_SCALED_ROWS, _E2M3),
        "cvt_scalef32_2xpk16_bf6_f32": (instructions.PACK_SCALED_ROWS, _E3M2),
        "cvt_scalef32_pk32_f32_fp6": (instructions.UNPACK_SCALED_ROWS, _E2M3),
        "cvt_scalef32_pk32_f32_bf6": (instructions.UNPACK_SCALED_ROWS, _E3M2),
    }


GFX950 = _gfx950()

_UE8M0 = Dialect(FORMATS["e8m0fnu"], 0xFF, "saturate", "toward_zero")
_E4M3, _E5M2 = (Dialect(FORMATS[suffix], 0x7F, "saturate") for suffix in ("e4m3fn", "e5m2"))
PTX: Family = {
    "cvt_e4m3x2_f32": (instructions.PACK_HALF, _E4M3),
    "cvt_e5m2x2_f32": (instructions.PACK_HALF, _E5M2),
    "cvt_f16x2_e4m3x2": (instructions.UNPACK_HALVES, _E4M3),
    "cvt_f16x2_e5m2x2": (instructions.UNPACK_HALVES, _E5M2),
    "cvt_e2m1x2_f32": (instructions.PACK_NIBBLES, _E2M1),
    "cvt_e2m3x2_f32": (instructions.PACK_HALF, _E2M3),
    "cvt_e3m2x2_f32": (instructions.PACK_HALF, _E3M2),
    "cvt_f16x2_e2m1x2": (instructions.UNPACK_NIBBLES, _E2M1),
    "cvt_f16x2_e2m3x2": (instructions.UNPACK_SIX_BITS, _E2M3),
    "cvt_f16x2_e3m2x2": (instructions.UNPACK_SIX_BITS, _E3M2),
    "cvt_rz_ue8m0x2_f32": (instructions.PACK_HALF, _UE8M0),
    "cvt_rp_ue8m0x2_f32": (instructions.PACK_HALF, replace(_UE8M0, rounding="toward_positive")),
    "cvt_bf16x2_ue8m0x2": (instructions.UNPACK_EXPONENTS, _UE8M0),
}
