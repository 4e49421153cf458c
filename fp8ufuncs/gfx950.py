"""The fp8, fp6 and fp4 conversion instructions of AMD's gfx950 (MI350), as ufuncs.

They run on the CPU, and model the bits that the GPU writes. They include all those of
``f8.gfx940``, whose docstring explains the names, but with other formats:

- ``fp8`` is ``fp8_e4m3fn``, and ``bf8`` is ``fp8_e5m2``.
- ``fp6`` is ``fp6_e2m3fn``, ``bf6`` is ``fp6_e3m2fn``, and ``fp4`` is ``fp4_e2m1fn``.
- ``scalef32`` divides by a power of two before it rounds, or multiplies by one after it decodes.
- ``pk32`` and ``2xpk16`` convert 32 values at a time, along the last axis. They take no ``where``.
- Under ``sat``, Inf and values that are too large become the largest finite value. In fp6 and fp4
  they always do.

Published results from GPUs confirm only some of these rules. Most of the others follow AMD's
emulator rocjitsu.

Examples
--------
>>> import fp8ufuncs as f8
>>> word = f8.gfx950.cvt_scalef32_pk_fp4_f32(8.0, -100.0, 4.0, 0, 0)
>>> hex(word), f8.gfx950.cvt_scalef32_pk_f32_fp4(word, 4.0, 0)
('0xf4', (np.float32(8.0), np.float32(-24.0)))
"""

from ._gpu.families import GFX950 as _FAMILY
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

cvt_scalef32_f32_fp8 = _BY_NAME["cvt_scalef32_f32_fp8"]
cvt_scalef32_f32_bf8 = _BY_NAME["cvt_scalef32_f32_bf8"]
cvt_scalef32_pk_f32_fp8 = _BY_NAME["cvt_scalef32_pk_f32_fp8"]
cvt_scalef32_pk_f32_bf8 = _BY_NAME["cvt_scalef32_pk_f32_bf8"]
cvt_scalef32_pk_fp8_f32 = _BY_NAME["cvt_scalef32_pk_fp8_f32"]
cvt_scalef32_pk_bf8_f32 = _BY_NAME["cvt_scalef32_pk_bf8_f32"]
cvt_scalef32_sr_fp8_f32 = _BY_NAME["cvt_scalef32_sr_fp8_f32"]
cvt_scalef32_sr_bf8_f32 = _BY_NAME["cvt_scalef32_sr_bf8_f32"]
cvt_scalef32_pk_fp8_f32_sat = _BY_NAME["cvt_scalef32_pk_fp8_f32_sat"]
cvt_scalef32_pk_bf8_f32_sat = _BY_NAME["cvt_scalef32_pk_bf8_f32_sat"]
cvt_scalef32_sr_fp8_f32_sat = _BY_NAME["cvt_scalef32_sr_fp8_f32_sat"]
cvt_scalef32_sr_bf8_f32_sat = _BY_NAME["cvt_scalef32_sr_bf8_f32_sat"]
cvt_scalef32_pk_f32_fp4 = _BY_NAME["cvt_scalef32_pk_f32_fp4"]
cvt_scalef32_pk_fp4_f32 = _BY_NAME["cvt_scalef32_pk_fp4_f32"]
cvt_scalef32_sr_pk_fp4_f32 = _BY_NAME["cvt_scalef32_sr_pk_fp4_f32"]
cvt_scalef32_2xpk16_fp6_f32 = _BY_NAME["cvt_scalef32_2xpk16_fp6_f32"]
cvt_scalef32_2xpk16_bf6_f32 = _BY_NAME["cvt_scalef32_2xpk16_bf6_f32"]
cvt_scalef32_pk32_f32_fp6 = _BY_NAME["cvt_scalef32_pk32_f32_fp6"]
cvt_scalef32_pk32_f32_bf6 = _BY_NAME["cvt_scalef32_pk32_f32_bf6"]
