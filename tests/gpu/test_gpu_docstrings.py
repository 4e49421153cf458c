"""What the GPU docstrings say. tests/test_docstrings.py runs the examples of the ufuncs."""

import dataclasses
import doctest
import re

import numpy as np
import pytest

import fp8ufuncs as f8
from fp8ufuncs._gpu import families
from fp8ufuncs._gpu.units import Unit
from reference import ALL_SPECS

FAMILIES = {
    f8.gfx940: families.GFX940,
    f8.gfx950: families.GFX950,
    f8.gfx12: families.GFX12,
    f8.ptx: families.PTX,
}
each_ufunc = pytest.mark.parametrize(
    ("ufunc", "instruction", "dialect"),
    [
        pytest.param(getattr(module, name), *entry, id=f"{module.__name__}.{name}")
        for module, family in FAMILIES.items()
        for name, entry in family.items()
    ],
)


def examples_of(thing):
    return doctest.DocTestParser().get_doctest(thing.__doc__, {}, thing.__name__, None, 0)


def example_operands(ufunc, instruction):
    names = {}
    exec("".join(example.source for example in examples_of(ufunc).examples), names)
    return {name: names[name] for name in instruction.inputs}


@pytest.mark.parametrize("thing", [f8, *FAMILIES, Unit], ids=lambda each: each.__name__)
def test_the_example_of_a_module_or_a_record(thing):
    assert doctest.DocTestRunner().run(examples_of(thing)).failed == 0 < thing.__doc__.count(">>>")


def test_each_field_of_a_unit_is_described():
    fields = [field.name for field in dataclasses.fields(Unit)]
    assert re.findall(r"(?m)^ *(\w+) : ", Unit.__doc__) == fields


@each_ufunc
def test_the_operands_and_the_format_are_named(ufunc, instruction, dialect):
    signature, _, summary, *_ = ufunc.__doc__.splitlines()
    assert signature.startswith(f"{ufunc.__name__}({', '.join(instruction.inputs)}, /")
    assert re.findall(r"(?m)^(\w+) : ", ufunc.__doc__) == [*instruction.inputs, "out"]
    assert re.findall(r"fp\d_\w+", summary) == [dialect.format.name]


@each_ufunc
def test_each_listed_error_is_raised(ufunc, instruction, dialect):
    operands = example_operands(ufunc, instruction)
    *_, last = operands
    mistakes = {TypeError: {last: np.float64(1)}}
    if instruction.choices:
        mistakes[ValueError] = {last: instruction.choices}
    else:
        mistakes[ValueError] = {name: np.zeros(7 + len(name), "u1") for name in operands}
        mistakes[ValueError][last] = np.zeros(3, "u1")
    for word in operands.keys() & {"src", "old"}:
        mistakes[OverflowError] = {word: 2**32}
    assert re.findall(r"(?m)^\w+Error$", ufunc.__doc__) == [each.__name__ for each in mistakes]
    for error, changes in mistakes.items():
        with pytest.raises(error):
            ufunc(*(operands | changes).values())


@each_ufunc
def test_the_rules_for_overflow_and_nan(ufunc, instruction, dialect):
    text, spec = " ".join(ufunc.__doc__.split()), ALL_SPECS[dialect.format.suffix]
    if not instruction.encodes:
        assert ("A code for NaN gives" in text) == spec.has_nan
        return

    def code_of(value):
        """All the codes in the result are made the same, so the lowest will do."""
        operands = example_operands(ufunc, instruction)
        for name in operands.keys() & {"a", "b", "x"}:
            operands[name] = np.full(16, value, np.float32)
        for name in operands.keys() & {"byte_sel", "word_sel"}:
            operands[name] = 0
        return int(ufunc(*operands.values()).flat[0]) % 2**spec.bits

    large, infinite = spec.values[[code_of(3e38), code_of(np.inf)]]
    assert (f"too large, becomes the largest value, {large}" in text) == (infinite == spec.largest)
    assert (f"becomes the largest value, {large}" in text) == (large == spec.largest)
    assert ("gives Inf." in text) == np.isinf(infinite)
    assert ("gives NaN." in text) == np.isnan(infinite)
    if spec.has_nan:
        assert f"gives 0x{code_of(np.nan):02X}" in text and code_of(-np.nan) == code_of(np.nan)
    else:
        sign = -1 if "with the value's sign" in text else 1
        assert spec.values[code_of(-np.nan)] == sign * spec.largest
