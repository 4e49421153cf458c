"""What the docstring of each scalar type says is checked against the reference."""

import doctest
import math
import re

import numpy as np
import pytest

from support import recorded_flags


def facts_of(spec):
    return dict(re.findall(r"(?m)^- (.+?): (.+)", spec.dtype.__doc__))


def codes_in(text):
    runs = re.findall(r"0x(\w+)(?: to 0x(\w+))?", text)
    assert runs or text == "none"
    return [code for low, high in runs for code in range(int(low, 16), int(high or low, 16) + 1)]


def power_in(text):
    value, exponent = re.fullmatch(r"(\S+) \(2\^(-?\d+)\)", text).groups()
    assert float(value) == 2.0 ** int(exponent)
    return float(value)


def test_the_bits_and_the_range(spec):
    facts, summary = facts_of(spec), spec.dtype.__doc__.partition("\n")[0]
    fields = [1, spec.bits - 1 - spec.mantissa_bits, spec.mantissa_bits] * spec.signed
    assert [int(each) for each in re.findall(r"\d+", summary)] == [spec.bits, *fields]
    assert int(facts["Exponent bias"]) == spec.bias
    assert float(facts["Largest value"]) == spec.largest
    least_normal = spec.magnitude(2**spec.mantissa_bits * spec.signed)
    assert power_in(facts["Least normal value"]) == least_normal
    if spec.signed:
        assert power_in(facts["Least subnormal value"]) == spec.magnitude(1)
    else:
        assert facts["Least subnormal value"] == "none"
    twin = f"``{spec.ml_dtype.__name__}``" if spec.has_twin else "none"
    assert facts["Name in ml_dtypes"] == twin


def test_the_special_codes(spec):
    facts, values = facts_of(spec), spec.values[spec.codes]
    for name, wanted in [
        ("Codes of NaN", np.isnan(values)),
        ("Codes of +Inf and -Inf", np.isinf(values)),
        ("Code of -0", (values == 0) & np.signbit(values)),
    ]:
        assert codes_in(facts[name]) == spec.codes[wanted].tolist()


def test_the_rules_of_a_cast(spec):
    text = " ".join(spec.dtype.__doc__.split())
    beyond = spec.values[spec.round(1e39)]
    word = "NaN" if math.isnan(beyond) else "Inf" if math.isinf(beyond) else "the largest value"
    assert f"too large becomes {word}" in text
    with recorded_flags() as flags:
        spec.dtype(math.inf)
    assert ("warning of an invalid value" in text) == ("invalid" in flags)


def test_the_errors(spec):
    cases = {ValueError: "x", TypeError: object(), OverflowError: 10**400, FloatingPointError: 1e39}
    assert re.findall(r"(?m)^\w+Error$", spec.dtype.__doc__) == [each.__name__ for each in cases]
    for error, value in cases.items():
        with np.errstate(all="raise"), pytest.raises(error):
            spec.dtype(value)


def test_the_examples_of_the_type_and_of_its_methods(spec):
    for thing in (spec.dtype, spec.dtype.is_integer, spec.dtype.as_integer_ratio):
        examples = doctest.DocTestParser().get_doctest(thing.__doc__, {}, spec.name, None, 0)
        assert examples.examples and not doctest.DocTestRunner().run(examples).failed
