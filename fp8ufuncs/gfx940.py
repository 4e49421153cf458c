"""The fp8 conversion instructions of AMD's gfx940, gfx941 and gfx942 (MI300), as ufuncs.

They run on the CPU, and model the bits that the GPU writes, so that you can check a kernel without
one. They read and write fp8 as the GPU does, four values to a uint32 word. ``f8.pack`` and
``f8.unpack`` convert between such words and arrays of fp8. ``f8.gfx942`` is this module too.

A name gives the type of the result and then that of the source, so ``cvt_pk_fp8_f32`` rounds
float32 to fp8. Its other parts mean this:

- ``fp8`` is ``fp8_e4m3fnuz``, and ``bf8`` is ``fp8_e5m2fnuz``.
- ``pk`` converts a pair of values, and ``sr`` rounds stochastically.
- ``sat`` is the instruction with the mode bit FP16_OVFL set. Inf, or a value that is too large,
  then becomes the largest finite value instead of NaN.

Published results from GPUs confirm rounding to nearest and overflow. They do not confirm stochastic
rounding, Inf under ``sat``, or the bits of a decoded NaN.

Examples
--------
>>> import fp8ufuncs as f8
>>> word = f8.gfx940.cvt_pk_fp8_f32(1.0, 500.0, 0, 0)
>>> hex(word), f8.gfx940.cvt_f32_fp8(word, [0, 1]).tolist()
('0x8040', [1.0, nan])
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
