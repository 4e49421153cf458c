"""The fp8 conversion instructions of AMD's gfx12 (RDNA4), as ufuncs.

They are gfx940's, but "fp8" is fp8_e4m3fn and "bf8" is fp8_e5m2, and the `_sat` forms leave Inf
non-finite.
"""

from ._gpu.families import GFX12 as _FAMILY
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
