import copy
import dataclasses
import itertools
import pickle
import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fp8ufuncs as f8
from reference import ALL_SPECS, bits, widen
from reference_convert import DETERMINISTIC, OVERFLOWS, ROUNDINGS
from reference_kernels import (
    MODES,
    NORMAL,
    ORDERS,
    PLAIN,
    VIAS,
    Kernel,
    assert_named,
    best,
    scaled_edges,
)
from support import cast, quietly

E4M3 = f8.fp8_e4m3fn
EDGES = scaled_edges("e4m3fn")


def test_each_format_with_many_mistakes(any_spec, rng):
    for via, scale in zip(VIAS, (1.0, 0.125, 32.0), strict=True):
        modes = [mode for mode in MODES if mode[-1] is via]
        for index in rng.choice(len(modes), 2, replace=False):
            kernel = Kernel(any_spec.suffix, *modes[index], scale, ORDERS[rng.integers(24)])
            assert_named(kernel, scaled_edges(any_spec.suffix, scale))


@pytest.mark.exhaustive
@pytest.mark.parametrize("scale", [1.0, 0.125])
def test_every_combination_of_mistakes(any_spec, scale):
    for mode, order in itertools.product(MODES, ORDERS):
        kernel = Kernel(any_spec.suffix, *mode, scale, order)
        assert_named(kernel, scaled_edges(any_spec.suffix, scale))


@pytest.mark.parametrize(
    "mistake",
    [
        {},
        *({"rounding": each} for each in ROUNDINGS[1:]),
        *({"overflow": each} for each in OVERFLOWS[1:]),
        {"flush_subnormals": True},
        *({"via": each} for each in VIAS[1:]),
        *({"scale": each} for each in (2.0, 0.5, 2.0**-100, 2.0**100)),
        {"byte_order": (1, 2, 3, 0)},
    ],
    ids=str,
)
def test_on_edge_cases_one_mistake_is_named_first(mistake):
    kernel = PLAIN._replace(**mistake)
    kernels = assert_named(kernel, scaled_edges("e4m3fn", kernel.scale))
    assert kernels[0] == kernel
    assert len(kernels) == 1 or kernel.rounding in ("toward_zero", "stochastic")


def test_the_byte_order_names_the_input_that_each_byte_holds():
    x = np.float32([1, 2, 3, 4])
    for order in ORDERS:
        codes = np.uint8([0x38, 0x40, 0x44, 0x48])[list(order)]
        assert best(np.tile(x, 2), np.tile(codes, 2)) == (PLAIN._replace(byte_order=order), 0)


@settings(max_examples=25)
@given(
    st.sampled_from([suffix for suffix, spec in ALL_SPECS.items() if spec.signed]),
    st.sampled_from([mode for mode in MODES if mode[0] != "stochastic"]),
    st.integers(-8, 8),
    st.sampled_from(ORDERS),
    st.integers(1, 300),
    st.integers(0, 3),
)
def test_the_best_is_counted_exactly_and_is_no_worse_than_the_truth(
    suffix, mode, exponent, order, size, corrupt
):
    rng = np.random.default_rng(size)
    x = np.float32(NORMAL[:size] * 2.0 ** rng.integers(-6, 7, size))
    kernel = Kernel(suffix, *mode, 2.0**exponent, order)
    codes = kernel.run(x)
    codes[rng.integers(size, size=corrupt * (size > 100))] ^= 0x05
    found, mismatches = best(x, codes)
    assert mismatches <= kernel.mismatches(x, codes)
    if found.rounding != "stochastic" and found.spec.signed and size % 4 == 0:
        assert mismatches == found.mismatches(x, codes)


def test_corrupt_bytes_are_all_counted_though_the_sample_misses_them(rng):
    kernel = Kernel("e5m2", "toward_zero", via=np.float16, byte_order=(1, 0, 3, 2))
    x, codes = np.tile(NORMAL, 100), np.tile(kernel.run(NORMAL), 100)
    codes[[7, 100_001, 199_998]] ^= 0x10
    found = f8.diagnose(x, codes)
    assert (found[0].rounding, found[0].byte_order, found[0].mismatches) == (
        "toward_zero",
        (1, 0, 3, 2),
        3,
    )
    assert "all but 3 of the 200,000 codes" in str(found[0])
    assert re.findall(r"\[(\d+)\]: ", str(found)) == ["6", "100000", "199999"]


def test_one_telling_input_among_many_is_enough():
    x = np.zeros(100_000, np.float32)
    x[54_321] = 1000
    codes = np.zeros(x.size, np.uint8)
    x[777:781], codes[777:781], codes[54_321] = 1, 0x38, 0x7E
    assert best(x, codes) == (PLAIN._replace(overflow="saturate"), 0)


def test_constant_data_nearly_fits_and_suggests_no_odd_scale():
    x, codes = np.ones(400), np.full(400, 0x38, np.uint8)
    codes[:3] = 0x11
    assert "explains all but 3 of" in str(f8.diagnose(x, codes))
    codes[:30] = 0x11
    assert (text := str(f8.diagnose(x, codes))).startswith("Nothing fits") and "about" not in text


def test_sparse_data_nearly_fits_only_if_most_other_codes_do():
    x = NORMAL * (np.arange(NORMAL.size) % 50 == 0)
    codes = PLAIN.run(x)
    codes[:3] = 0x11
    assert "explains all but 3 of" in str(f8.diagnose(x, codes))
    assert str(f8.diagnose(x, PLAIN.run(x / 3))).startswith("Nothing fits")


def test_a_flipped_last_bit_does_not_make_the_rounding_stochastic():
    codes = PLAIN.run(NORMAL)
    codes[100:120] ^= 1
    assert best(NORMAL, codes) == (PLAIN, 20)


def test_a_stochastic_dump_may_have_corrupt_bytes_too():
    codes = (kernel := Kernel(rounding="stochastic")).run(NORMAL)
    assert "look random" not in str(f8.diagnose(NORMAL, codes))
    codes[:4] ^= 0x20
    assert best(NORMAL, codes) == (kernel, 4)


def test_neighbours_that_are_not_random_are_stochastic_with_a_warning():
    codes = PLAIN.run(NORMAL)
    codes[0] = Kernel(rounding="toward_zero").run(NORMAL)[0]
    found = f8.diagnose(NORMAL, codes)
    assert (found[0].rounding, found[0].mismatches) == ("stochastic", 0)
    assert (PLAIN, 1) in [(Kernel.of(each), each.mismatches) for each in found]
    assert "do not look random" in str(found) and "all but 1 of" in str(found)


@pytest.mark.parametrize("family", ["gfx940", "gfx12"])
@pytest.mark.parametrize(("kind", "suffix"), [("fp8", "e4m3"), ("bf8", "e5m2")])
@pytest.mark.parametrize("sat", ["", "_sat"])
def test_amd_instructions(family, kind, suffix, sat, rng):
    suffix += "fnuz" if family == "gfx940" else "fn" * (kind == "fp8")
    overflow = {"gfx940": "saturate", "gfx12": "saturate_finite"}[family] if sat else "nonfinite"
    pair, one = (getattr(getattr(f8, family), f"cvt_{how}_{kind}_f32{sat}") for how in ("pk", "sr"))
    a, b, c, d = (x := scaled_edges(suffix)).reshape(-1, 4).T
    assert best(x, pair(c, d, pair(a, b, 0, 0), 1)) == (Kernel(suffix, overflow=overflow), 0)
    codes = one(x, rng.integers(2**32, size=x.size, dtype=np.uint32), 0, 0).astype(np.uint8)
    assert best(x, codes) == (Kernel(suffix, "stochastic", overflow), 0)


@pytest.mark.parametrize(("name", "suffix"), [("e4m3", "e4m3fn"), ("e5m2", "e5m2")])
def test_ptx_instructions(name, suffix):
    x = scaled_edges(suffix)
    halves = getattr(f8.ptx, f"cvt_{name}x2_f32")(x[::2], x[1::2])
    kernel = Kernel(suffix, overflow="saturate", byte_order=(1, 0, 3, 2))
    assert best(x, halves) == best(x, halves.view(np.uint32)) == (kernel, 0)


def test_what_hardware_writes_where_a_format_has_no_such_value():
    x = scaled_edges("e2m1fn")
    codes = np.where(np.isnan(x), np.uint8(7), Kernel("e2m1fn").run(x))
    assert best(x, codes) == (Kernel("e2m1fn"), 0)
    x, kernel = scaled_edges("e8m0fnu"), Kernel("e8m0fnu", "toward_positive", "saturate")
    assert best(x, kernel.run(quietly(np.maximum, np.abs(x), np.float32(1e-45)))) == (kernel, 0)


@pytest.mark.parametrize("scale", [4, 0.25])
def test_the_quotient_may_vanish_or_overflow_in_float32(scale):
    kernel = Kernel(rounding="toward_positive", overflow="saturate_finite")
    codes = kernel.run(quietly(np.divide, EDGES, np.float32(scale)))
    assert best(EDGES, codes) == (kernel._replace(scale=scale), 0)


def test_the_sentence_tells_of_variants_that_have_no_field():
    kernel, x = Kernel(via=np.float16, scale=2.0**20), scaled_edges("e4m3fn", 2.0**20)
    assert "rounded to float16, then divided by 2^20" in str(f8.diagnose(x, kernel.run(x))[0])
    found = f8.diagnose(x, Kernel(via=np.float16).run(EDGES))[0]
    assert (Kernel.of(found), found.mismatches) == (kernel, 0)
    assert "divided by 2^20, then rounded to float16" in str(found)

    codes = (kernel := Kernel(flush_subnormals=True)).run(EDGES)
    assert "flushed subnormal results to zero" in str(f8.diagnose(EDGES, codes)[0])
    found = f8.diagnose(EDGES, codes * (codes != 0x80))[0]
    assert (Kernel.of(found), found.mismatches) == (kernel, 0)
    assert "flushed subnormal results to +0" in str(found)


def test_the_plainest_comes_first_whatever_the_label():
    x = NORMAL[np.abs(NORMAL) > 0.1]
    for truth, label in (("e4m3fnuz", E4M3), ("e4m3fn", f8.fp8_e4m3fnuz)):
        found = f8.diagnose(x, Kernel(truth).run(x).view(label))
        assert Kernel.of(found[0]) == Kernel(truth)
        assert f"labelled {np.dtype(label)}" in str(found)
    assert "fp8_e4m3fnuz (with a scale of 2)" in str(found)
    assert best(x, PLAIN.run(x).view(f8.fp8_e4m3))[0] == Kernel("e4m3")


@pytest.mark.parametrize("kernel", [PLAIN, Kernel("e5m2", "toward_zero"), Kernel("e3m2fn")])
def test_the_inputs_that_it_asks_for_settle_what_it_says(kernel):
    x = np.float32([1, 2, 3, 4, -1.5, 0.75, 6, 8])
    text = str(f8.diagnose(x, kernel.run(x)))
    assert "the rounding" in str(f8.diagnose(x, kernel.run(x))[0])
    for _ in range(8):
        wanted = " ".join(re.findall(r"nputs? of (.*) would settle it", text))
        x = np.append(x, np.float32(wanted.replace(",", "").replace("and", "").split()))
        found = f8.diagnose(x, kernel.run(x))
        text = str(found)
    assert not wanted
    edges = scaled_edges(kernel.suffix)
    assert {Kernel.of(each).mismatches(edges, kernel.run(edges)) for each in found} == {0}


def test_the_report_has_only_the_doubts_that_remain():
    assert "\n" not in str(f8.diagnose(EDGES, PLAIN.run(EDGES)))
    x = EDGES[~np.isinf(EDGES)]
    found = f8.diagnose(x, Kernel(overflow="saturate").run(x))
    assert str(found[0]).endswith("though the data leaves the overflow open.")
    assert str(found).splitlines()[1:] == [
        "The data cannot tell this apart from:",
        "  The overflow: saturate_finite. An input of inf would settle it.",
    ]
    x = np.repeat(EDGES, 4)
    assert "different codes in one word" in str(f8.diagnose(x, PLAIN.run(x)))


@pytest.mark.parametrize("via", [None, np.float32, np.float16])
def test_float64_may_pass_through_float32(via):
    x = f8.edge_cases(E4M3, np.float64)
    found = f8.diagnose(x, PLAIN.spec.round(cast(x, via or x.dtype)))
    assert [(Kernel.of(each), each.mismatches) for each in found] == [(Kernel(via=via), 0)]


def test_an_unexplained_item_has_its_index_and_both_codes():
    x = np.tile(np.float32([1, 2, 3, 4.1]), (50, 1))
    codes = PLAIN.run(x.ravel()).reshape(x.shape)
    codes[9, 3] = 0xFF
    assert str(f8.diagnose(x, codes)).endswith("\n  [9, 3]: 4.1 gave FF (nan), not 48 (4.0)")


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, ">f4", "f8", "g", f8.fp8_e3m4, "i2"])
def test_any_type_of_input(dtype):
    x = (NORMAL * (30 if dtype == "i2" else 3)).astype(dtype)
    kernel = Kernel(rounding="toward_positive")
    assert best(x, kernel.run(np.float32(widen(x)))) == (kernel, 0)


@pytest.mark.parametrize("dtype", [np.float64, np.longdouble])
def test_a_wide_input_is_not_rounded_first(dtype):
    x = np.array([1.0625, 1.3125, -2.125, 1e300, 1e-320, 0, np.inf], dtype)
    x[:3] = np.nextafter(x[:3], 2 * x[:3])
    x = np.append(x, [1.0625, 1.1875])
    assert best(x, np.uint8([0x39, 0x3B, 0xC1, 0x7F, 0, 0, 0x7F, 0x38, 0x3A])) == (PLAIN, 0)


def test_any_type_and_layout_of_codes():
    kernel = Kernel(byte_order=(2, 3, 0, 1))
    x, codes = NORMAL.reshape(50, 40), kernel.run(NORMAL).reshape(50, 40)
    words, before = codes.view("<u4"), (x.copy(), codes.copy())
    for each in (
        *(codes.view(dtype) for dtype in (np.int8, np.int32, E4M3, ml_dtypes.float8_e4m3fn)),
        *(words, words.astype(">u4"), np.asfortranarray(words), np.asfortranarray(codes)),
        codes.ravel(),
    ):
        assert best(np.asfortranarray(x), each) == (kernel, 0)
    assert np.array_equal(x, before[0]) and np.array_equal(codes, before[1])


def test_the_spare_bits_count_unless_the_label_is_narrow():
    x, kernel = scaled_edges("e2m1fn"), Kernel("e2m1fn")
    assert best(x, (kernel.run(x) | 0x50).view(f8.fp4_e2m1fn)) == (kernel, 0)
    assert best(x, kernel.run(x) | 0x50)[1] > x.size / 2


@pytest.mark.parametrize("size", [101, 102, 103])
@pytest.mark.parametrize("order", [ORDERS[0], (1, 0, 3, 2), (3, 2, 1, 0)])
def test_a_partial_last_word(size, order):
    kernel, x = Kernel(byte_order=order), NORMAL[:size]
    codes = kernel.run(x)
    padded = kernel.run(np.append(x, np.full(104 - size, 7, np.float32)))
    assert best(x, codes) == best(x, padded) == best(x, padded.view(np.uint32)) == (kernel, 0)
    codes[-1] ^= 0x40
    assert best(x, codes) == (kernel, 1)
    if order == (1, 0, 3, 2) and size == 102:
        assert best(x, padded[:size]) == (kernel, 0)


@pytest.mark.parametrize("shape", [(2, 3), (5, 4, 7), (600, 3)])
def test_rows_that_pack_padded(shape):
    x = NORMAL[: np.prod(shape)].reshape(shape)
    words = f8.pack(PLAIN.run(x.ravel()).reshape(shape).view(E4M3))
    assert best(x, words) == (PLAIN, 0)
    assert best(x, words.byteswap()) == (PLAIN._replace(byte_order=(3, 2, 1, 0)), 0)


@pytest.mark.parametrize(
    ("x", "codes", "suffix"),
    [(1.0, 0x38, "e4m3fn"), ([0.0] * 9, [0] * 9, "e4m3fnuz"), ([np.nan] * 8, [0xFE] * 8, "e5m2")],
)
def test_data_that_says_little(x, codes, suffix):
    found = f8.diagnose(x, np.uint8(codes))
    assert (Kernel.of(found[0]), found[0].mismatches) == (Kernel(suffix), 0)
    for topic in ("The format", "The rounding", "The overflow", "Flushing", "The byte order"):
        assert f"\n  {topic}: " in str(found)


def test_a_buffer_that_was_never_written():
    assert "Every code is 00" in str(f8.diagnose(NORMAL, np.zeros(NORMAL.size, np.uint8)))


def test_no_data():
    found = f8.diagnose(np.empty((0, 3)), np.uint32([]))
    assert found[0].mismatches == 0 and "no codes" in str(found)


def test_the_result_is_a_list_of_records():
    found = f8.diagnose(NORMAL, PLAIN.run(NORMAL))
    assert isinstance(found, list) and repr(found) == str(found)
    assert list(dataclasses.asdict(found[0])) == ["dtype", *Kernel._fields[1:], "mismatches"]
    assert found[0] == f8.Explanation(np.dtype(E4M3), *PLAIN[1:], 0)
    assert "leaves 2 codes unexplained" in str(dataclasses.replace(found[0], mismatches=2))
    for twin in (pickle.loads(pickle.dumps(found)), copy.deepcopy(found)):
        assert (twin, str(twin)) == (found, str(found))


@pytest.mark.parametrize("rounding", DETERMINISTIC[:2])
def test_signalling_nans_and_strict_flags_raise_nothing(rounding):
    x = np.append(bits(EDGES), np.uint32([0x7F800001] * 4)).view(np.float32)
    codes = (kernel := Kernel(rounding=rounding)).run(x)
    for each in (x, cast(x, np.float64)):
        with np.errstate(all="raise"):
            assert best(each, codes) == (kernel, 0)
            assert "would settle it" in str(f8.diagnose(each[:8], codes[:8]))


@pytest.mark.parametrize(
    ("x", "codes", "error", "message"),
    [
        (NORMAL[:8], np.zeros(7, np.uint8), ValueError, "8 inputs and 7 bytes"),
        (NORMAL[:8], np.zeros(3, np.uint32), ValueError, "8 inputs and 12 bytes"),
        (NORMAL[:8], np.zeros(1, np.uint32), ValueError, "f8.unpack"),
        (NORMAL[:8], np.zeros(8, np.uint32), ValueError, "cast the words to uint8"),
        (np.zeros(8, np.uint8), NORMAL[:8], TypeError, "the inputs come first"),
        (NORMAL[:2], [1, 2], TypeError, "not int64"),
        (np.array([1j]), np.uint8([0]), TypeError, "real numbers, not complex128"),
    ],
)
def test_refusals(x, codes, error, message):
    with pytest.raises(error, match=message):
        f8.diagnose(x, codes)
