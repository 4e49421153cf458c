"""Every function and flag that takes a format takes the same spellings of it."""

import sys

import numpy as np
import pytest

import fp8ufuncs as f8
import fp8ufuncs.dask
from command import run
from reference import ALL_SPECS

SIGNED = {suffix: spec for suffix, spec in ALL_SPECS.items() if spec.signed}
X = np.float32([[1, 2, 3, 4]])


class TorchDtype:
    """torch's dtypes are known by their module and their text, so that torch is never imported."""

    __module__ = "torch"

    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return f"torch.{self.name}"


def names(suffix, bits=8):
    prefixes = f"FP{bits}_", f"Float{bits}_", f"torch.float{bits}_"
    return [suffix, suffix.upper(), *(prefix + suffix for prefix in prefixes)]


@pytest.mark.parametrize("spec", SIGNED.values(), ids=SIGNED)
def test_formats_in_functions(spec):
    had_torch = "torch" in sys.modules
    spellings = [*names(spec.suffix, spec.bits), TorchDtype(f"float{spec.bits}_{spec.suffix}")]
    for name in spellings if spec.has_twin else spellings[:3]:
        results = [
            f8.quantize(X, name).codes,
            f8.quantize(X, "e5m2").requantize(name).codes,
            f8.convert(X, name),
            f8.convert(X, name, out=np.empty(X.shape, spec.dtype)),
            f8.convert(X.astype(spec.dtype), name),
            f8.unpack([1], name),
            fp8ufuncs.dask.quantize(X, name)[0],
        ]
        assert {each.dtype for each in results} == {np.dtype(spec.dtype)}
    assert ("torch" in sys.modules) == had_torch


@pytest.mark.parametrize("name", ["BFloat16", "torch.bfloat16", TorchDtype("bfloat16")])
def test_wider_types_in_functions(name):
    qa = f8.quantize(X, "e4m3fn", scale_dtype=name)
    lazy = fp8ufuncs.dask.dequantize(qa.codes, qa.scales, qa.block, name)
    results = [qa.scales, qa.dequantize(name), f8.convert(X, name), lazy]
    assert {each.dtype.name for each in results} == {"bfloat16"}


def test_other_types():
    assert f8.quantize(X, "e4m3fn", scale_dtype="E8M0FNU").scales.dtype == f8.fp8_e8m0fnu
    assert f8.convert(X, TorchDtype("int32")).dtype == np.int32
    for name in ("e4m3x", "F4", "fp8_e2m1fn", "fp4_e4m3fn"):
        with pytest.raises(TypeError, match=r"not understood\. The formats .* e4m3fn, "):
            f8.convert(X, name)
    with pytest.raises(TypeError, match="not understood"):
        f8.convert(X, TorchDtype("qint8"))


@pytest.mark.parametrize("name", names("e5m2"))
def test_flags(tmp_path, name):
    np.save(source := tmp_path / "x.npy", X)
    codes, out = tmp_path / "codes.safetensors", tmp_path / "out.npy"
    summaries = [
        run("quantize", source, out, "--format", name),
        run("quantize", source, codes)
        and run("requantize", codes, tmp_path / "r.zarr", "--format", name),
    ]
    assert [each["tensors"]["x"]["dtype"] for each in summaries] == ["fp8_e5m2"] * 2
    wide = run("dequantize", codes, out, "--force", "--dtype", "torch.Float16")
    assert wide["tensors"]["x"]["dtype"] == "float16"


@pytest.mark.parametrize("command", ["quantize", "requantize"])
@pytest.mark.parametrize(("name", "notes"), [("e4m3", 1), ("FP8_E4M3", 1), ("e4m3fn", 0)])
def test_e4m3_keeps_its_meaning_with_a_note(tmp_path, command, name, notes):
    f8.save(source := tmp_path / "x.safetensors", {"x": X, "q": f8.quantize(X, "e5m2")})
    summary = run(command, source, tmp_path / "out.safetensors", "--format", name)
    changed = [each["dtype"] for each in summary["tensors"].values() if not each["kept"]]
    assert changed == [f"fp8_{name.lower().removeprefix('fp8_')}"]
    assert sum("--format e4m3fn" in note for note in summary["total"]["notes"]) == notes
