"""GPU conversion instructions as ufuncs. An instruction is a row; a GPU family adds its formats."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from numpy import dtypes

from .._formats import Format
from .catalogue import Descriptor, DType
from .loops import Loop
from .methods import add_loop, add_promoter, new_ufunc, set_planner
from .parameters import Decoding, Encoding, Parameters
from .selector_loop import SelectorLoop


@dataclass(frozen=True)
class Register:
    """A kind of operand: the DTypes that loops take, and which serves a given scalar type."""

    dtypes: tuple[DType, ...]
    choose: Callable[[type], DType | None]
    expected: str


def _choose_float(given: type) -> DType | None:
    return dtypes.Float32DType if given in (int, float) or _fits(given, np.float32) else None


def _choose_word(given: type) -> DType | None:
    if given is int or (issubclass(given, np.unsignedinteger) and _fits(given, np.uint32)):
        return dtypes.UInt32DType
    signed = issubclass(given, np.signedinteger) and np.dtype(given).itemsize == 4
    return dtypes.Int32DType if signed else None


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
    (dtypes.UInt32DType, dtypes.Int32DType), _choose_word, "uint32, int32 or a Python int"
)
SELECTOR = Register((dtypes.Int64DType,), _choose_selector, "an integer")


@dataclass(frozen=True)
class Instruction:
    kernel: str
    inputs: dict[str, Register]  # the last is the selector
    outputs: tuple[DType, ...]
    choices: int
    doc: str


UNPACK_BYTE = Instruction(
    "unpack_byte",
    {"src": WORD, "byte_sel": SELECTOR},
    (dtypes.Float32DType,),
    4,
    "Decode byte `byte_sel` of `src` from {format} to float32. Byte 0 is the least significant.",
)
UNPACK_PAIR = Instruction(
    "unpack_pair",
    {"src": WORD, "word_sel": SELECTOR},
    (dtypes.Float32DType, dtypes.Float32DType),
    2,
    "Decode the low and the high byte of half `word_sel` of `src` from {format} to float32.",
)
PACK_PAIR = Instruction(
    "pack_pair",
    {"a": FLOAT, "b": FLOAT, "old": WORD, "word_sel": SELECTOR},
    (dtypes.UInt32DType,),
    2,
    "Round `a` and `b` to the nearest even {format}, and return `old` with them as the low and "
    "the high byte of half `word_sel`.",
)
PACK_STOCHASTIC = Instruction(
    "pack_stochastic",
    {"x": FLOAT, "seed": WORD, "old": WORD, "byte_sel": SELECTOR},
    (dtypes.UInt32DType,),
    4,
    "Round `x` to {format} stochastically, by the top bits of `seed`, and return `old` with it "
    "as byte `byte_sel`.",
)


def define(
    module: str, name: str, instruction: Instruction, row: Format, *, saturate: bool = False
) -> np.ufunc:
    doc = f"The operands are ({', '.join(instruction.inputs)}).\n\n"
    doc += instruction.doc.format(format=row.name)
    if saturate:
        doc += " Inf, and values that are too large, become the largest finite value."
    ufunc = new_ufunc(name, len(instruction.inputs), len(instruction.outputs), doc)
    # Pickle finds a ufunc by these.
    ufunc.__dict__.update(__module__=module, __qualname__=name)

    set_planner(ufunc, partial(_plan, instruction, row, saturate))
    for inputs in itertools.product(*(each.dtypes for each in instruction.inputs.values())):
        add_loop(ufunc, inputs + instruction.outputs)
    pattern = [np.dtype] * ufunc.nin + [None] * ufunc.nout
    add_promoter(ufunc, [pattern], partial(_promote, name, instruction))
    return ufunc


def _plan(instruction: Instruction, row: Format, saturate: bool, *operands: Descriptor) -> Loop:
    encodes = FLOAT in instruction.inputs.values()
    parameters: Parameters = Encoding(row, saturate) if encodes else Decoding(row)
    return SelectorLoop(
        instruction.kernel,
        parameters,
        len(instruction.inputs),
        len(instruction.outputs),
        name=list(instruction.inputs)[-1],
        choices=instruction.choices,
    )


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
