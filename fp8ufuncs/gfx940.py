"""The fp8 conversion instructions of AMD's gfx940, gfx941 and gfx942 (MI300), as ufuncs.

Here "fp8" is fp8_e4m3fnuz and "bf8" is fp8_e5m2fnuz. The `_sat` forms have the FP16_OVFL mode bit
set. As on the GPU, nothing raises a floating-point flag.
"""

from functools import partial as _partial

from ._core import instructions as _instructions
from ._formats import FORMATS as _FORMATS

_fp8 = _partial(_instructions.define, __name__, row=_FORMATS["e4m3fnuz"])
_bf8 = _partial(_instructions.define, __name__, row=_FORMATS["e5m2fnuz"])

cvt_f32_fp8 = _fp8("cvt_f32_fp8", _instructions.UNPACK_BYTE)
cvt_f32_bf8 = _bf8("cvt_f32_bf8", _instructions.UNPACK_BYTE)
cvt_pk_f32_fp8 = _fp8("cvt_pk_f32_fp8", _instructions.UNPACK_PAIR)
cvt_pk_f32_bf8 = _bf8("cvt_pk_f32_bf8", _instructions.UNPACK_PAIR)
cvt_pk_fp8_f32 = _fp8("cvt_pk_fp8_f32", _instructions.PACK_PAIR)
cvt_pk_bf8_f32 = _bf8("cvt_pk_bf8_f32", _instructions.PACK_PAIR)
cvt_sr_fp8_f32 = _fp8("cvt_sr_fp8_f32", _instructions.PACK_STOCHASTIC)
cvt_sr_bf8_f32 = _bf8("cvt_sr_bf8_f32", _instructions.PACK_STOCHASTIC)
cvt_pk_fp8_f32_sat = _fp8("cvt_pk_fp8_f32_sat", _instructions.PACK_PAIR, saturate=True)
cvt_pk_bf8_f32_sat = _bf8("cvt_pk_bf8_f32_sat", _instructions.PACK_PAIR, saturate=True)
cvt_sr_fp8_f32_sat = _fp8("cvt_sr_fp8_f32_sat", _instructions.PACK_STOCHASTIC, saturate=True)
cvt_sr_bf8_f32_sat = _bf8("cvt_sr_bf8_f32_sat", _instructions.PACK_STOCHASTIC, saturate=True)
