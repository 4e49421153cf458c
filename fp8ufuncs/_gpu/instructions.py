"""GPU conversion instructions as ufuncs. A family, in families.py, gives each its formats."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, cast

import numpy as np
from numpy import dtypes

from .._base.formats import Format
from .._base.known_dtypes import Descriptor, DType
from .._base.modes import Mode, Overflow
from .._native.loops import KernelLoop, Loop, SelectorLoop
from .._native.methods import add_loop, add_promoter, new_ufunc, set_planner
from .._native.parameters import Decoding, Encoding, Parameters, Table


@dataclass(frozen=True)
class Register:
    """A kind of operand: the DTypes that loops take, and which serves a given scalar type."""

    dtypes: tuple[DType, ...]
    choose: Callable[[type], DType | None]
    expected: str


def _choose_float(given: type) -> DType | None:
    return dtypes.Float32DType if given in (int, float) or _fits(given, np.float32) else None


def _choose_bits(width: int, given: type) -> DType | None:
    """Unsigned integers that fit, or signed ones of this very width, taken as their bits."""
    unsigned, signed = np.dtype(f"u{width}"), np.dtype(f"i{width}")
    if given is int or (issubclass(given, np.unsignedinteger) and _fits(given, unsigned.type)):
        return type(unsigned)
    return type(signed) if issubclass(given, np.integer) and np.dtype(given) == signed else None


def _choose_selector(given: type) -> DType | None:
    return dtypes.Int64DType if issubclass(given, int | np.integer | np.bool) else None


def _fits(given: type, wider: type) -> bool:
    return issubclass(given, np.generic) and np.can_cast(given, wider)


FLOAT = Register(
    (dtypes.Float32DType,),
    _choose_float,
    "float32, a narrower type or a Python number (the GPU sees float32: cast to it first)",
)
WORD = Register(
    (dtypes.UInt32DType, dtypes.Int32DType),
    partial(_choose_bits, 4),
    "uint32, int32 or a Python int",
)
# NumPy hands a ufunc's only input over as an int64 if it is a Python int.
LONE_HALF_WORD = Register(
    (dtypes.UInt16DType, dtypes.Int16DType, dtypes.Int64DType),
    partial(_choose_bits, 2),
    "uint16, int16 or a Python int",
)
SELECTOR = Register((dtypes.Int64DType,), _choose_selector, "an integer")


@dataclass(frozen=True)
class Dialect:
    """How a GPU family treats one format."""

    format: Format
    nan_code: int  # for a NaN of either sign
    overflow: Overflow = "nonfinite"


def _encoding(dialect: Dialect) -> Parameters:
    return Encoding(dialect.format, Mode(overflow=dialect.overflow), dialect.nan_code)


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

_OVERFLOW_DOCS = {
    "saturate": " Inf, and values that are too large, become the largest finite value.",
    "saturate_finite": " Finite values that are too large become the largest finite value.",
}


Family: TypeAlias = dict[str, tuple[Instruction, Dialect]]


def define(module: str, family: Family) -> dict[str, np.ufunc]:
    """`module` is where pickle will look for them."""
    return {name: _define(module, name, *entry) for name, entry in family.items()}


def _define(module: str, name: str, instruction: Instruction, dialect: Dialect) -> np.ufunc:
    doc = f"The operands are ({', '.join(instruction.inputs)}).\n\n"
    doc += instruction.doc.format(format=dialect.format.name)
    if FLOAT in instruction.inputs.values():
        doc += _OVERFLOW_DOCS.get(dialect.overflow, "")
    ufunc = new_ufunc(module, name, len(instruction.inputs), len(instruction.outputs), doc)
    set_planner(ufunc, partial(_plan, instruction, dialect))
    for inputs in itertools.product(*(each.dtypes for each in instruction.inputs.values())):
        add_loop(ufunc, inputs + instruction.outputs)
    pattern = [np.dtype] * ufunc.nin + [None] * ufunc.nout
    add_promoter(ufunc, [pattern], partial(_promote, name, instruction))
    return ufunc


def _plan(instruction: Instruction, dialect: Dialect, *operands: Descriptor) -> Loop:
    widths, count = [each.itemsize for each in operands], len(instruction.inputs)
    parameters = instruction.parameters(dialect)
    arguments = instruction.kernel, parameters, widths[:count], widths[count:]
    if instruction.choices and operands[count - 1] == np.int64:
        return SelectorLoop(
            *arguments, name=list(instruction.inputs)[-1], choices=instruction.choices
        )
    return KernelLoop(*arguments)


def _promote(name: str, instruction: Instruction, given: list[DType | None]) -> list[DType]:
    chosen = []
    for (operand, register), dtype in zip(instruction.inputs.items(), given, strict=False):
        if dtype is None:
            raise TypeError(f"{name} cannot reduce")
        scalar_type = cast(type, dtype.type)
        if not (choice := register.choose(scalar_type)):
            raise TypeError(
                f"{name}: `{operand}` must be {register.expected}, not {scalar_type.__name__}"
            )
        chosen.append(choice)
    return [*chosen, *instruction.outputs]
