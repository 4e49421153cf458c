import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fp8ufuncs as f8
from reference import ALL_SPECS, widen
from support import assert_codes, assert_values, quietly, recorded_flags, run_python

FP8 = f8.fp8_e4m3fn
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "spaced": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "sliced": lambda x: np.concatenate([x, x], axis=-1)[..., : x.shape[-1]],
}


def factor(rng, shape, dtype):
    """Small powers of two, so that every sum is exact in float32."""
    signs = 1 if dtype is f8.fp8_e8m0fnu else rng.choice([-1, 1], shape)
    return (signs * rng.choice([0.5, 1, 2, 4], shape)).astype(dtype)


def check(ufunc, a, b):
    expected = ufunc(widen(a), widen(b)).astype(np.float32)
    assert_array_equal(ufunc(a, b), expected, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 4), (1, 300), (300, 1), (64, 64), (131, 203), (5, 40_000)])
def test_matrix_and_vector(spec, target, rng, layout, shape):
    matrix = layout(factor(rng, shape, spec.dtype))
    for dtype in (np.float32, f8.fp8_e5m2):
        right, left = (layout(factor(rng, size, dtype)) for size in shape[::-1])
        for ufunc in (np.matmul, np.matvec, np.vecdot):
            check(ufunc, matrix, right)
        for ufunc in (np.matmul, np.vecmat):
            check(ufunc, left, matrix)
        check(np.vecdot, right, matrix)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("columns", [1, 70])
@pytest.mark.parametrize(
    ("dtype", "left", "right"),
    [
        (FP8, 0, -147),
        (FP8, 0, -128),
        (f8.fp8_e8m0fnu, -126, -4),
        (f8.fp8_e8m0fnu, -126, 120),
        (f8.fp8_e8m0fnu, 120, -140),
    ],
)
def test_subnormal_factors(target, rng, layout, columns, dtype, left, right):
    a = layout((widen(factor(rng, (300, 128), dtype)) * 2.0**left).astype(dtype))
    b = layout(np.float32(factor(rng, (128, columns), np.float64) * 2.0**right))
    check(np.matmul, a, b)
    check(np.matmul, b.T, a.T)


def test_a_subnormal_beside_a_large_value_overflows_nothing():
    vector = np.float32([1e-44, 2.0**118] * 64)
    check(np.matmul, np.full((300, 128), 2, FP8), vector)


def test_kernels_read_every_code(spec, target):
    rows = np.ones((256, 128), spec.dtype)
    rows[:, 37] = spec.all_bytes
    picker = np.eye(128, dtype=np.float32)[37]
    for matrix in (rows, np.asfortranarray(rows)):
        assert_array_equal(matrix @ picker, spec.values)


@given(
    st.lists(st.sampled_from([0, 1, 2, 7, 64, 100]), min_size=3, max_size=3),
    st.lists(
        st.sampled_from([np.float32, *(each.dtype for each in ALL_SPECS.values())]),
        min_size=2,
        max_size=2,
    ),
    st.lists(st.sampled_from(list(LAYOUTS.values())), min_size=3, max_size=3),
    st.sampled_from([((), ()), ((3,), ()), ((), (3,)), ((2, 1), (3,))]),
)
def test_any_shapes_types_and_layouts(sizes, dtypes, layouts, batches):
    rng, (n, k, m) = np.random.default_rng(0), sizes
    a = layouts[0](factor(rng, (*batches[0], n, k), dtypes[0]))
    b = layouts[1](factor(rng, (*batches[1], k, m), dtypes[1]))
    check(np.matmul, a, b)
    out = layouts[2](np.full_like(a @ b, np.nan))
    assert_array_equal(np.matmul(a, b, out=out), a @ b)


@pytest.mark.parametrize("sizes", [(600, 2100, 530), (70, 5000, 3), (2, 5000, 70), (70_000, 5, 2)])
@pytest.mark.parametrize("dtypes", [(FP8, FP8), (FP8, np.float32), (np.float32, FP8)])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_many_tiles(rng, sizes, dtypes, layout):
    n, k, m = sizes
    check(np.matmul, layout(factor(rng, (n, k), dtypes[0])), layout(factor(rng, (k, m), dtypes[1])))


def test_batches_of_vectors(rng):
    a, b = factor(rng, (2, 9, 200), FP8)
    check(np.vecdot, a, b)
    check(np.matvec, a, b)
    check(np.vecmat, a, b.T)
    assert_array_equal(np.vecdot(a, b, axis=0), np.vecdot(widen(a), widen(b), axis=0))


def test_threads(rng):
    f8.runtime.set_num_threads(3)
    matrix = np.tile(factor(rng, (1100, 6), FP8), (1, 2000))
    check(np.matmul, matrix, factor(rng, 12000, np.float32))
    check(np.matmul, factor(rng, 1100, np.float32), matrix)
    matrix[0] = 448
    with recorded_flags() as flags:
        matrix @ np.full(12000, 1e32, np.float32)
    assert flags == {"overflow"}


def test_accuracy(rng):
    matrix, vector = (
        rng.standard_normal((70, 4096)).astype(FP8),
        rng.standard_normal(4096, np.float32),
    )
    assert_allclose(matrix @ vector, widen(matrix) @ vector, 0, 1e-4)
    ones = np.ones(2**25, FP8)
    assert ones @ ones == 2**25


def test_other_types(spec):
    q = np.ones((2, 2), spec.dtype)
    for other in (np.float16, np.int8, np.bool, spec.ml_dtype, "bfloat16"):
        assert (q @ np.ones(2, other)).dtype == (np.ones(2, other) @ q).dtype == np.float32
    assert (q @ np.ones(2)).dtype == np.matmul(q, q, dtype=float).dtype == np.float64
    with pytest.raises(TypeError, match="float32"):
        np.matmul(q, q, dtype=spec.dtype)
    q @= q
    assert (q == 2).all()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux reports it")
def test_no_whole_matrix_is_decoded():
    code = """
import resource, numpy as np, fp8ufuncs as f8
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
q, x = np.ones((8192, 8192), f8.fp8_e4m3fn), np.ones((8192, 8), np.float32)
before = peak()
q @ x, x.T @ q, q.T @ x, q @ x[:, 0], q.T @ x[:, 0], q[:, ::2] @ x[::2, 0], np.vecdot(q, q)
print(peak() - before)
"""
    assert int(run_python(code).stdout) < 32e6  # a decoded copy would be 268 MB


def test_dot_rounds_once(spec, rng):
    count = 100 if spec.largest > 15 else 20
    a, b = (
        rng.uniform(0.05, 0.3, (4, count)).astype(spec.dtype),
        rng.uniform(0.5, 1, (count, 3)).astype(spec.dtype),
    )
    result = np.dot(a, b)
    assert result.dtype == spec.dtype
    assert_values(result, spec.values[spec.round(spec.decode(a) @ spec.decode(b))])
    large = np.full(2, spec.largest, spec.dtype)
    with pytest.warns(RuntimeWarning, match="overflow"):
        np.dot(large, large)
    assert_codes(quietly(np.vdot, large, large), spec.round(2 * spec.largest**2.0))
