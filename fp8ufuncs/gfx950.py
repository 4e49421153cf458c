"""The fp8, fp6 and fp4 conversion instructions of AMD's gfx950 (MI350), as ufuncs.

"fp8" is fp8_e4m3fn, "bf8" is fp8_e5m2, "fp6" is fp6_e2m3fn, "bf6" is fp6_e3m2fn and "fp4" is
fp4_e2m1fn. The `_sat` forms also take Inf to the largest finite value.
"""

from ._gpu.families import GFX950 as _FAMILY
from ._gpu.ufuncs import define as _define

_BY_NAME = _define(__name__, _FAMILY)

cvt_f32_fp8 = _BY_NAME["cvt_f32_fp8"]
cvt_f32_bf8 = _BY_NAME["cvt_f32_bf8"]
cvt_pk_f32_fp8 = _BY_NAME["cvt_pk_f32_fp8"]
cvt_pk_f32_bf8 = _BY_NAME["cvt_pk_f32_bf8"]
cvt_pk_fp8_f32 = _BY_NAME["cvt_pk_fp8_f32"]
cvt_pk_bf8_f32 = _BY_NAME["cvt_pk_bf8_f32"]
cvt_sr_fp8_f32 = _BY_NAME["cvt_sr_fp8_f32"]
cvt_sr_bf8_f32 = _BY_NAME["cvt_sr_bf8_f32"]
cvt_pk_fp8_f32_sat = _BY_NAME["cvt_pk_fp8_f32_sat"]
cvt_pk_bf8_f32_sat = _BY_NAME["cvt_pk_bf8_f32_sat"]
cvt_sr_fp8_f32_sat = _BY_NAME["cvt_sr_fp8_f32_sat"]
cvt_sr_bf8_f32_sat = _BY_NAME["cvt_sr_bf8_f32_sat"]

cvt_scalef32_f32_fp8 = _BY_NAME["cvt_scalef32_f32_fp8"]
cvt_scalef32_f32_bf8 = _BY_NAME["cvt_scalef32_f32_bf8"]
cvt_scalef32_pk_f32_fp8 = _BY_NAME["cvt_scalef32_pk_f32_fp8"]
cvt_scalef32_pk_f32_bf8 = _BY_NAME["cvt_scalef32_pk_f32_bf8"]
cvt_scalef32_pk_fp8_f32 = _BY_NAME["cvt_scalef32_pk_fp8_f32"]
cvt_scalef32_pk_bf8_f32 = _BY_NAME["cvt_scalef32_pk_bf8_f32"]
cvt_scalef32_sr_fp8_f32 = _BY_NAME["cvt_scalef32_sr_fp8_f32"]
cvt_scalef32_sr_bf8_f32 = _BY_NAME["cvt_scalef32_sr_bf8_f32"]
cvt_scalef32_pk_fp8_f32_sat = _BY_NAME["cvt_scalef32_pk_fp8_f32_sat"]
cvt_scalef32_pk_bf8_f32_sat = _BY_NAME["cvt_scalef32_pk_bf8_f32_sat"]
cvt_scalef32_sr_fp8_f32_sat = _BY_NAME["cvt_scalef32_sr_fp8_f32_sat"]
cvt_scalef32_sr_bf8_f32_sat = _BY_NAME["cvt_scalef32_sr_bf8_f32_sat"]
cvt_scalef32_pk_f32_fp4 = _BY_NAME["cvt_scalef32_pk_f32_fp4"]
cvt_scalef32_pk_fp4_f32 = _BY_NAME["cvt_scalef32_pk_fp4_f32"]
cvt_scalef32_sr_pk_fp4_f32 = _BY_NAME["cvt_scalef32_sr_pk_fp4_f32"]
cvt_scalef32_2xpk16_fp6_f32 = _BY_NAME["cvt_scalef32_2xpk16_fp6_f32"]
cvt_scalef32_2xpk16_bf6_f32 = _BY_NAME["cvt_scalef32_2xpk16_bf6_f32"]
cvt_scalef32_pk32_f32_fp6 = _BY_NAME["cvt_scalef32_pk32_f32_fp6"]
cvt_scalef32_pk32_f32_bf6 = _BY_NAME["cvt_scalef32_pk32_f32_bf6"]
