"""The fp8 conversion instructions of AMD's gfx12 (RDNA4), as ufuncs.

They run on the CPU, and model the bits that the GPU writes. They have the names and the operands of
those in ``f8.gfx940``, whose docstring explains the names. They differ in these ways:

- ``fp8`` is ``fp8_e4m3fn``, and ``bf8`` is ``fp8_e5m2``.
- Under ``sat``, only a finite value that is too large becomes the largest value. Inf stays Inf in
  bf8, and becomes NaN in fp8.

Published results from GPUs confirm the instructions that write fp8, but not the sign of a decoded
NaN.

Examples
--------
>>> import fp8ufuncs as f8
>>> word = f8.gfx12.cvt_pk_fp8_f32_sat(500.0, float("inf"), 0, 0)
>>> hex(word), f8.gfx12.cvt_f32_fp8(word, [0, 1]).tolist()
('0x7f7e', [448.0, nan])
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
