"""The fp8 conversion instructions of AMD's gfx940, gfx941 and gfx942 (MI300), as ufuncs.

Here "fp8" is fp8_e4m3fnuz and "bf8" is fp8_e5m2fnuz. The `_sat` forms have the FP16_OVFL mode bit
set. As on the GPU, nothing raises a floating-point flag.
"""

from ._gpu.families import GFX940 as _FAMILY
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
