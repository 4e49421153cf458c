"""Each command is a plain function, which takes its flags as keywords and prints nothing."""

import json
from contextlib import nullcontext

import pytest

from command import run
from files import model_weights, write_model
from fp8ufuncs._pipeline import measuring, plans

JOBS = [
    (plans.quantize, ["model", None], {}),
    (plans.quantize, ["model", None], {"layout": "fine-grained", "scale": "block:64x128"}),
    (plans.dequantize, ["fp8", None], {}),
    (plans.dequantize, ["fp8", None], {"dtype": "bfloat16"}),
    (plans.requantize, ["fp8", None], {"format": "e4m3fnuz"}),
    (measuring.inspect, ["fp8"], {}),
    (measuring.compare, ["model", "fp8"], {}),
]


@pytest.mark.parametrize(("function", "names", "options"), JOBS)
def test_a_function_returns_what_its_command_prints(tmp_path, capsys, function, names, options):
    plans.quantize(write_model(tmp_path / "model", model_weights()), tmp_path / "fp8")
    flags = [f"--{name}={value}" for name, value in options.items()]
    printed = run(function.__name__, *(tmp_path / (name or "a") for name in names), *flags)
    totals, parts = [], []

    def progress(total):
        totals.append(total)
        return nullcontext(parts.append)

    summary = function(*(tmp_path / (name or "b") for name in names), **options, progress=progress)
    returned = json.loads(json.dumps(summary.as_dict()))
    assert returned["total"].pop("seconds") == summary.seconds > 0
    del printed["total"]["seconds"]
    assert returned == printed
    assert totals == [sum(parts)] != [0]
    assert capsys.readouterr() == ("", "")
