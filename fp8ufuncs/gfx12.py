"""The fp8 conversion instructions of AMD's gfx12 (RDNA4), as ufuncs.

They are gfx940's, but "fp8" is fp8_e4m3fn and "bf8" is fp8_e5m2, and the `_sat` forms leave Inf
non-finite.
"""

from dataclasses import replace as _replace
from functools import partial as _partial

from ._base.formats import FORMATS as _FORMATS
from ._gpu import instructions as _instructions

_define = _partial(_instructions.define, __name__)
_FP8 = _instructions.Dialect(_FORMATS["e4m3fn"], nan_code=0xFF)
_BF8 = _instructions.Dialect(_FORMATS["e5m2"], nan_code=0xFE)
_FP8_SAT, _BF8_SAT = (_replace(each, overflow="saturate_finite") for each in (_FP8, _BF8))

cvt_f32_fp8 = _define("cvt_f32_fp8", _instructions.UNPACK_BYTE, _FP8)
cvt_f32_bf8 = _define("cvt_f32_bf8", _instructions.UNPACK_BYTE, _BF8)
cvt_pk_f32_fp8 = _define("cvt_pk_f32_fp8", _instructions.UNPACK_PAIR, _FP8)
cvt_pk_f32_bf8 = _define("cvt_pk_f32_bf8", _instructions.UNPACK_PAIR, _BF8)
cvt_pk_fp8_f32 = _define("cvt_pk_fp8_f32", _instructions.PACK_PAIR, _FP8)
cvt_pk_bf8_f32 = _define("cvt_pk_bf8_f32", _instructions.PACK_PAIR, _BF8)
cvt_sr_fp8_f32 = _define("cvt_sr_fp8_f32", _instructions.PACK_STOCHASTIC, _FP8)
cvt_sr_bf8_f32 = _define("cvt_sr_bf8_f32", _instructions.PACK_STOCHASTIC, _BF8)
cvt_pk_fp8_f32_sat = _define("cvt_pk_fp8_f32_sat", _instructions.PACK_PAIR, _FP8_SAT)
cvt_pk_bf8_f32_sat = _define("cvt_pk_bf8_f32_sat", _instructions.PACK_PAIR, _BF8_SAT)
cvt_sr_fp8_f32_sat = _define("cvt_sr_fp8_f32_sat", _instructions.PACK_STOCHASTIC, _FP8_SAT)
cvt_sr_bf8_f32_sat = _define("cvt_sr_bf8_f32_sat", _instructions.PACK_STOCHASTIC, _BF8_SAT)
