"""The fp8 conversion instructions of NVIDIA's PTX, as ufuncs.

Those into fp8 are the `.rn.satfinite` forms. "e4m3" is fp8_e4m3fn. Nothing raises a flag.
"""

from ._gpu.families import PTX as _FAMILY
from ._gpu.instructions import define as _define

_BY_NAME = _define(__name__, _FAMILY)

cvt_e4m3x2_f32 = _BY_NAME["cvt_e4m3x2_f32"]
cvt_e5m2x2_f32 = _BY_NAME["cvt_e5m2x2_f32"]
cvt_f16x2_e4m3x2 = _BY_NAME["cvt_f16x2_e4m3x2"]
cvt_f16x2_e5m2x2 = _BY_NAME["cvt_f16x2_e5m2x2"]
