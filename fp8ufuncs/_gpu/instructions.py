"""What each GPU conversion instruction does. A family, in families.py, gives it its format."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy import dtypes

from .._base.formats import Format
from .._base.known_dtypes import DType
from .._base.modes import Mode, Overflow, Rounding
from .._native.parameters import Decoding, Encoding, Parameters, Table
from .registers import FLOAT, LONE_BYTE, LONE_HALF_WORD, SELECTOR, WORD, Register


@dataclass(frozen=True)
class Dialect:
    """How a GPU family treats one format."""

    format: Format
    nan_code: int  # for a NaN of either sign, unless the instruction says that it keeps the sign
    overflow: Overflow = "nonfinite"
    rounding: Rounding = "nearest_even"


def _encoding(dialect: Dialect) -> Parameters:
    return Encoding(dialect.format, Mode(dialect.rounding, dialect.overflow), dialect.nan_code)


def _decoding(dialect: Dialect) -> Parameters:
    return Decoding(dialect.format)


def _float16_table(dialect: Dialect) -> Parameters:
    halves = dialect.format.values.astype(np.float16)
    return Table(np.where(np.isnan(halves), 0x7FFF, halves.view(np.uint16)))


@dataclass(frozen=True)
class Instruction:
    kernel: str
    inputs: dict[str, Register]
    outputs: tuple[DType, ...]
    choices: int | None  # of the last input, where that is an int64
    doc: str
    parameters: Callable[[Dialect], Parameters]  # of the kernel
    row_lengths: tuple[int, ...] = ()  # of each operand of a generalized ufunc; 1 is a number

    @property
    def encodes(self) -> bool:
        return self.parameters is _encoding


Family: TypeAlias = dict[str, tuple[Instruction, Dialect]]


UNPACK_BYTE = Instruction(
    "unpack_byte",
    {"src": WORD, "byte_sel": SELECTOR},
    (dtypes.Float32DType,),
    4,
    "Decode byte `byte_sel` of `src` from {format} to float32. Byte 0 is the least significant.",
    _decoding,
)
UNPACK_PAIR = Instruction(
    "unpack_pair",
    {"src": WORD, "word_sel": SELECTOR},
    (dtypes.Float32DType, dtypes.Float32DType),
    2,
    "Decode the low and the high byte of half `word_sel` of `src` from {format} to float32.",
    _decoding,
)
PACK_PAIR = Instruction(
    "pack_pair",
    {"a": FLOAT, "b": FLOAT, "old": WORD, "word_sel": SELECTOR},
    (dtypes.UInt32DType,),
    2,
    "Round `a` and `b` to the nearest even {format}, and return `old` with them as the low and "
    "the high byte of half `word_sel`.",
    _encoding,
)
PACK_STOCHASTIC = Instruction(
    "pack_stochastic",
    {"x": FLOAT, "seed": WORD, "old": WORD, "byte_sel": SELECTOR},
    (dtypes.UInt32DType,),
    4,
    "Round `x` to {format} stochastically, by the top bits of `seed`, and return `old` with it "
    "as byte `byte_sel`.",
    _encoding,
)
PACK_HALF = Instruction(
    "pack_half",
    {"a": FLOAT, "b": FLOAT},
    (dtypes.UInt16DType,),
    None,
    "Round `a` and `b` to the nearest even {format}, and return `a` in the high byte.",
    _encoding,
)
UNPACK_HALVES = Instruction(
    "unpack_halves",
    {"a": LONE_HALF_WORD},
    (dtypes.UInt32DType,),
    2**16,
    "Decode both bytes of `a` from {format} to the bits of two float16, in the same order.",
    _float16_table,
)
PACK_NIBBLES = Instruction(
    "pack_nibbles",
    {"a": FLOAT, "b": FLOAT},
    (dtypes.UInt8DType,),
    None,
    "Round `a` and `b` to the nearest even {format}, and return `a` in the high nibble.",
    _encoding,
)
UNPACK_NIBBLES = Instruction(
    "unpack_nibbles",
    {"a": LONE_BYTE},
    (dtypes.UInt32DType,),
    2**8,
    "Decode both nibbles of `a` from {format} to the bits of two float16, in the same order.",
    _float16_table,
)
PACK_EXPONENTS = replace(
    PACK_HALF,
    doc="Round the magnitudes of `a` and `b` {rounding} to {format}, and return `a` in the high "
    "byte.",
)
UNPACK_SIX_BITS = replace(UNPACK_HALVES, kernel="unpack_six_bits")
UNPACK_EXPONENTS = replace(
    UNPACK_HALVES,
    kernel="unpack_exponents",
    doc="Decode both bytes of `a` from {format} to the bits of two bfloat16, in the same order.",
    parameters=lambda _: Parameters(),
)

_MULTIPLIED = " The result is multiplied by the power of two in the exponent field of `scale`."
_DIVIDED = " A value is first divided by the power of two in the exponent field of `scale`."

UNPACK_SCALED_BYTE = replace(
    UNPACK_BYTE,
    kernel="unpack_scaled_byte",
    inputs={"src": WORD, "scale": FLOAT, "byte_sel": SELECTOR},
    doc=UNPACK_BYTE.doc + _MULTIPLIED,
)
UNPACK_SCALED_PAIR = replace(
    UNPACK_PAIR,
    kernel="unpack_scaled_pair",
    inputs={"src": WORD, "scale": FLOAT, "word_sel": SELECTOR},
    doc=UNPACK_PAIR.doc + _MULTIPLIED,
)
UNPACK_SCALED_NIBBLES = Instruction(
    "unpack_scaled_nibbles",
    {"src": WORD, "scale": FLOAT, "byte_sel": SELECTOR},
    (dtypes.Float32DType, dtypes.Float32DType),
    4,
    "Decode the low and the high nibble of byte `byte_sel` of `src` from {format} to float32."
    + _MULTIPLIED,
    _decoding,
)
UNPACK_SCALED_ROWS = Instruction(
    "unpack_scaled_rows",
    {"src": WORD, "scale": FLOAT},
    (dtypes.Float32DType,),
    None,
    "Decode the 32 codes in six words from {format} to float32, the lowest first." + _MULTIPLIED,
    _decoding,
    (6, 1, 32),
)
PACK_SCALED_PAIR = replace(
    PACK_PAIR,
    kernel="pack_scaled_pair",
    inputs={"a": FLOAT, "b": FLOAT, "scale": FLOAT, "old": WORD, "word_sel": SELECTOR},
    doc=PACK_PAIR.doc + _DIVIDED,
)
PACK_SCALED_STOCHASTIC = replace(
    PACK_STOCHASTIC,
    kernel="pack_scaled_stochastic",
    inputs={"x": FLOAT, "seed": WORD, "scale": FLOAT, "old": WORD, "byte_sel": SELECTOR},
    doc=PACK_STOCHASTIC.doc + _DIVIDED,
)

# In the instructions that follow, the code for a NaN keeps its sign.
PACK_SCALED_NIBBLES = Instruction(
    "pack_scaled_nibbles",
    {"a": FLOAT, "b": FLOAT, "scale": FLOAT, "old": WORD, "byte_sel": SELECTOR},
    (dtypes.UInt32DType,),
    4,
    "Round `a` and `b` to the nearest even {format}, and return `old` with them as the low and "
    "the high nibble of byte `byte_sel`." + _DIVIDED,
    _encoding,
)
PACK_STOCHASTIC_NIBBLES = Instruction(
    "pack_stochastic_nibbles",
    {"a": FLOAT, "b": FLOAT, "seed": WORD, "scale": FLOAT, "old": WORD, "byte_sel": SELECTOR},
    (dtypes.UInt32DType,),
    4,
    "Round `a` and `b` to {format} stochastically, by `seed`, and return `old` with them as the "
    "low and the high nibble of byte `byte_sel`." + _DIVIDED,
    _encoding,
)
PACK_SCALED_ROWS = Instruction(
    "pack_scaled_rows",
    {"a": FLOAT, "b": FLOAT, "scale": FLOAT},
    (dtypes.UInt32DType,),
    None,
    "Round 16 values of `a` and 16 of `b` to the nearest even {format}, and return six words "
    "that hold a[0], b[0], a[1], b[1] and so on, the lowest first." + _DIVIDED,
    _encoding,
    (16, 16, 1, 6),
)
