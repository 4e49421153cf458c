"""Makes a ufunc of each instruction of a family."""

import itertools
from functools import partial
from typing import cast

import numpy as np

from .._base.known_dtypes import Descriptor, DType
from .._native.loops import KernelLoop, Loop, RowLoop, SelectorLoop
from .._native.methods import add_loop, add_promoter, new_ufunc, set_planner
from .docstrings import describe
from .instructions import Dialect, Family, Instruction


def define(module: str, family: Family) -> dict[str, np.ufunc]:
    """Returns the family's ufuncs by name. Pickle will look for them in `module`."""
    return {name: _define(module, name, *entry) for name, entry in family.items()}


def _define(module: str, name: str, instruction: Instruction, dialect: Dialect) -> np.ufunc:
    counts = len(instruction.inputs), len(instruction.outputs)
    ufunc = new_ufunc(module, name, *counts, "", _signature(instruction))
    # NumPy would start a docstring that it is given with a signature of x1, x2 and so on.
    vars(ufunc)["__doc__"] = describe(module, name, instruction, dialect)
    set_planner(ufunc, partial(_plan, instruction, dialect))
    for inputs in itertools.product(*(each.dtypes for each in instruction.inputs.values())):
        add_loop(ufunc, inputs + instruction.outputs)
    pattern = [np.dtype] * ufunc.nin + [None] * ufunc.nout
    add_promoter(ufunc, [pattern], partial(_promote, name, instruction))
    return ufunc


def _signature(instruction: Instruction) -> str:
    if not instruction.row_lengths:
        return ""
    *inputs, output = (f"({length})" if length > 1 else "()" for length in instruction.row_lengths)
    return f"{','.join(inputs)}->{output}"


def _plan(instruction: Instruction, dialect: Dialect, *operands: Descriptor) -> Loop:
    widths, count = [each.itemsize for each in operands], len(instruction.inputs)
    for place, length in enumerate(instruction.row_lengths):
        widths[place] *= length
    parameters = instruction.parameters(dialect)
    arguments = instruction.kernel, parameters, widths[:count], widths[count:]
    if instruction.row_lengths:
        return RowLoop(*arguments)
    if instruction.choices and operands[count - 1] == np.int64:
        return SelectorLoop(
            *arguments, name=list(instruction.inputs)[-1], choices=instruction.choices
        )
    return KernelLoop(*arguments)


def _promote(name: str, instruction: Instruction, given: list[DType | None]) -> list[DType]:
    chosen = []
    for (operand, register), dtype in zip(instruction.inputs.items(), given, strict=False):
        if dtype is None:
            raise TypeError(f"{name} cannot reduce: call it with each of its operands instead")
        scalar_type = cast(type, dtype.type)
        if not (choice := register.choose(scalar_type)):
            raise TypeError(
                f"{name}: `{operand}` must be {register.expected}, not {scalar_type.__name__}"
                + register.advice
            )
        chosen.append(choice)
    return [*chosen, *instruction.outputs]
