"""The conversions of gfx950 and PTX as one would write them with NumPy, ml_dtypes and a table."""

from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np

from .compare.gfx940_in_numpy import insert, unpack_byte, unpack_pair

EIGHT_BITS = {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2}
SIX_BITS = {"fp6": ml_dtypes.float6_e2m3fn, "bf6": ml_dtypes.float6_e3m2fn}
NAN_CODES = {EIGHT_BITS["fp8"]: 0xFF, EIGHT_BITS["bf8"]: 0xFE}
FP4 = ml_dtypes.float4_e2m1fn
SHIFTS = np.uint32([0, 6, 12, 18])  # of four codes in three bytes


def table_of(dtype, result=np.float32):
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype).astype(result)


POWERS = table_of(ml_dtypes.float8_e8m0fnu)


def power(scale):
    return POWERS[scale.view(np.uint32) >> 23 & 0xFF]


def with_nan(dtype, x, codes):
    """For a NaN, gfx950 writes one fixed code in fp8, and the largest value in fp6 and fp4."""
    largest = 2 ** (ml_dtypes.finfo(dtype).bits - 1) - 1
    return np.where(np.isnan(x), NAN_CODES.get(dtype) or codes | largest, codes)


def codes_of(dtype, x, saturate=False):
    largest = float(ml_dtypes.finfo(dtype).max)
    return (x.clip(-largest, largest) if saturate else x).astype(dtype).view(np.uint8)


def nearest_codes(dtype, x, saturate=False):
    return with_nan(dtype, x, codes_of(dtype, x, saturate)).astype(np.uint32)


def stochastic_codes(dtype, saturate, x, seed):
    info, bits = ml_dtypes.finfo(dtype), x.view(np.uint32)
    dropped, least = 23 - info.nmant, 127 + info.minexp
    magnitude = bits & 0x7FFFFFFF
    exponent = np.minimum(magnitude >> 23, least)
    aligned = magnitude - (exponent - 1 << 23) >> np.minimum(least - exponent, 31)
    limit = int(info.max.view(np.uint8)) + (not saturate)
    code = np.minimum(aligned + (seed >> 32 - dropped) >> dropped, limit)
    return with_nan(dtype, x, code | bits >> 31 << info.bits - 1)


def pack_pair(dtype, saturate, a, b, old, word_sel):
    low, high = (nearest_codes(dtype, x, saturate) for x in (a, b))
    return insert(old, low | high << 8, 16, word_sel)


def pack_stochastic(dtype, saturate, x, seed, old, byte_sel):
    return insert(old, stochastic_codes(dtype, saturate, x, seed), 8, byte_sel)


def unpack_scaled_byte(table, src, scale, byte_sel):
    return unpack_byte(table, src, byte_sel) * power(scale)


def unpack_scaled_pair(table, src, scale, selector):
    bits, factor = len(table).bit_length() - 1, power(scale)
    shifts = 2 * selector * bits, (2 * selector + 1) * bits
    return tuple(table[src >> shift & len(table) - 1] * factor for shift in shifts)


def pack_scaled_pair(dtype, saturate, a, b, scale, old, word_sel):
    factor = power(scale)
    return pack_pair(dtype, saturate, a / factor, b / factor, old, word_sel)


def pack_scaled_stochastic(dtype, saturate, x, seed, scale, old, byte_sel):
    return pack_stochastic(dtype, saturate, x / power(scale), seed, old, byte_sel)


def pack_scaled_nibbles(a, b, scale, old, byte_sel):
    factor = power(scale)
    low, high = (nearest_codes(FP4, x / factor) for x in (a, b))
    return insert(old, low | high << 4, 8, byte_sel)


def pack_stochastic_nibbles(a, b, seed, scale, old, byte_sel):
    factor = power(scale)
    low = stochastic_codes(FP4, True, a / factor, seed)
    high = stochastic_codes(FP4, True, b / factor, seed << 1 ^ (seed >> 31) * 197)
    return insert(old, low | high << 4, 8, byte_sel)


def pack_rows(dtype, a, b, scale):
    x, y = (nearest_codes(dtype, each / power(scale)[:, None]) for each in (a, b))
    pairs = x | y << 6
    fours = pairs[:, 0::2] | pairs[:, 1::2] << 12
    return fours.view(np.uint8).reshape(-1, 8, 4)[..., :3].reshape(-1, 24).view(np.uint32)


def unpack_rows(table, src, scale):
    triples = src.view(np.uint8).reshape(-1, 8, 3).astype(np.uint32)
    fours = triples[..., 0] | triples[..., 1] << 8 | triples[..., 2] << 16
    return table[fours[..., None] >> SHIFTS & 63].reshape(-1, 32) * power(scale)[:, None]


def gfx950_jobs(a, b, scale, seed, old) -> Iterator[tuple]:
    """Each ufunc's name, its rival, and the operands."""
    for kind, dtype in EIGHT_BITS.items():
        table = table_of(dtype)
        yield f"cvt_f32_{kind}", partial(unpack_byte, table), [old, 1]
        yield f"cvt_pk_f32_{kind}", partial(unpack_pair, table), [old, 1]
        yield f"cvt_scalef32_f32_{kind}", partial(unpack_scaled_byte, table), [old, scale, 1]
        yield f"cvt_scalef32_pk_f32_{kind}", partial(unpack_scaled_pair, table), [old, scale, 1]
        for saturate, mode in enumerate(["", "_sat"]):
            for name, rival, operands in [
                ("pk", pack_pair, [a, b]),
                ("sr", pack_stochastic, [a, seed]),
                ("scalef32_pk", pack_scaled_pair, [a, b, scale]),
                ("scalef32_sr", pack_scaled_stochastic, [a, seed, scale]),
            ]:
                job = partial(rival, dtype, saturate)
                yield f"cvt_{name}_{kind}_f32{mode}", job, [*operands, old, 1]
    yield "cvt_scalef32_pk_f32_fp4", partial(unpack_scaled_pair, table_of(FP4)), [old, scale, 1]
    yield "cvt_scalef32_pk_fp4_f32", pack_scaled_nibbles, [a, b, scale, old, 1]
    yield "cvt_scalef32_sr_pk_fp4_f32", pack_stochastic_nibbles, [a, b, seed, scale, old, 1]
    rows = len(a) // 16
    for kind, dtype in SIX_BITS.items():
        operands = [a.reshape(rows, 16), b.reshape(rows, 16), scale[:rows]]
        yield f"cvt_scalef32_2xpk16_{kind}_f32", partial(pack_rows, dtype), operands
        operands = [old[: 6 * rows].reshape(rows, 6), scale[:rows]]
        yield f"cvt_scalef32_pk32_f32_{kind}", partial(unpack_rows, table_of(dtype)), operands


def pack_high_first(dtype, width, a, b):
    largest = 2 ** (ml_dtypes.finfo(dtype).bits - 1) - 1
    high, low = (np.where(np.isnan(x), largest, codes_of(dtype, x)) for x in (a, b))
    return high.astype(f"u{width // 4}", copy=False) << width | low


def pack_exponents(upward, a, b):
    def code(x):
        magnitude = x.view(np.uint32) & 0x7FFFFFFF
        if upward:
            magnitude = np.where(magnitude > 0x400000, magnitude + 0x7FFFFF, 0)
        return np.where(np.isnan(x), 0xFF, np.minimum(magnitude >> 23, 0xFE)).astype(np.uint16)

    return code(a) << 8 | code(b)


def unpack_to_halves(table, a):
    mask = len(table) - 1
    return table[a >> 4 * a.itemsize & mask] << 16 | table[a & mask]


def ptx_jobs(a, b, words) -> Iterator[tuple]:
    def halves(dtype, result=np.float16):
        values = table_of(dtype, result)
        table = np.where(np.isnan(values), 0x7FFF, values.view(np.uint16)).astype(np.uint32)
        return partial(unpack_to_halves, table)

    for dtype, width in [(FP4, 4), *((each, 8) for each in SIX_BITS.values())]:
        kind = dtype.__name__[7:11]
        yield f"cvt_{kind}x2_f32", partial(pack_high_first, dtype, width), [a, b]
        yield f"cvt_f16x2_{kind}x2", halves(dtype), [words.astype(f"u{width // 4}")]
    for upward, mode in enumerate(["rz", "rp"]):
        yield f"cvt_{mode}_ue8m0x2_f32", partial(pack_exponents, upward), [a, b]
    rival = halves(ml_dtypes.float8_e8m0fnu, ml_dtypes.bfloat16)
    yield "cvt_bf16x2_ue8m0x2", rival, [words.astype(np.uint16)]
