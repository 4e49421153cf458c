"""Which casts exist, how safe each is, and the loop that does it."""

from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import BFLOAT16, BUILTIN_NUMBERS, DTYPES, ML_DTYPES, Descriptor, format_of
from .._native.engine import INVALID, OVERFLOW, DefaultModes
from .._native.loops import KernelLoop, Loop
from .._native.methods import CastSpec
from .._native.parameters import Decoding, Encoding, Parameters, Table
from .cast_loops import CopyLoop, EncodingLoop, Float32Loop, RealPartLoop, TextCastSpec

_Casting = Literal["safe", "same_kind", "unsafe"]

# For each kind and width of source, this names the kernel that encodes it, and the conversion that
# first brings it to that kernel's input type. The kind and width of bfloat16 are "V2".
ENCODERS = {
    "f2": ("encode_float16", "as_is"),
    "V2": ("encode_bfloat16", "as_is"),
    "f4": ("encode_float32", "as_is"),
    "f8": ("encode_float64", "as_is"),
    "f12": ("encode_float64", "long_double_to_float64"),
    "f16": ("encode_float64", "long_double_to_float64"),
    "i2": ("encode_float32", "int16_to_float32"),
    "u2": ("encode_float32", "uint16_to_float32"),
    "i4": ("encode_float64", "int32_to_float64"),
    "u4": ("encode_float64", "uint32_to_float64"),
    "i8": ("encode_float64", "int64_to_float64"),
    "u8": ("encode_float64", "uint64_to_float64"),
}
_DECODERS = {np.dtype(np.float32): "decode_float32", BFLOAT16: "decode_bfloat16"}


def cast_specs(fmt: Format) -> list[CastSpec]:
    """Lists the casts between a format and every dtype that was registered before it.

    The format has no DType class yet, so None stands for it.
    """
    specs = [CastSpec(None, None, "no")]
    for other in (*BUILTIN_NUMBERS, BFLOAT16, *ML_DTYPES.values(), *DTYPES.values()):
        specs.append(CastSpec(type(other), None, _safety_into(fmt, other)))
        specs.append(CastSpec(None, type(other), _safety_out_of(fmt, other)))
    for text in (np.dtypes.StrDType, np.dtypes.BytesDType, np.dtypes.StringDType):
        specs += [TextCastSpec(text, None), TextCastSpec(None, text)]
    return specs


@cache
def _bits_of_values(fmt: Format) -> frozenset[int]:
    return frozenset(fmt.values.view(np.uint64).tolist())


def _safety_between(source: Format, result: Format) -> _Casting:
    return "safe" if _bits_of_values(source) <= _bits_of_values(result) else "same_kind"


def _safety_into(fmt: Format, source: Descriptor) -> _Casting:
    if other := format_of(source):
        return _safety_between(other, fmt)
    if source.kind == "b" and fmt.signed:
        return "safe"
    return "unsafe" if source.kind == "c" else "same_kind"


def _safety_out_of(fmt: Format, result: Descriptor) -> _Casting:
    if result.kind in "biu":
        return "unsafe"
    if other := format_of(result):
        return _safety_between(fmt, other)
    return "same_kind" if result == np.float16 and not fmt.signed else "safe"


def plan_cast(source: Descriptor, result: Descriptor) -> Loop:
    source_format, result_format = format_of(source), format_of(result)
    if source_format is result_format:
        assert source_format
        # ml_dtypes takes the spare bits of a narrow code for a sign, so it must be given none.
        mask = 0xFF if source == result else source_format.code_mask
        table = Table(np.arange(256, dtype=np.uint8) & mask)
        return (CopyLoop if mask == 0xFF else KernelLoop)(table.kernel, table, [1], [1])
    if result_format:
        return _plan_encoding(source, Encoding(result_format))
    assert source_format
    return _plan_decoding(source_format, result)


def _plan_decoding(fmt: Format, result: Descriptor) -> Loop:
    parameters: Parameters
    if fmt.signed and result in _DECODERS:
        kernel, parameters = _DECODERS[result], Decoding(fmt)
    else:
        parameters = table = _decoding_table(fmt, result)
        kernel = table.kernel
    if result == np.float32:
        return Float32Loop(kernel, parameters, _float32_bits(fmt).tolist())
    return KernelLoop(kernel, parameters, [1], [result.itemsize])


def _float32_bits(fmt: Format) -> NDArray[np.uint32]:
    with DefaultModes():  # 2^-127 is subnormal in float32, and must not be flushed to zero
        return fmt.values.astype(np.float32).view(np.uint32)


def values_of_bytes(dtype: Descriptor) -> NDArray[np.float64]:
    """The value of each of the 256 bytes, in a dtype whose items take one byte."""
    fmt = format_of(dtype)
    return fmt.values if fmt else np.arange(256, dtype=np.uint8).view(dtype).astype(np.float64)


def _plan_encoding(source: Descriptor, encoding: Encoding) -> Loop:
    if source.itemsize == 1:
        table = Table(*encoding.encode_each(values_of_bytes(source)))
        return KernelLoop(table.kernel, table, [1], [1])
    real = np.empty(0, source).real.dtype
    kernel, conversion = ENCODERS[f"{real.kind}{real.itemsize}"]
    if source.kind != "c" and conversion == "as_is":
        return EncodingLoop(kernel, encoding, [real.itemsize], [1])
    loop_type = RealPartLoop if source.kind == "c" else KernelLoop
    return loop_type(kernel, encoding, [real.itemsize], [1], conversion)


def _decoding_table(fmt: Format, result: Descriptor) -> Table:
    values = fmt.values
    if result.kind in "iu":
        # For NaN and values out of range, NumPy's own casts to integers differ from CPU to CPU.
        limits = np.iinfo(result)
        wanted = [int(value) for value in np.nan_to_num(values)]
        clamped = [min(max(value, limits.min), limits.max) for value in wanted]
        changed = np.isnan(values) | [a != b for a, b in zip(wanted, clamped, strict=True)]
        return Table(np.array(clamped, result), (changed * INVALID).astype(np.uint8))
    if result in _DECODERS:
        bits = _float32_bits(fmt) >> 32 - 8 * result.itemsize
        return Table(bits.astype(f"u{result.itemsize}"))
    with np.errstate(all="ignore"):
        results = values.astype(result)
    overflows = np.isfinite(values) & np.isinf(results)
    return Table(results, (overflows * OVERFLOW).astype(np.uint8))
