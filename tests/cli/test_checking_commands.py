from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import fp8ufuncs as f8
from command import outcome, refusal, run, text
from reference import SPECS, widen
from reference_convert import DETERMINISTIC, OVERFLOWS, Neighbours
from support import assert_values

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

# Every wide float holds these inputs exactly.
X = np.float32(np.random.default_rng(0).integers(-255, 256, (30, 40)) / 16)
CODES = SPECS["e4m3fn"].round(X / 4).reshape(-1, 4)[:, ::-1].reshape(X.shape)


def test_the_table_has_every_code(any_spec):
    rows = run("table", any_spec.name.upper())["codes"]
    assert [row["code"] for row in rows] == any_spec.codes.tolist()
    values = any_spec.values[: len(rows)]
    assert_values([float(row["value"]) for row in rows], values)
    subnormals = 2 * (2**any_spec.mantissa_bits - 1)
    assert [row["kind"] for row in rows].count("subnormal") == subnormals

    lines = [line.split() for line in text("table", any_spec.suffix).splitlines()[1:]]
    assert_values([float(line[-1]) for line in lines], values)
    for code, (in_hex, *fields, _, _) in enumerate(lines):
        assert int(in_hex, 16) == int("".join(fields), 2) == code
    assert len(fields[-1]) == (any_spec.mantissa_bits or 8)


def test_values_round_as_the_reference_does(any_spec):
    words = ["1.1", "-1e-3", "-inf", "Infinity", "nan", "-0x1.1p0", "-0", "1e30", "-7", "464"]
    x = np.array([1.1, -1e-3, -np.inf, np.inf, np.nan, -1.0625, -0.0, 1e30, -7, 464])
    found = {}
    for row in run("table", any_spec.suffix, *words)["roundings"]:
        results = [float(each["value"]) for each in row["results"]]
        found.setdefault((row["rounding"], row["overflow"]), []).append(results)
    neighbours = Neighbours(x, np.dtype(any_spec.dtype))
    for overflow in OVERFLOWS:
        for rounding in DETERMINISTIC:
            expected, _ = neighbours.result(rounding, overflow)
            assert_values(np.ravel(found[rounding, overflow]), expected)
        for seed in range(5):
            drawn = neighbours.result("stochastic", overflow, seed)[0].tolist()
            for value, choices in zip(drawn, found["stochastic", overflow], strict=True):
                assert str(value) in map(str, choices)


def test_the_text_has_a_row_for_each_rounding():
    lines = [" ".join(line.split()) for line in text("table", "e4m3fn", "-470").splitlines()]
    assert len(lines) == 7 and lines[0] == "value rounding nonfinite saturate saturate_finite"
    assert lines[1] == "-470.0 nearest_even FF (nan) FE (-448.0) FE (-448.0)"
    assert lines[6] == "-470.0 stochastic FE (-448.0) or FF (nan) FE (-448.0) FE (-448.0)"


def test_flags_go_anywhere_among_the_values():
    expected = text("table", "e5m2", "-1e3", "-inf", "--json")
    assert text("table", "--json", "e5m2", "--", "-1e3", "-inf") == expected
    assert text("table", "e5m2", "--json", "-1e3", "-inf") == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["float32"], "e4m3fnuz"),
        (["e5m2", "1,5"], "'1,5' is not a float64"),
        (["e5m2", "1e999"], "not a float64"),
        (["e5m2", "0x1p9999"], "not a float64"),
        (["e5m2", "0x7E"], "may be a code or a value"),
        (["e5m2", "\x1b[2J\n"], "not a float64"),
        (["e5m2", "--column"], "unrecognized"),
    ],
)
def test_wrong_words(words, message):
    assert outcome("table", *words)[0] == 2
    assert message in refusal("table", *words)


def saved(name, array):
    """A name that ends in .bin gives a raw dump."""
    with Path(name).open("wb") as file:
        file.write(array.tobytes()) if name.endswith(".bin") else np.save(file, array)
    return name


def assert_explained(*words):
    found = run("diagnose", *words)
    best = found["explanations"][0]
    assert (found["size"], found["fits"], best["mismatches"]) == (X.size, True, 0)
    assert (best["dtype"], best["scale"], best["byte_order"]) == ("fp8_e4m3fn", 4, [3, 2, 1, 0])


@pytest.mark.parametrize(
    ("name", "x", "flags"),
    [
        ("x.bin", X, []),
        ("x.bin", X.astype("<f2"), ["--dtype", "Float16"]),
        ("x.bin", X.astype(ml_dtypes.bfloat16), ["--dtype", "bfloat16"]),
        ("x.npy", np.asfortranarray(X.astype(">f8")), []),
        ("x.npy", X.astype(ml_dtypes.bfloat16), []),
        ("x.npy", X.astype(ml_dtypes.bfloat16).view("i2").astype(">i2"), ["--dtype", "bfloat16"]),
        ("données {0} [1].dump", X, ["--dtype", "float32"]),
    ],
)
def test_inputs_as_people_save_them(name, x, flags):
    assert_explained(saved(name, x), saved("codes.bin", CODES), *flags)


@pytest.mark.parametrize(
    "codes",
    [
        np.asfortranarray(CODES),
        np.asfortranarray(CODES.view("<u4").astype(">u4")),
        CODES.view(np.int32),
        CODES.view(ml_dtypes.float8_e4m3fn),
        CODES.view(ml_dtypes.float8_e5m2),
    ],
)
def test_codes_as_people_save_them(codes):
    assert_explained(saved("x.npy", X), saved("codes.NPY", codes))


def test_other_files_with_one_tensor():
    np.savez("x.npz", X)
    f8.save("codes.safetensors", {"codes": CODES.view(f8.fp8_e4m3fn)})
    assert_explained("x.npz", "codes.safetensors")


def test_fp8_inputs():
    x = SPECS["e5m2"].codes.view(ml_dtypes.float8_e5m2)
    words = "diagnose", saved("x.npy", x), saved("codes.bin", SPECS["e4m3fn"].round(widen(x)))
    assert "holds raw 1-byte items" in refusal(*words)
    assert run(*words, "--dtype", "e5m2")["explanations"][0]["dtype"] == "fp8_e4m3fn"


def test_it_prints_what_the_function_gives():
    x, codes = X.copy(), CODES.copy()
    x[1, 2] = np.inf
    words = "diagnose", saved("x.npy", x), saved("codes.npy", codes)
    assert text(*words) == f"{(expected := f8.diagnose(x, codes))}\n"
    found = run(*words)
    assert [each["sentence"] for each in found["explanations"]] == list(map(str, expected))
    assert found["unexplained"] == [
        {"position": [1, 2], "input": "inf", "code": codes[1, 1], "expected": [0x7F]}
    ]
    assert found["doubts"] and all(line in str(expected) for line in found["doubts"])
    saved("codes.npy", codes[::-1])
    assert text(*words).startswith("Nothing fits") and not run(*words)["fits"]


def test_bad_files():
    x, codes = saved("x.npy", X), saved("codes.npy", CODES)
    raw_x, raw_codes = saved("x.bin", X), saved("codes.bin", CODES)
    Path("cut.npy").write_bytes(Path(x).read_bytes()[:-1])
    Path("text.npy").write_text("1.0, 2.0")
    np.savez("two.npz", X, X)
    for words, message in {
        (codes, x): "INPUTS comes before CODES",
        (raw_codes, raw_x): "INPUTS comes first",
        (x, x): "not float32",
        (x, saved("short.bin", CODES[1:])): "1,200 inputs and 1,160 bytes",
        (saved("odd.bin", CODES[0, :7]), codes): "has 7 bytes",
        (saved("empty.bin", X[:0]), codes): "is empty",
        ("cut.npy", codes): "is truncated",
        ("text.npy", codes): "not in the .npy format",
        ("two.npz", codes): "has 2 tensors",
        (saved("objects.npy", X.astype(object)), codes): "pickled objects",
        (x, codes, "--dtype", "float16"): "holds float32, not float16",
        (x, "no\nsuch"): "no\\nsuch: No such file",
        (".", codes): "not a regular file",
    }.items():
        assert outcome("diagnose", *words)[0] == 1
        assert message in refusal("diagnose", *words)
