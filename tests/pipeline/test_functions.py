"""Each command is a plain function, which takes its flags as keywords and prints nothing."""

import json
from contextlib import nullcontext

import ml_dtypes
import pytest

import fp8ufuncs as f8
from command import run
from files import model_weights, write_model
from fp8ufuncs._cli.arguments import parse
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


@pytest.mark.parametrize(
    ("command", "source", "options", "flags"),
    [
        (
            "quantize",
            "model",
            {"exclude": "*.q_proj", "search": True},
            "--exclude *.q_proj --search",
        ),
        ("quantize", "model", {"format": "MXFP4", "update": True}, "--format mxfp4 --update"),
        ("dequantize", "fp8", {"dtype": ml_dtypes.bfloat16}, "--dtype bfloat16"),
        ("requantize", "fp8", {"format": f8.fp8_e4m3fnuz}, "--format e4m3fnuz"),
    ],
)
def test_the_public_functions(tmp_path, capsys, command, source, options, flags):
    f8.quantize_files(write_model(tmp_path / "model", model_weights()), tmp_path / "fp8")
    printed = run(command, tmp_path / source, tmp_path / "a", *flags.split())
    function = getattr(f8, f"{command}_files")
    returned = function(str(tmp_path / source), tmp_path / "b", **options)
    assert returned["total"].pop("seconds") > 0 < printed["total"].pop("seconds")
    assert returned == printed
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in "ab"}) == 1
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("command", ["quantize", "dequantize", "requantize"])
def test_every_flag_is_a_keyword_with_the_same_default(command):
    flags = vars(parse([command, "a", "b", *["--format=e5m2"] * (command == "requantize")]))
    flags |= {"format": None} if command == "requantize" else {}
    keywords = getattr(f8, f"{command}_files").__kwdefaults__
    assert flags.keys() - keywords.keys() == {"command", "source", "destination", "json", "all"}
    assert {name: flags[name] or None for name in keywords} == {
        name: value or None for name, value in keywords.items()
    }


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (f8.quantize_files, {"format": "int8"}, ValueError, "format must be one of e4m3fnuz"),
        (f8.quantize_files, {"format": "e8m0fnu"}, ValueError, "format must be one of"),
        (f8.quantize_files, {"scale": "rows"}, ValueError, "expected one of row"),
        (f8.quantize_files, {"scale_rounding": "up"}, ValueError, "floor, ceil, even"),
        (f8.quantize_files, {"column": [0]}, TypeError, "column must be a string"),
        (f8.quantize_files, {"kind": "csv"}, ValueError, "kind must be one of"),
        (f8.dequantize_files, {"dtype": int}, ValueError, "dtype must be one of"),
        (f8.requantize_files, {}, ValueError, "needs a format or a layout"),
        (f8.quantize_files, {}, FileNotFoundError, "missing.npy"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, function, options, error, message):
    with pytest.raises(error, match=message):
        function(tmp_path / "missing.npy", tmp_path / "q.safetensors", **options)
