"""What each GPU conversion instruction does. A family, in families.py, gives it its format."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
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
    nan_code: int  # the code that a NaN is encoded to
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
    """One instruction, for any format."""

    kernel: str
    inputs: dict[str, Register]
    outputs: tuple[DType, ...]
    choices: int | None  # if the last input is an int64, it must be from 0 to one less than this
    parameters: Callable[[Dialect], Parameters]  # makes the kernel's parameters
    _: KW_ONLY
    # For a generalized ufunc, the length of each operand's last axis, or 1 if it is one number.
    row_lengths: tuple[int, ...] = ()

    # The other fields only describe the kernel, for docstrings.py.
    keeps_nan_sign: bool = False  # whether it adds a NaN's sign to the dialect's `nan_code`
    summary: str
    result: str
    # The example's word in hexadecimal, with {a} and {b} for its two codes. A selector is 1.
    example_word: str = ""
    example_bits: int = 0  # the example's result, where that is the bits of two floats

    @property
    def encodes(self) -> bool:
        return self.parameters is _encoding


Family: TypeAlias = dict[str, tuple[Instruction, Dialect]]


UNPACK_BYTE = Instruction(
    "unpack_byte",
    {"src": WORD, "byte_sel": SELECTOR},
    (dtypes.Float32DType,),
    4,
    _decoding,
    summary="Decode one byte of a 32-bit word from {format} to float32.",
    result="The value of the code in byte ``byte_sel`` of ``src``.",
    example_word="1234{a}78",
)
UNPACK_PAIR = Instruction(
    "unpack_pair",
    {"src": WORD, "word_sel": SELECTOR},
    (dtypes.Float32DType, dtypes.Float32DType),
    2,
    _decoding,
    summary="Decode two bytes of a 32-bit word from {format} to float32.",
    result="The values of the codes in the low and the high byte of half ``word_sel`` of ``src``.",
    example_word="{b}{a}5678",
)
PACK_PAIR = Instruction(
    "pack_pair",
    {"a": FLOAT, "b": FLOAT, "old": WORD, "word_sel": SELECTOR},
    (dtypes.UInt32DType,),
    2,
    _encoding,
    summary="Round two float32 to {format}, and put them in half of a 32-bit word.",
    result="``old``, with the codes of ``a`` and ``b`` as the low and the high byte of half "
    "``word_sel``.",
    example_word="{b}{a}5678",
)
PACK_STOCHASTIC = Instruction(
    "pack_stochastic",
    {"x": FLOAT, "seed": WORD, "old": WORD, "byte_sel": SELECTOR},
    (dtypes.UInt32DType,),
    4,
    _encoding,
    summary="Round a float32 to {format} stochastically, and put it in a 32-bit word.",
    result="``old``, with the code of ``x`` as byte ``byte_sel``.",
    example_word="1234{a}78",
)
PACK_HALF = Instruction(
    "pack_half",
    {"a": FLOAT, "b": FLOAT},
    (dtypes.UInt16DType,),
    None,
    _encoding,
    summary="Round two float32 to {format}, and pack them in 16 bits.",
    result="The code of ``a`` in the high byte, and that of ``b`` in the low byte.",
    example_word="{a}{b}",
)
UNPACK_HALVES = Instruction(
    "unpack_halves",
    {"a": LONE_HALF_WORD},
    (dtypes.UInt32DType,),
    2**16,
    _float16_table,
    summary="Decode two bytes from {format} to the bits of two float16.",
    result="The bits of two float16. The high half comes from the high byte of ``a``.",
    example_word="{a}{b}",
    example_bits=0x3C00_C000,
)
PACK_NIBBLES = replace(
    PACK_HALF,
    kernel="pack_nibbles",
    outputs=(dtypes.UInt8DType,),
    summary="Round two float32 to {format}, and pack them in a byte.",
    result="The code of ``a`` in the high four bits, and that of ``b`` in the low four.",
)
UNPACK_NIBBLES = replace(
    UNPACK_HALVES,
    kernel="unpack_nibbles",
    inputs={"a": LONE_BYTE},
    choices=2**8,
    summary="Decode both halves of a byte from {format} to the bits of two float16.",
    result="The bits of two float16. The high half comes from the high four bits of ``a``.",
)
UNPACK_SIX_BITS = replace(UNPACK_HALVES, kernel="unpack_six_bits")
UNPACK_EXPONENTS = replace(
    UNPACK_HALVES,
    kernel="unpack_exponents",
    parameters=lambda _: Parameters(),
    summary="Decode two bytes from {format} to the bits of two bfloat16.",
    result="The bits of two bfloat16. The high half comes from the high byte of ``a``.",
    example_bits=0x3F80_4000,
)

UNPACK_SCALED_BYTE = replace(
    UNPACK_BYTE,
    kernel="unpack_scaled_byte",
    inputs={"src": WORD, "scale": FLOAT, "byte_sel": SELECTOR},
    summary="Decode one byte of a 32-bit word from {format} to float32, and scale it.",
    result="The value of the code in byte ``byte_sel`` of ``src``, times the scale.",
)
UNPACK_SCALED_PAIR = replace(
    UNPACK_PAIR,
    kernel="unpack_scaled_pair",
    inputs={"src": WORD, "scale": FLOAT, "word_sel": SELECTOR},
    summary="Decode two bytes of a 32-bit word from {format} to float32, and scale them.",
    result="The values of the codes in the low and the high byte of half ``word_sel`` of ``src``, "
    "times the scale.",
)
UNPACK_SCALED_NIBBLES = Instruction(
    "unpack_scaled_nibbles",
    {"src": WORD, "scale": FLOAT, "byte_sel": SELECTOR},
    (dtypes.Float32DType, dtypes.Float32DType),
    4,
    _decoding,
    summary="Decode two codes of a 32-bit word from {format} to float32, and scale them.",
    result="The values of the codes in the low and the high four bits of byte ``byte_sel`` of "
    "``src``, times the scale.",
    example_word="1234{b}{a}78",
)
UNPACK_SCALED_ROWS = Instruction(
    "unpack_scaled_rows",
    {"src": WORD, "scale": FLOAT},
    (dtypes.Float32DType,),
    None,
    _decoding,
    row_lengths=(6, 1, 32),
    summary="Decode the 32 codes in six 32-bit words from {format} to float32, and scale them.",
    result="The 32 values times the scale, along the last axis. The first comes from the lowest "
    "bits of the first word.",
)
PACK_SCALED_PAIR = replace(
    PACK_PAIR,
    kernel="pack_scaled_pair",
    inputs={"a": FLOAT, "b": FLOAT, "scale": FLOAT, "old": WORD, "word_sel": SELECTOR},
    summary="Scale two float32, round them to {format}, and put them in half of a 32-bit word.",
)
PACK_SCALED_STOCHASTIC = replace(
    PACK_STOCHASTIC,
    kernel="pack_scaled_stochastic",
    inputs={"x": FLOAT, "seed": WORD, "scale": FLOAT, "old": WORD, "byte_sel": SELECTOR},
    summary="Scale a float32, round it to {format} stochastically, and put it in a 32-bit word.",
)
PACK_SCALED_NIBBLES = Instruction(
    "pack_scaled_nibbles",
    {"a": FLOAT, "b": FLOAT, "scale": FLOAT, "old": WORD, "byte_sel": SELECTOR},
    (dtypes.UInt32DType,),
    4,
    _encoding,
    keeps_nan_sign=True,
    summary="Scale two float32, round them to {format}, and put them in a 32-bit word.",
    result="``old``, with the codes of ``a`` and ``b`` as the low and the high four bits of byte "
    "``byte_sel``.",
    example_word="1234{b}{a}78",
)
PACK_STOCHASTIC_NIBBLES = replace(
    PACK_SCALED_NIBBLES,
    kernel="pack_stochastic_nibbles",
    inputs={
        "a": FLOAT,
        "b": FLOAT,
        "seed": WORD,
        "scale": FLOAT,
        "old": WORD,
        "byte_sel": SELECTOR,
    },
    summary="Scale two float32, round them to {format} stochastically, and put them in a word.",
    result=f"{PACK_SCALED_NIBBLES.result} ``a`` is rounded by ``seed``, and ``b`` by the low 32 "
    "bits of ``(seed << 1) ^ (197 if seed >> 31 else 0)``.",
)
PACK_SCALED_ROWS = Instruction(
    "pack_scaled_rows",
    {"a": FLOAT, "b": FLOAT, "scale": FLOAT},
    (dtypes.UInt32DType,),
    None,
    _encoding,
    row_lengths=(16, 16, 1, 6),
    keeps_nan_sign=True,
    summary="Scale 32 float32, round them to {format}, and pack them in six 32-bit words.",
    result="Six words along the last axis. From the lowest bits of the first word on, they hold "
    "the codes of ``a[0]``, ``b[0]``, ``a[1]``, ``b[1]`` and so on.",
)
