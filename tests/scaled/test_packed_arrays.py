"""A QuantizedArray whose codes are packed: its kernels, its limits and its memory."""

import ctypes
import pickle
import platform
import tracemalloc
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from test_same_bits import FLUSH_BITS

import fp8ufuncs as f8
import reference_scales as reference
from reference import SPECS, widen
from reference_blocks import E4M3, E8M0, NAMED, PACKED, assert_same, spec_named, varied
from reference_scales import WIDE
from support import assert_codes, assert_values, cast, glibc, quietly, recorded_flags

FP4 = f8.fp4_e2m1fn
packed = pytest.mark.parametrize("name", PACKED)


def every_code_under(name, scales, tensor_scale=None):
    codes, length = np.resize(spec_named(name).all_codes, (len(scales), 64)), NAMED[name][1]
    return f8.QuantizedArray(codes, np.tile(scales[:, None], 64 // length), length, tensor_scale)


@packed
@pytest.mark.parametrize("wide", WIDE)
def test_every_code_under_every_scale(target, name, wide):
    """Kernels that unpack in registers take only the usual scales."""
    if name == "nvfp4":
        scales = SPECS["e4m3fn"].all_codes
        cases = [(each, t) for each in (scales, scales[1:127]) for t in (1, 0.37, 1e-41, 7e35)]
    else:
        cases = [(SPECS["e8m0fnu"].all_codes[part],) for part in (slice(None), slice(27, 228))]
    for case in cases:
        exact = reference.values(qa := every_code_under(name, *case))
        expected = exact if wide is np.float64 else cast(cast(exact, np.float32), wide)
        with recorded_flags() as flags:
            assert_values(qa.dequantize(wide), expected)
        assert flags == ({"overflow"} if np.isinf(expected).any() else set())


@packed
@pytest.mark.parametrize("columns", [16, 32, 48, 96, 160, 544, 33, 20_000 * 2])
def test_products(target, rng, name, columns):
    x = varied(rng, (70 if columns < 1000 else 3, columns))
    x[1, -1] = np.nan
    values = reference.values(qa := f8.quantize(x, name))
    for other in (
        varied(rng, (columns,)),
        varied(rng, (2 * columns,))[::2],
        varied(rng, (columns, 2)),
    ):
        found, expected = qa @ other, values @ widen(other)
        assert np.isnan(found[1]).all()
        errors = np.delete(np.abs(found - expected) / (np.abs(values) @ np.abs(other)), 1, 0)
        assert errors.max() < 1e-6


@packed
def test_each_code_meets_its_own_item(target, rng, name):
    qa = f8.quantize(
        varied(rng, (3, 160)), name, **{"tensor_scale": 2**-4} if name == "nvfp4" else {}
    )
    found = np.stack([qa @ row for row in np.eye(160, dtype=np.float32)], 1)
    assert found.tolist() == qa.dequantize().tolist()


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4"])
@pytest.mark.parametrize("sizes", [(-125, 60), (-130, 120), (120, -70), (120, -130), (-60, -60)])
@pytest.mark.parametrize("columns", [(), (2,)])
def test_products_of_extremes(target, rng, name, sizes, columns):
    qa = f8.quantize(np.ldexp(rng.uniform(1, 2, (4, 64)), sizes[0]), name)
    other = np.ldexp(rng.uniform(1, 2, (64, *columns)), sizes[1]).astype(np.float32)
    np.testing.assert_allclose(qa @ other, reference.values(qa) @ widen(other), 1e-5)


@pytest.mark.parametrize("exponents", [(-110, 100, -60), (110, -100, 60)])
def test_a_product_with_two_levels_that_cancel(target, exponents):
    scale, tensor_scale, item = 2.0 ** np.array(exponents)
    qa = f8.QuantizedArray(np.ones((1, 32), FP4), np.full((1, 1), scale, E8M0), 32, tensor_scale)
    assert qa @ np.full(32, item, np.float32) == 32 * scale * tensor_scale * item


def test_products_on_threads(rng):
    qa, vector = f8.quantize(varied(rng, (2100, 1024)), "nvfp4"), varied(rng, (1024,))
    f8.runtime.set_num_threads(1)
    alone = qa @ vector
    f8.runtime.set_num_threads(3)
    assert_codes(qa @ vector, alone)
    np.testing.assert_allclose(alone, reference.values(qa) @ vector, atol=1e-3)


@packed
def test_error_report(target, rng, name):
    qa = f8.quantize(x := reference.awkward(rng, (50, 70))[:, :3].repeat(30, 1), name)
    assert vars(f8.error_report(x, qa)) == pytest.approx(quietly(reference.errors, x, qa))


@pytest.mark.parametrize(
    "key", [3, -4, (0, 5), (0, 0, 0), [3], ([0], [-6]), 1.0, "a", [True], (..., ...)]
)
def test_bad_indices_are_refused_as_numpy_refuses_them(key):
    with pytest.raises(IndexError):
        f8.quantize(np.ones((3, 5)), "mxfp4")[key]


def test_what_a_packed_array_shows():
    qa = f8.quantize(np.float32([[2688, 1]]), "nvfp4")
    assert repr(qa) == (
        "<QuantizedArray of fp4_e2m1fn, shape=(1, 2), block=(1, 16), "
        "fp8_e4m3fn scales, tensor_scale=1>"
    )
    with pytest.raises(ValueError, match="read-only"):
        qa.codes[0] = 0


def test_parts_that_do_not_fit():
    codes, scales = np.ones((2, 16), FP4), np.ones((2, 1), E4M3)
    with pytest.raises(TypeError, match="need its tensor scale"):
        f8.QuantizedArray(codes, scales, 16)
    with pytest.raises(TypeError, match="expected an fp8"):
        f8.QuantizedArray(f8.quantize(codes, "nvfp4").packed, scales, 16, 1)
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        f8.QuantizedArray(codes, scales, 8, 1)
    for bad in (0, -1, np.nan, 1e39):
        with pytest.raises(ValueError, match="finite and above zero"):
            f8.QuantizedArray(codes, scales, 16, bad)


def test_out_may_hold_the_codes(small_pieces, rng):
    qa = f8.quantize(varied(rng, (8, 64)), "mxfp4")
    out = np.empty(qa.shape, np.float32)
    stream = out.reshape(-1).view(np.uint8)[: qa.packed.size].reshape(qa.packed.shape)
    stream[...] = qa.packed
    inside = f8.QuantizedArray(qa._codes._replace(stream=stream), qa.scales, 32)
    assert_codes(inside.dequantize(out=out), qa.dequantize())


def test_requantize_clips_nothing_unless_it_is_asked_to():
    qa = f8.quantize(np.float32([7.5, 1]), "mxfp8")
    found = [qa.requantize("mxfp4", scale_rounding=each)[0] for each in (None, "floor", "even")]
    assert found == [8, 6, 8]
    with pytest.raises(ValueError, match="only for scale_dtype"):
        qa.requantize("nvfp4", scale_rounding="even")


@contextmanager
def subnormals_flushed():
    word, bits = FLUSH_BITS[platform.machine()]
    libm, before = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(before)
    flushing = (ctypes.c_uint32 * 8)(*before)
    flushing[word] |= bits
    libm.fesetenv(flushing)
    try:
        yield
    finally:
        libm.fesetenv(before)


@glibc
@pytest.mark.skipif(platform.machine() not in FLUSH_BITS, reason="its fenv_t is not known")
@pytest.mark.parametrize("name", ["mxfp4", "mxfp6_e3m2", "nvfp4", "mxfp8"])
@pytest.mark.parametrize("wide", WIDE[1:])
@pytest.mark.parametrize("size", [1e-40, 1e-37, 1e-29])
def test_flushing_subnormals_changes_nothing(tmp_path, target, rng, name, wide, size):
    x = (varied(rng, (4, 64), np.float64) * size * [[1], [1e-1], [1e-3], [1e-9]]).astype(wide)

    def results():
        for search in (False, True):
            yield (qa := f8.quantize(x, name, search=search))
        yield f8.quantize(x, name, scales=qa.scales, tensor_scale=qa.tensor_scale)
        yield from (qa.requantize(E4M3), qa.requantize("nvfp4"), pickle.loads(pickle.dumps(qa)))
        f8.save(tmp_path / "x.safetensors", {"x": qa})
        yield f8.load(tmp_path / "x.safetensors")["x"]

    def everything():
        return [(qa, qa.dequantize(), qa[1, :9], f8.error_report(x, qa)) for qa in results()]

    with subnormals_flushed():
        flushed = everything()
    for found, expected in zip(flushed, everything(), strict=True):
        assert_same(found[0], expected[0])
        assert_codes(found[1], expected[1])
        assert_codes(found[2], expected[2])
        assert found[3] == expected[3]


SHAPE = (4096, 8192)  # unpacked codes would take 33 MB
SPARE = 8e6


@cache
def large_values():
    return np.broadcast_to(varied(np.random.default_rng(0), SHAPE[1:], np.float16), SHAPE)


def memory_beyond(result_size, work):
    f8.runtime.set_num_threads(1)
    tracemalloc.start()
    try:
        result = work()
        return tracemalloc.get_traced_memory()[1] - result_size(result)
    finally:
        tracemalloc.stop()


def nbytes(result):
    return getattr(result, "nbytes", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "options", "has_nan"),
    [
        ("mxfp4", {}, False),
        ("mxfp6_e2m3", {}, True),
        ("nvfp4", {}, True),
        ("mxfp4", {"search": True}, False),
        ("nvfp4", {"rounding": "toward_zero"}, False),
        (FP4, {"axis": 1}, False),
    ],
)
def test_memory_of_quantizing(dtype, options, has_nan):
    x = np.array(large_values(), order="C")
    x[::500, 0] = np.nan if has_nan else 0
    assert memory_beyond(nbytes, lambda: f8.quantize(x, dtype, **options)) < SPARE


@pytest.mark.parametrize("name", ["mxfp4", "mxfp6_e2m3", "nvfp4"])
def test_a_nan_scale_in_a_piece_too_large_to_unpack(small_pieces, rng, name):
    x = rng.standard_normal((5, 640), np.float32)
    x[1, 70] = x[4, -1] = np.nan
    qa = f8.quantize(x, name)
    scales = qa.scales.astype(np.float32) * np.float32(qa.tensor_scale or 1)
    assert_values(qa.dequantize(), qa.codes.astype(np.float32) * scales.repeat(qa.block[1], 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mxfp6_e2m3", "nvfp4"])
def test_memory_of_using_the_result(tmp_path, name):
    qa, out = f8.quantize(x := large_values(), name), np.empty(SHAPE, np.float16)
    vector, rows = np.ones(SHAPE[1], np.float32), np.arange(0, 4096, 16)

    def pickled():
        with (tmp_path / "x.pickle").open("wb") as file:
            pickle.dump(qa, file, 5)

    works = {
        "dequantize": lambda: qa.dequantize(np.float16, out).ndim,
        "vector": lambda: qa @ vector,
        "matrix": lambda: qa @ np.ones((SHAPE[1], 2), np.float32),
        "error_report": lambda: f8.error_report(x, qa),
        "rows": lambda: qa[rows],
        "rows and all columns": lambda: qa[rows, :],
        "column": lambda: qa[:, 5],
        "box": lambda: qa[:1024, 100:1100],
        "widening": lambda: qa.requantize(E4M3),
        "narrowing": lambda: qa.requantize("mxfp4"),
        "save": lambda: f8.save(tmp_path / "x.safetensors", {"x": qa}),
        "load": lambda: len(f8.load(tmp_path / "x.safetensors")["x"]),
        "pickle": pickled,
    }
    found = {each: memory_beyond(nbytes, work) for each, work in works.items()}
    assert {each: size for each, size in found.items() if size > SPARE} == {}
