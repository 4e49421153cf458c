"""Writes the docstring of each GPU ufunc from its Instruction and its Dialect.

The outputs of the examples are worked out from the format's record, and not by the kernels. So
importing plans no loop, and the test that runs the examples checks the one against the other.
"""

from typing import cast

from .._base.docstrings import UFUNC_OPTIONS, examples, section, wrap
from .instructions import Dialect, Instruction
from .registers import FLOAT, SELECTOR, WORD

_MEANINGS = {
    "src": "The words that hold the codes.",
    "old": "The words to put the codes in. Their other bits are copied to the result.",
    "seed": "Random bits. The highest of them are added to the bits that rounding drops, and a "
    "carry rounds the magnitude up.",
    "scale": "The scale, of which only the exponent field counts. The field F means 2^(F - 127), "
    "and 255 means NaN. So the sign is ignored, and 3.0 acts as 2.0.",
    "byte_sel": "Which byte of the word, from 0 for the least significant to 3.",
    "word_sel": "Which half of the word: 0 for the low 16 bits, or 1 for the high 16.",
}
_VALUES = "The values to round. A Python number is first cast to float32."
_EXAMPLE_SCALE = 4.0
_EXAMPLE_OPERANDS = {
    "seed": "0xFFFFFFFF  # which rounds every inexact magnitude up",
    "scale": str(_EXAMPLE_SCALE),
    "old": "0x12345678",
    "byte_sel": "1",
    "word_sel": "1",
}


def describe(module: str, name: str, instruction: Instruction, dialect: Dialect) -> str:
    operands, fmt = ", ".join(instruction.inputs), dialect.format
    rules = _encoding_rules if instruction.encodes else _decoding_rules
    kind = "ndarray" if instruction.row_lengths else "ndarray or scalar"
    result = f"{kind} of {cast(type, instruction.outputs[0].type).__name__}"
    if len(instruction.outputs) == 2:
        result = f"low, high : {result}"
    call = f"f8.{module.rpartition('.')[2]}.{name}({operands})"
    parts = [
        f"{name}({operands}, /, out=None, **kwargs)",
        instruction.summary.format(format=fmt.name),
        wrap(f"A code is the {fmt.bits} bits of one {fmt.name}. {rules(instruction, dialect)}"),
        section("Parameters", [*_operands(instruction), *UFUNC_OPTIONS]),
        section("Returns", [(result, instruction.result)]),
        section("Raises", _errors(instruction)),
        examples(*_example(call, instruction, dialect)),
    ]
    return "\n\n".join(parts)


def _encoding_rules(instruction: Instruction, dialect: Dialect) -> str:
    fmt, is_scaled = dialect.format, "scale" in instruction.inputs
    rules = ["Each value is first divided by the scale, exactly."] * is_scaled
    if "seed" in instruction.inputs:
        rules.append("It is then rounded" if is_scaled else "Each value is rounded")
        rules.append("up or down, as ``seed`` decides.")
    elif dialect.rounding == "nearest_even":
        rules.append("Rounding is to the nearest value, and a tie goes to the even code.")
    else:
        way = "up" if dialect.rounding == "toward_positive" else "down"
        least = f"2^{fmt.least_exponent}"
        rules.append(f"The sign is dropped, and the magnitude is rounded {way} to a power of two.")
        rules.append(f"Zero, and any other value below {least}, becomes {least}.")

    largest = f"the largest value, {fmt.largest_value!r}" + ", with its own sign" * fmt.signed
    beyond = "Inf" if fmt.has_inf else "NaN"
    if dialect.overflow == "saturate":
        rules.append(f"Inf, or a value that is too large, becomes {largest}.")
    elif dialect.overflow == "saturate_finite":
        rules.append(f"A finite value that is too large becomes {largest}, but Inf gives {beyond}.")
    else:
        rules.append(f"Inf, or a value that rounds past {fmt.largest_value!r}, gives {beyond}.")

    nan = "A NaN, in the value or in the scale," if is_scaled else "A NaN of either sign"
    if fmt.has_nan:
        rules.append(f"{nan} gives 0x{dialect.nan_code:02X}, which is a code for NaN.")
    else:
        sign = "with the value's sign" if instruction.keeps_nan_sign else "which is positive"
        rules.append(f"{nan} gives the largest value, {sign}, since the format has no NaN.")
    return " ".join([*rules, "None of this gives a warning."])


def _decoding_rules(instruction: Instruction, dialect: Dialect) -> str:
    rules = ["Decoding is exact."]
    if dialect.format.has_nan:
        nan = "the bits 0x7FFF" if instruction.example_bits else "NaN"
        rules.append(f"A code for NaN gives {nan}.")
    if "scale" in instruction.inputs:
        rules.append(
            "Each value is then multiplied by the scale. A product that is too large for float32 "
            "becomes Inf, with no warning, and a scale of NaN gives NaN."
        )
    return " ".join(rules)


def _operands(instruction: Instruction) -> list[tuple[str, str]]:
    entries = []
    for place, (name, register) in enumerate(instruction.inputs.items()):
        text = _MEANINGS.get(name, _VALUES if instruction.encodes else "The pairs of codes.")
        if instruction.row_lengths and (length := instruction.row_lengths[place]) > 1:
            text += f" The last axis must have the length {length}."
        entries.append((f"{name} : {register.documented_as}", text))
    return entries


def _errors(instruction: Instruction) -> list[tuple[str, str]]:
    registers = instruction.inputs.values()
    wrong_type = "If an operand has another type."
    if FLOAT in registers:
        wrong_type += " An array of float64 or a list of floats must first be cast to float32."
    if WORD in registers:
        wrong_type += " A list of words must first be made an array of uint32."

    wrong_value = "If the operands' shapes do not broadcast together"
    if instruction.choices:
        last = list(instruction.inputs)[-1]
        out_of_range = f"``{last}`` is not from 0 to {instruction.choices - 1}"
        if SELECTOR in registers:
            wrong_value += f", or {out_of_range}"
        else:
            wrong_value = f"If {out_of_range}, where it is a Python int or int64"
    elif instruction.row_lengths:
        wrong_value += ", or a last axis has the wrong length"

    errors = [("TypeError", wrong_type), ("ValueError", f"{wrong_value}.")]
    if WORD in registers:
        errors.append(("OverflowError", "If a Python int for a word is not from 0 to 2^32 - 1."))
    return errors


def _example(call: str, instruction: Instruction, dialect: Dialect) -> list[str]:
    """Each example converts 1 and -2, times the scale if there is one."""
    scale = _EXAMPLE_SCALE if "scale" in instruction.inputs else 1.0
    if instruction.row_lengths:
        write = _example_of_rows
    else:
        write = _example_of_encoding if instruction.encodes else _example_of_decoding
    operands, lines = write(call, instruction, dialect, scale)
    operands = _EXAMPLE_OPERANDS | operands
    return [*(f">>> {name} = {operands[name]}" for name in instruction.inputs), *lines]


_Example = tuple[dict[str, str], list[str]]  # the operands by name, and the lines that follow them


def _example_of_encoding(
    call: str, instruction: Instruction, dialect: Dialect, scale: float
) -> _Example:
    fmt = dialect.format
    rounds_up = "seed" in instruction.inputs or dialect.rounding == "toward_positive"
    codes = [
        _code_of_power(dialect, 0) + rounds_up,
        fmt.largest_code + (dialect.overflow == "nonfinite"),
        fmt.largest_code + (dialect.overflow != "saturate"),
        dialect.nan_code,
    ]
    values = f"np.float32([{1.01 * scale}, 3e38, np.inf, np.nan])"
    words = [_example_word(instruction, dialect, code) for code in codes]
    lines = [f">>> words = {call}", ">>> [hex(word) for word in words]", str(words)]
    return {"a": values, "x": values, "b": str(-2 * scale)}, lines


def _example_of_decoding(
    call: str, instruction: Instruction, dialect: Dialect, scale: float
) -> _Example:
    word = _example_word(instruction, dialect, _code_of_power(dialect, 0))
    if instruction.example_bits:
        lines = [f">>> hex({call})", repr(hex(instruction.example_bits))]
    else:
        low, high = f"np.float32({scale})", f"np.float32({-2 * scale})"
        lines = [f">>> {call}", f"({low}, {high})" if len(instruction.outputs) == 2 else low]
    return {"a": word, "src": word}, lines


def _example_of_rows(
    call: str, instruction: Instruction, dialect: Dialect, scale: float
) -> _Example:
    dtype = f"f8.{dialect.format.name}"
    if instruction.encodes:
        a, b = (f"np.full(16, {value * scale}, np.float32)" for value in (1.01, -2))
        lines = [f">>> words = {call}", f">>> words.shape, f8.unpack(words, {dtype})[:4].tolist()"]
        return {"a": a, "b": b}, [*lines, str(((6,), [1.0, -2.0] * 2))]
    lines = [f">>> values = {call}", ">>> values.shape, values[:4].tolist()"]
    source = f"f8.pack(np.array([1, -2] * 16, {dtype}))"
    return {"src": source}, [*lines, str(((32,), [scale, -2 * scale] * 2))]


def _code_of_power(dialect: Dialect, exponent: int) -> int:
    return (exponent + dialect.format.bias) << dialect.format.mantissa_bits


def _example_word(instruction: Instruction, dialect: Dialect, first: int) -> str:
    """The word that holds the code `first`, and the code of -2 (or of 2, with no sign) after it."""
    second = _code_of_power(dialect, 1) | dialect.format.sign_bit
    digits = "x" if dialect.format.bits == 4 else "02x"
    word = instruction.example_word.format(a=format(first, digits), b=format(second, digits))
    return hex(int(word, 16))
