import dataclasses
import io
import os
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from command import COMMAND, refusal, run, text
from files import contents, header_of, write_safetensors
from fp8ufuncs._cli.main import main
from reference_scales import SIGNED, WIDE, awkward
from support import assert_codes, assert_values, posix, quietly

E4M3 = f8.fp8_e4m3fn
OUT, BACK = "out.safetensors", "back.safetensors"


@pytest.fixture(autouse=True)
def x(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", x := awkward(rng, (45, 70)))
    return x


def report(x, qa):
    return pytest.approx(dataclasses.asdict(f8.error_report(x, qa)))


def errors_in(fields):
    return {field.name: fields[field.name] for field in dataclasses.fields(f8.ErrorReport)}


@pytest.mark.parametrize(
    ("scale", "options"),
    [
        ([], {"axis": 0}),
        (["--scale", "tensor"], {}),
        (["--scale", "block:16x32"], {"block": (16, 32)}),
        (["--scale", "mx"], {"block": (32,), "scale_dtype": f8.fp8_e8m0fnu}),
    ],
)
@pytest.mark.parametrize("spec", SIGNED, ids=lambda spec: spec.suffix)
def test_the_command_does_what_the_functions_do(x, small_pieces, spec, scale, options):
    expected = f8.quantize(x, spec.dtype, **options)
    written = run("quantize", "x.npy", OUT, "--format", spec.suffix, *scale)
    found = f8.load(OUT)["x"]
    assert_codes(found.codes, expected.codes)
    assert_codes(found.scales, expected.scales)
    for summary in (written, run("compare", "x.npy", OUT)):
        assert errors_in(summary["total"]) == report(x, expected)
        assert errors_in(summary["tensors"]["x"]) == report(x, expected)
        assert (summary["total"]["original_bytes"], summary["total"]["bytes"]) == (
            x.nbytes,
            expected.nbytes,
        )
    assert run("dequantize", OUT, "back.npy")["total"]["nonfinite"] == written["total"]["nonfinite"]
    assert_values(np.load("back.npy"), expected.dequantize())


def test_numpy_destinations_hold_saturated_codes():
    np.save("y.npy", y := np.array([[1, 500, -1e30], [1e-9, np.nan, np.inf]]))
    expected = quietly(f8.convert, y, E4M3, overflow="saturate_finite")
    total = run("quantize", "y.npy", "out.npy")["total"]
    assert (total["saturated"], total["flushed"], total["nonfinite"]) == (2, 1, 2)
    assert "2 saturated, 1 flushed to zero, 2 non-finite" in text("quantize", "y.npy", "out.npz")
    run("quantize", "y.npy", OUT, "--scale", "none")
    with np.load("out.npz") as archive:
        for codes in (np.load("out.npy"), archive["y"], f8.load(OUT)["y"]):
            assert codes.dtype == E4M3
            assert_codes(codes, expected)
    assert errors_in(run("compare", "y.npy", "out.npy")["total"]) == errors_in(total)
    assert "holds codes alone" in refusal("quantize", "y.npy", "z.npy", "--scale", "row")
    assert "cannot hold the bfloat16" in refusal("dequantize", OUT, "z.npy", "--dtype", "bfloat16")


def test_files_as_people_have_them(x, tmp_path):
    run("quantize", "x.npy", OUT)
    for folder, array in enumerate([np.asfortranarray(x), x.astype(">f4", order="F")]):
        (folder := tmp_path / f"données {folder}").mkdir()
        for name, save in {
            "x.NPY": np.save,
            "a.npz": np.savez,
            "b.Npz": np.savez_compressed,
        }.items():
            with (folder / name).open("wb") as file:
                save(file, **{"arr" if save is np.save else "x": array})
            run("quantize", folder / name, BACK, "--force")
            assert (tmp_path / BACK).read_bytes() == (tmp_path / OUT).read_bytes()
            assert_values(f8.load(folder / name)["x"], x)


@pytest.mark.parametrize("scale", ["row", "tensor", "block:2x2", "mx", "none"])
def test_odd_shapes(scale):
    arrays = {str(shape): np.full(shape, 3.5) for shape in [(), (0,), (3, 0), (5,), (2, 3, 4)]}
    np.savez("odd.npz", **arrays)
    rows = run("quantize", "odd.npz", OUT, "--scale", scale)["tensors"]
    if scale == "row":
        assert (rows["(5,)"]["block"], rows["(2, 3, 4)"]["block"]) == ([5], [1, 3, 4])
    run("dequantize", OUT, BACK, "--dtype", "float64")
    for name, array in f8.load(BACK).items():
        assert_array_equal(array, arrays[name], strict=True)
    assert (
        run("inspect", OUT)["total"]["size"]
        == run("compare", "odd.npz", OUT)["total"]["size"]
        == 30
    )


def test_other_tensors_pass_through(x, tmp_path):
    others = {"ids": np.arange(3), "mask": np.array([True]), "codes": np.ones(2, E4M3)}
    others |= {"codes_scale": np.float32([0.3]), "done": f8.quantize(x, f8.fp8_e5m2, axis=1)}
    f8.save("in.safetensors", others | {"x": x})
    assert "1 integer, 1 boolean, 3 already quantized" in text("quantize", "in.safetensors", OUT)
    loaded = dict(f8.load(OUT))
    del loaded["x"]
    f8.save(BACK, loaded)
    f8.save(OUT, others)
    assert (tmp_path / BACK).read_bytes() == (tmp_path / OUT).read_bytes()
    for words in (["dequantize"], ["requantize", "--format", "e5m2"], ["compare"]):
        assert "'codes_scale' seems to scale 'codes'" in refusal(*words, OUT, BACK, "--force")


@pytest.mark.parametrize("scale", ["scale_weight", "input_scale"])
def test_other_programs_scales_are_neither_quantized_nor_ignored(scale):
    f8.save("in.safetensors", {"a.weight": np.ones(2, E4M3), f"a.{scale}": np.float32(3)})
    assert "requantize changes those" in text("quantize", "in.safetensors", OUT, "--format", "e5m2")
    assert f8.load(OUT)[f"a.{scale}"].dtype == np.float32
    assert "seems to scale" in refusal("dequantize", OUT, BACK)


def test_dequantize_says_when_codes_have_no_scale():
    np.save("codes.npy", np.ones(2, E4M3))
    assert "Found no scales for 1 tensor" in text("dequantize", "codes.npy", BACK)


def test_metadata_is_kept(x, tmp_path):
    run("quantize", write_safetensors(tmp_path / "in.safetensors", {"x": x}, {"by": "é"}), OUT)
    run("dequantize", OUT, BACK)
    assert header_of(tmp_path / BACK)["__metadata__"] == {"by": "é"}


def test_include_and_exclude(x):
    np.savez("in.npz", **dict.fromkeys(["a.weight", "a.bias", "b[0]", "c"], x))
    flags = ["--include", "a.*", "--include", "b[0]", "--exclude", "*.bias", "--exclude", "typo"]
    summary = run("quantize", "in.npz", OUT, *flags)
    assert [row["kept"] for row in summary["tensors"].values()] == [
        None,
        "excluded",
        None,
        "not included",
    ]
    assert summary["total"]["notes"] == ["--exclude 'typo' matched no tensor."]
    assert "'typo' matches no tensor" in refusal("quantize", "in.npz", BACK, "--include", "typo")


def test_a_folder_is_mirrored_or_merged(x, tmp_path):
    (tmp_path / "data/deep").mkdir(parents=True)
    np.save("data/a.npy", x)
    np.savez("data/b.npz", part=x[1:])
    np.savez("data/deep/c.npz", part=x[2:])
    for name in ("._a.npy", "notes.txt"):
        (tmp_path / "data" / name).write_text("other")
    assert "Not copied: notes.txt" in text("quantize", "data", "mirror")
    run("quantize", "data", OUT)
    assert list(f8.load("mirror/deep/c.safetensors")) == ["part"]
    for place in ("mirror", OUT):
        assert list(run("compare", "data", place)["tensors"]) == ["a", "b/part", "deep/c/part"]
    np.save("data/b.npy", x)
    assert "would become b.safetensors too" in refusal("quantize", "data", "again")


@pytest.mark.parametrize("wide", WIDE)
def test_dequantize_to_each_type(x, wide):
    f8.save("in.safetensors", {"x": x.astype(wide)})
    run("quantize", "in.safetensors", OUT)
    for dtype in (np.dtype(wide).name, "original"):
        run("dequantize", OUT, BACK, "--dtype", dtype, "--force")
        assert_codes(f8.load(BACK)["x"], f8.load(OUT)["x"].dequantize(wide))


def test_dequantize_tells_what_a_narrow_type_loses():
    f8.save(OUT, {"x": f8.quantize([0, 1e-9, 1 / 3], E4M3, axis=0)})
    total = run("dequantize", OUT, BACK, "--dtype", "float16")["total"]
    assert total["flushed"] == 1
    assert total["max_error"] == pytest.approx(1 / 3 - float(np.float16(1 / 3)), rel=1e-3)
    f8.save(OUT, {"x": f8.quantize([1e5], E4M3)})
    error = refusal("dequantize", OUT, "y.npy", "--dtype", "float16")
    assert f"{OUT}: tensor 'x': values are too large for float16" in error


@pytest.mark.parametrize("suffix", ["e4m3fnuz", "e5m2"])
def test_requantize(x, small_pieces, suffix):
    qa, plain = f8.quantize(x, E4M3, block=(8, 8)), np.array([448, -0.0, np.nan], E4M3)
    f8.save("in.safetensors", {"x": qa, "plain": plain, "bias": x[0]})
    total = run("requantize", "in.safetensors", OUT, "--format", suffix)["total"]
    loaded = f8.load(OUT)
    assert_values(loaded["x"][...], qa.requantize(f"fp8_{suffix}").dequantize())
    assert_array_equal(loaded["plain"][...], [448, 0, np.nan])
    assert (total["max_error"] == 0) == (suffix == "e4m3fnuz")
    assert run("compare", "in.safetensors", OUT)["total"]["max_error"] == total["max_error"]
    assert "has no fp8 tensor" in refusal("requantize", "x.npy", BACK, "--format", suffix)


def test_inspect():
    qa = f8.quantize([[-7, np.nan], [1, 2]], E4M3, axis=0)
    f8.save(OUT, {"q": qa, "b": np.array([np.inf, 3], ml_dtypes.bfloat16), "c": np.complex64(1)})
    found = run("inspect", OUT)["tensors"]
    assert found["q"] == {
        "dtype": "fp8_e4m3fn",
        "shape": [2, 2],
        "block": [1, 2],
        "scale_dtype": "float32",
        "bytes": 12,
        "size": 4,
        "absmax": 7,
        "nonfinite": 1,
    }
    assert (found["b"]["absmax"], found["c"]["absmax"]) == (3, None)
    assert "3 tensors, 7 values, 24B, 2 non-finite." in text("inspect", OUT)


def test_a_missing_tensor_is_a_key_error_that_names_some_others():
    with pytest.raises(KeyError) as caught:
        f8.load("x.npy")["title"]
    assert caught.value.args == ("title",) and "such as: 'x'" in caught.value.__notes__[0]


def test_compare_names_what_does_not_match(x):
    np.savez("a.npz", x=x, y=x)
    np.savez("b.npz", x=x, z=x)
    np.savez("c.npz", y=x.T)
    assert run("compare", "a.npz", "b.npz")["total"]["notes"] == [
        "Only in a.npz: y.",
        "Only in b.npz: z.",
    ]
    assert "c.npz: tensor 'y': the shapes" in refusal("compare", "a.npz", "c.npz")
    assert "no tensor's name in common" in refusal("compare", "b.npz", "c.npz")


def test_compare_counts_a_tensor_that_only_lost_values_to_nan():
    np.savez("a.npz", same=[1, np.nan], spoilt=[1.0, 2])
    np.savez("b.npz", same=[1, np.nan], spoilt=[1, np.nan])
    rows = run("compare", "a.npz", "b.npz")["tensors"]
    assert (rows["same"]["kept"], rows["spoilt"]["kept"]) == ("unchanged", None)


@pytest.mark.slow
def test_names_stay_plain_text(x, tmp_path):
    name = "\x1b[2J[red]$\\frac$\n\u202e重み"
    f8.save("in.safetensors", {name: x, "zeros": np.zeros(3)})
    for words in (
        ["quantize", "in.safetensors", OUT],
        ["inspect", OUT],
        ["compare", "in.safetensors", OUT, "--plot", "plot.svg"],
    ):
        assert r"\x1b[2J[red]$\frac$\n\u202e重み " in text(*words)
    assert r"[red]$\frac$" in (tmp_path / "plot.svg").read_text("utf-8")
    assert name in run("inspect", OUT)["tensors"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"\u91cd" in subprocess.check_output([*COMMAND, "inspect", OUT], env=ascii_only)


def test_plot(tmp_path, monkeypatch):
    run("quantize", "x.npy", OUT)
    run("compare", "x.npy", OUT, "--plot", "plot.PNG")
    assert (tmp_path / "plot.PNG").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in refusal("compare", "x.npy", OUT, "--plot", "plot.PNG")
    run("compare", "x.npy", "x.npy", "--plot", "plot.PNG", "--force")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "fp8ufuncs[plot]" in refusal("compare", "x.npy", OUT, "--plot", "other.png")


def test_progress_shows_on_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    assert main(["quantize", "x.npy", OUT]) == 0
    assert "0%|" in terminal.getvalue()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "required: COMMAND"),
        (["quantize", "x.npy", OUT, "--scale", "block:0x1"], "expected one of row|tensor"),
        (["quantize", "x.npy", OUT, "--fromat=e5m2"], "mean --format? (see fp8ufuncs quantize --"),
        (["inspect", "some-org/Model-1.5B"], "put hf:// in front"),
        (["inspect", "x.npy", "all"], "arguments: all (see fp8ufuncs inspect --help)"),
        (["quantize", "x.npy", OUT, "--format", "e8m0fnu"], "invalid choice"),
        (["quantize", "x.npy", OUT, "--layout", "fine-grained"], "is for a model folder"),
        (["quantize", "absent.npy", OUT], "absent.npy: No such file or directory: check the"),
        (["quantize", "x.npy", f"absent/{OUT}"], "absent: no such folder"),
        (["quantize", "x.npy", "out.bin"], "out.bin: the name must end in"),
        (["quantize", "taken.npz", OUT], "taken.npz: the scales of 'w' need the name 'w_scale'"),
        (["quantize", "taken.npz", "out.npy"], "taken.npz: has 2 tensors"),
        (["quantize", "words.npz", OUT], "words.npz: safetensors cannot hold tensor 'w'"),
        (["quantize", "huge.npz", OUT], "huge.npz: tensor 'w': values are too large"),
        (["quantize", "x.npy", "taken.npz"], "taken.npz: already exists"),
        (["quantize", "x.npy", "./x.npy", "--force"], "x.npy: is or holds the source"),
    ],
)
def test_refusals_change_nothing(tmp_path, words, cause):
    np.savez("taken.npz", w=[1.0], w_scale=[1.0])
    np.savez("words.npz", w=["a"])
    np.savez("huge.npz", v=[1.0], w=[1e300])
    before = contents(tmp_path)
    assert cause in refusal(*words)
    assert contents(tmp_path) == before


@posix
def test_the_source_is_safe_under_any_name(tmp_path, monkeypatch):
    for folder in ("outer/data", "links", "work"):
        (tmp_path / folder).mkdir(parents=True)
    source = (tmp_path / "x.npy").rename("outer/data/x.npy").resolve()
    (tmp_path / "links/x.npy").symlink_to(source)
    (tmp_path / "hard.npy").hardlink_to(source)
    before = contents(tmp_path)
    for words in (
        "links/x.npy hard.npy",
        "hard.npy links/x.npy",
        "links outer",
        "links links/../links",
    ):
        assert "holds the source" in refusal("quantize", *words.split(), "--force")
    monkeypatch.chdir("work")
    assert "current folder" in refusal("quantize", "../links", ".", "--force")
    assert contents(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("scale", ["row", "tensor", "mx"])
def test_no_tensor_is_held_whole(scale):
    f8.runtime.set_num_threads(2)
    np.lib.format.open_memmap("sparse.npy", "w+", np.float32, (2**14, 2**12))
    tracemalloc.start()
    run("quantize", "sparse.npy", OUT, "--scale", scale)
    run("compare", "sparse.npy", OUT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26 / 3


def test_requantize_rounds_powers_of_two_up_unless_told_otherwise():
    x = np.float32([240, 1])
    mx = f8.quantize(x, f8.fp8_e4m3fnuz, block=32, scale_dtype=f8.fp8_e8m0fnu)
    f8.save("mx.safetensors", {"x": mx, "rows": f8.quantize(x, f8.fp8_e4m3fnuz)})
    words = ["requantize", "mx.safetensors", "r.safetensors", "--force", "--format", "e4m3fn"]
    for flags, peak in (([], 240), (["--scale-rounding", "floor"], 224)):
        run(*words, *flags)
        assert f8.load("r.safetensors")["x"].dequantize().tolist() == [peak, 1]
    assert "is for e8m0 scales" in refusal(*words, "--scale-rounding", "ceil", "--column", "rows")
