"""The fp8, fp6 and fp4 conversion instructions of NVIDIA's PTX, as ufuncs.

Those that write codes are the `.satfinite` forms. "e4m3" is fp8_e4m3fn, and "ue8m0" is
fp8_e8m0fnu. Nothing raises a flag.
"""

from ._gpu.families import PTX as _FAMILY
from ._gpu.ufuncs import define as _define

_BY_NAME = _define(__name__, _FAMILY)

cvt_e4m3x2_f32 = _BY_NAME["cvt_e4m3x2_f32"]
cvt_e5m2x2_f32 = _BY_NAME["cvt_e5m2x2_f32"]
cvt_f16x2_e4m3x2 = _BY_NAME["cvt_f16x2_e4m3x2"]
cvt_f16x2_e5m2x2 = _BY_NAME["cvt_f16x2_e5m2x2"]
cvt_e2m1x2_f32 = _BY_NAME["cvt_e2m1x2_f32"]
cvt_e2m3x2_f32 = _BY_NAME["cvt_e2m3x2_f32"]
cvt_e3m2x2_f32 = _BY_NAME["cvt_e3m2x2_f32"]
cvt_f16x2_e2m1x2 = _BY_NAME["cvt_f16x2_e2m1x2"]
cvt_f16x2_e2m3x2 = _BY_NAME["cvt_f16x2_e2m3x2"]
cvt_f16x2_e3m2x2 = _BY_NAME["cvt_f16x2_e3m2x2"]
cvt_rz_ue8m0x2_f32 = _BY_NAME["cvt_rz_ue8m0x2_f32"]
cvt_rp_ue8m0x2_f32 = _BY_NAME["cvt_rp_ue8m0x2_f32"]
cvt_bf16x2_ue8m0x2 = _BY_NAME["cvt_bf16x2_ue8m0x2"]
