"""The command with formats of four and six bits, the named schemes and --search."""

import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import zarr

import fp8ufuncs as f8
from command import refusal, run, text
from fp8ufuncs._pipeline import zarr_output
from reference import NARROW_SPECS
from reference_blocks import E4M3, E8M0, NAMED, PACKED, assert_same, varied, with_nonfinite
from support import assert_codes, assert_values

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

FP4 = f8.fp4_e2m1fn
outputs = pytest.mark.parametrize("out", ["q.safetensors", "q.zarr"])


@pytest.fixture
def x(rng, in_a_new_folder):
    np.save("x.npy", x := with_nonfinite(rng, varied(rng, (9, 75))))
    return x


def assert_errors(fields, x, qa):
    expected = vars(f8.error_report(x, qa))
    assert {name: fields[name] for name in expected} == pytest.approx(expected)


@outputs
@pytest.mark.parametrize("name", NAMED)
def test_there_and_back(small_pieces, small_boxes, x, name, out):
    qa = f8.quantize(x, name)
    fields = run("quantize", "x.npy", out, "--format", name.upper())["tensors"]["x"]
    assert_same(f8.load(out)["x"], qa)
    assert_errors(fields, x, qa)
    assert_errors(run("compare", "x.npy", out)["tensors"]["x"], x, qa)
    values = qa.dequantize()
    seen = run("inspect", out)["tensors"]["x"]
    assert seen["absmax"] == np.abs(values[np.isfinite(values)]).max()
    assert seen["nonfinite"] == np.sum(~np.isfinite(values))
    for each in (fields, seen):
        described = [each[key] for key in ("dtype", "shape", "block", "bytes", "size")]
        assert described == [str(qa.codes.dtype), [9, 75], list(qa.block), qa.nbytes, qa.size]
    back = run("dequantize", out, "back.npy")["total"]
    assert (back["original_bytes"], back["nonfinite"]) == (qa.nbytes, seen["nonfinite"])
    assert_values(np.load("back.npy"), values)


@outputs
@pytest.mark.parametrize(
    ("flags", "dtype", "options"),
    [
        ("--format mxfp4 --scale-rounding even", "mxfp4", {"scale_rounding": "even"}),
        ("--scale mx --scale-rounding ceil", "mxfp8", {"scale_rounding": "ceil"}),
        ("--format fp4_e2m1fn --scale mx", "mxfp4", {}),
        ("--format nvfp4 --search", "nvfp4", {"search": True}),
        ("--search", E4M3, {"axis": 0, "search": True}),
        ("--format e2m3fn --scale tensor", f8.fp6_e2m3fn, {}),
        ("--format e3m2fn --scale block:2x3", f8.fp6_e3m2fn, {"block": (2, 3)}),
    ],
)
def test_flags(small_pieces, small_boxes, x, out, flags, dtype, options):
    run("quantize", "x.npy", out, *flags.split())
    assert_same(f8.load(out)["x"], f8.quantize(x, dtype, **options))


@outputs
@pytest.mark.parametrize("name", PACKED[2:])
def test_odd_shapes_and_types(rng, name, out):
    tensors = {str(s): varied(rng, s, np.float16) for s in [(), (0,), (3, 0), (5,), (2, 3, 64)]}
    np.savez("x.npz", ids=np.arange(3), **tensors)
    assert "1 integer" in text("quantize", "x.npz", out, "--format", name, "--search")
    run("dequantize", out, "back.zarr", "--dtype", "original")
    loaded, back = f8.load(out), f8.load("back.zarr")
    for key, values in tensors.items():
        assert_same(loaded[key], qa := f8.quantize(values, name, search=True))
        assert_codes(back[key], qa.dequantize(np.float16))


@pytest.mark.parametrize(
    ("shape", "chunks", "flags", "dtype", "options"),
    [
        ((20, 70), (11, 23), "--format nvfp4", "nvfp4", {}),
        ((20, 70), (20, 5), "--format mxfp6_e2m3", "mxfp6_e2m3", {}),
        ((40, 41), (20, 9), "--format e2m3fn", f8.fp6_e2m3fn, {"axis": 0}),
        ((20, 41), (11, 23), "--format e2m1fn --scale tensor", FP4, {}),
        ((20, 41), (11, 23), "--scale tensor", E4M3, {}),
        ((60, 25), (60, 5), "--format e2m1fn --scale block:1x7", FP4, {"block": (1, 7)}),
        ((60, 35), (30, 5), "--format e3m2fn --scale block:4x3", f8.fp6_e3m2fn, {"block": (4, 3)}),
    ],
)
def test_zarr_whose_chunks_cut_blocks(small_boxes, rng, shape, chunks, flags, dtype, options):
    x = varied(rng, shape)
    x[-1, -1] = 99 if "tensor" in flags else np.nan
    zarr.create_array("x.zarr", data=x, chunks=chunks)
    for search in ([], ["--search"]):
        run("quantize", "x.zarr", "q.zarr", "--force", *flags.split(), *search)
        assert_same(f8.load("q.zarr")["x"], qa := f8.quantize(x, dtype, search=search, **options))
    run("dequantize", "q.zarr", "back.zarr")
    assert_values(f8.load("back.zarr")["x"], qa.dequantize())


def test_a_search_holds_few_tallies(monkeypatch, small_boxes, rng):
    """Each is far larger than a scale, so a source with many cut blocks is read by whole rows."""
    monkeypatch.setattr(zarr_output, "_MOST_ITEMS", 1000)
    zarr.create_array("x.zarr", data=(x := varied(rng, (60, 16))), chunks=(60, 4))
    for flags, columns in [([], 4), (["--search"], 16)]:
        run("quantize", "x.zarr", "q.zarr", "--force", *flags)
        assert_same(f8.load("q.zarr")["x"], f8.quantize(x, E4M3, axis=0, search=flags))
        assert zarr.open_array("q.zarr/codes").chunks[1] == columns


SOURCES = {
    "tiles": (E4M3, {"block": (4, 24)}),
    "mxfp4": ("mxfp4", {}),
    "nvfp4": ("nvfp4", {}),
}


@pytest.mark.parametrize(
    ("source", "name", "out"),
    list(
        itertools.product(
            SOURCES, ["mxfp4", "nvfp4", "e4m3fnuz", "e2m3fn"], ["safetensors", "zarr"]
        )
    ),
)
def test_requantize(small_pieces, small_boxes, rng, source, name, out):
    dtype, options = SOURCES[source]
    x = varied(rng, (6, 250) if name == "nvfp4" else (11, 60))
    x[2, 3] = np.nan
    f8.save("x.safetensors", {"x": (qa := f8.quantize(x, dtype, **options))})
    new = {"e4m3fnuz": f8.fp8_e4m3fnuz, "e2m3fn": f8.fp6_e2m3fn}.get(name, name)
    fields = run("requantize", "x.safetensors", f"q.{out}", "--format", name)["tensors"]["x"]
    assert_same(f8.load(f"q.{out}")["x"], expected := qa.requantize(new))
    assert (fields["bytes"], bool(fields["kept"])) == (expected.nbytes, source == name)
    assert fields["kept"] or fields["nonfinite"] == np.isnan(expected.dequantize()).sum()


def test_requantize_with_flags_from_zarr(small_boxes, x):
    run("quantize", "x.npy", "x.zarr", "--format", "nvfp4")
    qa, flags = f8.quantize(x, "nvfp4"), ["--search", "--scale-rounding", "even"]
    for out in ("q.zarr", "q.safetensors"):
        run("requantize", "x.zarr", out, "--format", "mxfp4", *flags)
        assert_same(f8.load(out)["x"], qa.requantize("mxfp4", scale_rounding="even", search=True))


@pytest.mark.parametrize(("name", "dtype"), [("e2m1fn", FP4), ("e4m3fn", E4M3)])
def test_a_copy_from_zarr_with_fewer_scales_than_pieces(small_pieces, x, name, dtype):
    run("quantize", "x.npy", "x.zarr", "--format", name, "--scale", "tensor")
    run("requantize", "x.zarr", "q.safetensors", "--format", name)
    assert_same(f8.load("q.safetensors")["x"], f8.quantize(x, dtype))


@pytest.mark.parametrize("spec", NARROW_SPECS.values(), ids=NARROW_SPECS)
@pytest.mark.parametrize("out", ["q.npy", "q.npz", "q.safetensors", "q.zarr"])
def test_no_scales(rng, spec, out):
    np.save("q0.npy", x := varied(rng, (5, 8)) * 9)
    flags = ["--format", spec.suffix, "--scale", "none"]
    total = run("quantize", "q0.npy", out, *flags)["total"]
    [codes] = f8.load(out).values()
    assert codes.dtype == spec.dtype
    assert_codes(codes, spec.round(x))
    size = 5 * spec.bits if out == "q.safetensors" else 40
    assert total["bytes"] == run("inspect", out)["total"]["bytes"] == size
    for name in ("mxfp4", "e4m3fn"):
        run("requantize", out, f"{name}.safetensors", "--format", name)
    assert_values(*(each.dequantize() for each in f8.load("e4m3fn.safetensors").values()), codes)
    expected = f8.quantize(codes, "mxfp4", scale_rounding="ceil")
    assert_same(*f8.load("mxfp4.safetensors").values(), expected)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_codes_with_no_scales_cannot_hold_nan(bad):
    np.save("x.npy", np.float32([1, bad]))
    np.save("codes.npy", np.float32([1, bad]).astype(f8.fp8_e5m2))
    assert "NaN or Inf" in refusal("quantize", "x.npy", "q.npy", "--format", "e2m1fn")
    assert "NaN or Inf" in refusal("requantize", "codes.npy", "q.npy", "--format", "e2m1fn")
    assert not Path("q.npy").exists()
    assert run("quantize", "x.npy", "q.npy", "--format", "e4m3fnuz")["total"]["nonfinite"] == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("quantize x.npy q.safetensors --format mxfp5", "nvfp4"),
        ("quantize x.npy q.safetensors --format mxfp4 --scale row", "leave out --scale"),
        ("quantize x.npy q.npy --format mxfp4", "scales need .safetensors"),
        ("quantize x.npy q.npz --search", "scales need .safetensors"),
        ("quantize x.npy q.zarr --search --scale none", "--scale none"),
        ("quantize x.npy q.zarr --format nvfp4 --scale-rounding even", "powers of two"),
        ("quantize huge.npy q.zarr --format nvfp4", "too large"),
        ("quantize huge.npy q.safetensors --format mxfp4", "too large"),
        ("requantize mx.safetensors q.npy --format mxfp8", "scales need .safetensors"),
        ("requantize mx.safetensors q.npy --format e4m3fn", "scales"),
        ("requantize mx.safetensors q.zarr --format nvfp4 --scale-rounding ceil", "e8m0"),
        ("requantize x.npy q.zarr --format nvfp4", "use quantize"),
        ("dequantize mx.safetensors q.npy --dtype float16", "too large for float16"),
    ],
)
def test_refusals(x, words, cause):
    np.save("huge.npy", np.array([1e300]))
    f8.save(
        "mx.safetensors", {"x": f8.QuantizedArray(np.ones(2, FP4), np.full(1, 2**20, E8M0), 32)}
    )
    assert cause in refusal(*words.split())
    assert not any(Path().glob("*q.*"))


@pytest.mark.slow
def test_memory():
    f8.runtime.set_num_threads(1)
    np.save("x.npy", np.ones((4096, 8192), np.float16))
    tracemalloc.start()
    run("quantize", "x.npy", "q.safetensors", "--format", "nvfp4")
    run("requantize", "q.safetensors", "r.safetensors", "--format", "mxfp6_e2m3")
    total = run("compare", "q.safetensors", "r.safetensors")["total"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (total["max_error"], peak < 12e6) == (0, True), peak
