"""The fp8, fp6 and fp4 conversion instructions of NVIDIA's PTX, as ufuncs.

They run on the CPU, and model the bits that the GPU writes, so that you can check a kernel without
one. Each converts a pair of values. The first of a pair takes the high bits, which is the opposite
of AMD's order. A value of six bits lies in the low bits of its byte.

A name gives the type of the result and then that of the source, so ``cvt_e4m3x2_f32`` rounds two
float32 to fp8. Its parts mean this:

- ``e4m3`` is ``fp8_e4m3fn``, ``e5m2`` is ``fp8_e5m2``, and ``ue8m0`` is ``fp8_e8m0fnu``.
- ``e2m3`` is ``fp6_e2m3fn``, ``e3m2`` is ``fp6_e3m2fn``, and ``e2m1`` is ``fp4_e2m1fn``.
- ``f16x2`` and ``bf16x2`` are the bits of two float16 or two bfloat16, in a uint32.
- ``rz`` rounds a magnitude down, and ``rp`` rounds it up. The others round to nearest.

Those that round are PTX's ``.satfinite`` forms, so Inf and values that are too large become the
largest finite value. All of them agree with the host code in the headers of CUDA 13.0.

Examples
--------
>>> import fp8ufuncs as f8
>>> pair = f8.ptx.cvt_e4m3x2_f32(1.0, 500.0)
>>> hex(pair), hex(f8.ptx.cvt_f16x2_e4m3x2(pair))
('0x387e', '0x3c005f00')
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
