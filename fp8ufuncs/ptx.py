"""The fp8 conversion instructions of NVIDIA's PTX, as ufuncs.

Those into fp8 are the `.rn.satfinite` forms. "e4m3" is fp8_e4m3fn. Nothing raises a flag.
"""

from functools import partial as _partial

from ._base.formats import FORMATS as _FORMATS
from ._gpu import instructions as _instructions

_define = _partial(_instructions.define, __name__)
_E4M3 = _instructions.Dialect(_FORMATS["e4m3fn"], nan_code=0x7F, overflow="saturate")
_E5M2 = _instructions.Dialect(_FORMATS["e5m2"], nan_code=0x7F, overflow="saturate")

cvt_e4m3x2_f32 = _define("cvt_e4m3x2_f32", _instructions.PACK_HALF, _E4M3)
cvt_e5m2x2_f32 = _define("cvt_e5m2x2_f32", _instructions.PACK_HALF, _E5M2)
cvt_f16x2_e4m3x2 = _define("cvt_f16x2_e4m3x2", _instructions.UNPACK_HALVES, _E4M3)
cvt_f16x2_e5m2x2 = _define("cvt_f16x2_e5m2x2", _instructions.UNPACK_HALVES, _E5M2)
