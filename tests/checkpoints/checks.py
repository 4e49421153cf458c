"""What the tests of other people's layouts assert."""

import re
from pathlib import Path

import pytest

import fp8ufuncs as f8
from command import refusal
from files import contents
from support import assert_values

COMMANDS = [["dequantize"], ["requantize", "--format", "e4m3fnuz"], ["quantize"]]


def like(source, name="out"):
    return Path(name + source.suffix)


def assert_has_weights(tensors, stand_in):
    for name, expected in stand_in.weights().items():
        found = tensors[name]
        if isinstance(found, f8.QuantizedArray):
            expected = expected + 0 if "fnuz" in found.codes.dtype.name else expected  # no -0
            found = found.dequantize()
        assert_values(found, expected)


def assert_refused(source, named):
    before = contents(Path())
    for command, *flags in COMMANDS:
        error = refusal(command, source, like(source), *flags)
        assert named in error or (command == "quantize" and "already quantized" in error)
    with pytest.raises(f8.FileFormatError, match=re.escape(named)):
        f8.load_model(source)
    assert contents(Path()) == before
