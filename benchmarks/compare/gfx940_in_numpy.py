"""The gfx940 conversions as one would write them with NumPy, ml_dtypes and a table."""

from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np

FORMATS = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}


def unpack_byte(table, src, byte_sel):
    return table[src >> 8 * byte_sel & 0xFF]


def unpack_pair(table, src, word_sel):
    return unpack_byte(table, src, 2 * word_sel), unpack_byte(table, src, 2 * word_sel + 1)


def insert(old, field, bits, selector):
    return old & ~np.uint32((1 << bits) - 1 << bits * selector) | field << bits * selector


def pack_pair(dtype, saturate, a, b, old, word_sel):
    largest = float(ml_dtypes.finfo(dtype).max)
    low, high = (
        (x.clip(-largest, largest) if saturate else x).astype(dtype).view(np.uint8).astype("u4")
        for x in (a, b)
    )
    return insert(old, low | high << 8, 16, word_sel)


def pack_stochastic(dtype, saturate, x, seed, old, byte_sel):
    info, bits = ml_dtypes.finfo(dtype), x.view(np.uint32)
    dropped, least = 23 - info.nmant, 127 + info.minexp
    magnitude = bits & 0x7FFFFFFF
    exponent = np.minimum(magnitude >> 23, least)
    aligned = magnitude - (exponent - 1 << 23) >> np.minimum(least - exponent, 31)
    code = np.minimum(aligned + (seed >> 32 - dropped) >> dropped, 0x80 - saturate)
    code = np.where(np.isnan(x), 0x80, code | bits >> 24 & code + 0x7F & 0x80)
    return insert(old, code, 8, byte_sel)


def jobs(a, b, seed, old) -> Iterator[tuple]:
    """Each ufunc's name, its rival, and the operands before the selector."""
    for kind, dtype in FORMATS.items():
        table = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
        yield f"cvt_f32_{kind}", partial(unpack_byte, table), [old]
        yield f"cvt_pk_f32_{kind}", partial(unpack_pair, table), [old]
        for saturate, mode in enumerate(["", "_sat"]):
            yield f"cvt_pk_{kind}_f32{mode}", partial(pack_pair, dtype, saturate), [a, b, old]
            rival = partial(pack_stochastic, dtype, saturate)
            yield f"cvt_sr_{kind}_f32{mode}", rival, [a, seed, old]
