"""`nearest`, judged by scoring every row in float64."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from quantized_arrays import as_float32, generators, quantized_arrays

import fp8ufuncs as f8
from fp8ufuncs._scaled import nearest as module
from fp8ufuncs._scaled.named import NAMED_SCHEMES
from reference_scales import SIGNED
from support import quietly

METRICS = ["dot", "cosine", "l2"]
WIDTHS = [1, 31, 64, 99, 136, 160, 208]  # the last three end within a vector of packed codes
each_metric = pytest.mark.parametrize("metric", METRICS)


def all_scores(rows, queries, metric):
    rows, queries = np.float64(rows), np.float64(queries)[:, None]
    if metric == "l2":
        return np.square(rows - queries).sum(-1)
    dots = (rows * queries).sum(-1)
    lengths = np.linalg.norm(rows, axis=-1) * np.linalg.norm(queries, axis=-1)
    return dots if metric == "dot" else np.where(dots == 0, 0, dots / lengths)


def check(qa, queries, k, metric):
    rows = as_float32(qa) if isinstance(qa, f8.QuantizedArray) else np.float32(qa)
    exact = quietly(np.float32, quietly(all_scores, rows, queries, metric))
    best = np.argsort(exact if metric == "l2" else -exact, axis=1, kind="stable")[:, :k]
    scores, indices = f8.nearest(qa, queries, k, metric=metric)
    assert_array_equal(indices, best, strict=True)
    assert_allclose(scores, np.take_along_axis(exact, best, 1), 2e-7, strict=True)


def check_alone_and_in_panels(qa, queries, k, metric):
    check(qa, queries[:2], k, metric)
    check(qa, queries, k, metric)


@given(st.data(), generators, st.sampled_from(METRICS), st.sampled_from([1, 3, 9, 37]))
def test_any_scheme_and_layout(target, data, rng, metric, count):
    shape = data.draw(st.sampled_from([1, 23, 70])), data.draw(st.sampled_from(WIDTHS))
    qa = data.draw(quantized_arrays(shape=shape))
    check(qa, rng.standard_normal((count, shape[1])), data.draw(st.integers(1, 4)), metric)


@pytest.mark.parametrize("spec", SIGNED, ids=lambda each: np.dtype(each.dtype).name)
def test_every_code_in_every_place_of_a_word(target, spec, rng):
    """A row stands out by one code alone, so misreading that code would lose the row."""
    codes = rng.choice(spec.all_bytes[np.isfinite(spec.values)], (1, 71)).repeat(256, 0)
    for column in (0, 1, 2, 3, 70):
        changed = codes.copy()
        changed[:, column] = rng.permutation(spec.all_bytes)
        qa = f8.QuantizedArray(changed, np.full((256, 1), 0.37), (1, 71))
        queries = np.outer([1, -1, 3, -0.1, 2], np.arange(71) == column)
        check_alone_and_in_panels(qa, queries, 128, "dot")


@pytest.mark.parametrize(
    ("dtype", "block"),
    [("fp4_e2m1fn", 16), ("fp4_e2m1fn", 32), ("fp4_e2m1fn", 160), ("fp8_e5m2", 32)],
)
def test_each_column_counts_once_with_the_scale_of_its_block(target, rng, dtype, block):
    scales = rng.choice([-1, 1], (50, 160 // block)) * rng.uniform(1, 4, (50, 160 // block))
    qa = f8.QuantizedArray(rng.uniform(-6, 6, (50, 160)).astype(dtype), scales, (1, block))
    queries = np.eye(160) + 0.01 * rng.standard_normal((160, 160))
    for metric in METRICS:
        for some in queries, *queries.reshape(40, 4, 160)[rng.integers(3) :: 3]:
            check(qa, some, 2, metric)


@each_metric
@pytest.mark.parametrize("block", [16, 32, 160])
def test_a_row_that_wins_by_what_a_query_of_bytes_leaves_out(target, metric, block):
    """All but the first item of the query round to zero, and all their errors add up."""
    query, codes = np.full((1, 160), 0.49 / 127), np.zeros((30, 160), f8.fp4_e2m1fn)
    query[0, 0], codes[:, 1:] = 1, 6
    codes[:29, 1] = -6
    qa = f8.QuantizedArray(codes, np.ones((30, 160 // block)), (1, block))
    assert f8.nearest(qa, 100 * query, 1, metric=metric)[1] == 29


@each_metric
@pytest.mark.parametrize("block", [32, 160])
def test_a_row_that_wins_by_what_a_rough_reading_adds(target, metric, block):
    """The quick first pass reads the row's zeros as half of the least normal number."""
    codes, query = np.full((30, 160), 8, f8.fp8_e3m4), np.where(np.arange(160) < 16, -100.0, 0)
    codes[:, :16], codes[29, :16] = 2**-6, 0
    qa = f8.QuantizedArray(codes, np.ones((30, 160 // block)), (1, block))
    for count in (1, 5):
        assert (f8.nearest(qa, [query] * count, 1, metric=metric)[1] == 29).all()


@each_metric
@pytest.mark.parametrize("name", ["e4m3fn", "e3m4", "e5m2", "mxfp4", "float32"])
def test_rows_that_differ_by_less_than_an_estimate_can_tell(target, rng, name, metric):
    x = np.float32(rng.standard_normal(97) + 1e-6 * rng.standard_normal((200, 97)))
    x[:, ::3] = rng.standard_normal((200, 33)) * (4e-2 if name == "e3m4" else 2e-5)  # subnormals
    qa = x if name == "float32" else f8.quantize(x, name, axis=None if name == "mxfp4" else 0)
    check_alone_and_in_panels(qa, x[:9] + 0.01 * rng.standard_normal((9, 97)), 3, metric)


@each_metric
@pytest.mark.parametrize(
    ("row_size", "query_size"), [(1e-30, 1), (1e30, 1e-30), (1, 1e-25), (1e-42, 1e30), (1e15, 1e15)]
)
def test_sizes_at_which_float32_overflows_or_loses_terms(rng, row_size, query_size, metric):
    x, queries = rng.standard_normal((2, 90, 128))
    x *= row_size
    blocked = [f8.quantize(x, name) for name in ("mxfp8", "mxfp4", "nvfp4")]
    for qa in f8.quantize(x, "e4m3fn", axis=0), np.float32(x), *blocked:
        check_alone_and_in_panels(qa, queries[:6] * query_size, 4, metric)


def test_distances_of_rows_that_are_far_from_the_origin(rng):
    x = np.float32(1000 + 0.01 * rng.standard_normal((300, 64)))
    check_alone_and_in_panels(x, x[:7], 5, "l2")
    assert f8.nearest(x, x[123], 1, metric="l2") == ([0], [123])


@each_metric
@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e5m2fnuz", "mxfp4", "mxfp8_e5m2"])
def test_ties_nan_inf_and_zeros(rng, name, metric):
    x = np.tile(rng.standard_normal((5, 128)), (12, 1))
    x[[0, 30], 3], x[41, 5], x[58, 5], x[17] = np.nan, np.inf, -np.inf, 0
    qa = f8.quantize(x, name, axis=None if name in NAMED_SCHEMES else 0)
    queries = np.vstack([rng.standard_normal((4, 128)), np.zeros(128), np.full(128, np.nan)])
    for k in (3, 60):
        check_alone_and_in_panels(qa, queries, k, metric)
    scores, indices = f8.nearest(qa, queries[0], 60, metric=metric)
    assert np.isnan(scores[-2:]).all() and {0, 30} <= {*indices[np.isnan(scores)]}


@pytest.mark.parametrize("name", NAMED_SCHEMES)
def test_a_mapped_file_in_many_pieces_and_batches(tmp_path, monkeypatch, rng, name):
    monkeypatch.setattr(module, "_MOST_COPIED", 150)
    monkeypatch.setattr(module, "_QUERIES_AT_ONCE", 6)
    x = rng.standard_normal((130, 96))
    f8.save(tmp_path / "x.safetensors", {"x": f8.quantize(x, name)})
    check(f8.load(tmp_path / "x.safetensors")["x"], x[:13], 7, "cosine")


def test_pieces_that_cut_blocks_of_several_rows(monkeypatch, rng):
    monkeypatch.setattr(module, "_MOST_COPIED", 200)
    x = rng.standard_normal((70, 40)) * rng.uniform(0.1, 9, (70, 1))
    for name in ("e4m3fn", "e2m1fn"):
        check(f8.quantize(x, name, block=(16, 8)), x[:3], 4, "l2")
        check(f8.quantize(x.T, name, block=(8, 16)).T, x[:3], 4, "l2")


@pytest.mark.parametrize("dtype", [">f8", "f2", "i1", ml_dtypes.bfloat16, "fp8_e5m2", "fp4_e2m1fn"])
def test_plain_rows_and_queries_of_any_type(rng, dtype):
    x = rng.uniform(-6, 6, (50, 70)).astype(dtype)
    check(x[::-1], x[:3], 4, "dot")


def test_the_shapes_of_the_results(rng):
    qa = f8.quantize(x := rng.standard_normal((6, 8)), "e4m3fn", axis=0)
    for queries, shape in (x[0].tolist(), (6,)), (x[:1], (1, 6)), (x[:0], (0, 6)), (qa, (6, 6)):
        assert [each.shape for each in f8.nearest(qa, queries)] == [shape, shape]
    assert f8.nearest(qa.slice[:0], x)[1].shape == (6, 0)
    assert f8.nearest(qa, qa, 1, metric="l2")[1].ravel().tolist() == list(range(6))


@pytest.mark.parametrize(
    ("rows", "queries", "options", "message"),
    [
        (
            (5, 8),
            (7,),
            {},
            "^a query has 7 values, but each row has 8: pass a vector of that length, "
            "or a matrix with such a query in each row$",
        ),
        ((5, 8), (8, 2), {}, "a query has 2 values"),
        ((5, 8), (1, 1, 8), {}, "a vector or a matrix"),
        ((8,), (8,), {}, "needs a matrix"),
        ((5, 0), (0,), {}, "needs a matrix"),
        ((5, 8), (8,), {"k": 0}, "k must be at least 1"),
        ((5, 8), (8,), {"metric": "ip"}, "'dot', 'cosine', 'l2', not 'ip'"),
    ],
)
def test_wrong_arguments(rows, queries, options, message):
    with pytest.raises(ValueError, match=message):
        f8.nearest(f8.quantize(np.ones(rows), "e4m3fn"), np.ones(queries), **options)


def test_a_whole_file_is_not_a_matrix():
    with pytest.raises(TypeError, match=r"pick one by its name, of \['emb'\]"):
        f8.nearest({"emb": np.ones((2, 2))}, [1, 1])


def test_complex_numbers_are_refused():
    for rows, query in (np.ones((2, 2)), [1j, 1]), (np.ones((2, 2), complex), [1, 1]):
        with pytest.raises(TypeError, match="complex"):
            f8.nearest(rows, query)


def test_threads_find_the_same_rows_in_little_memory(rng):
    x = np.tile(rng.standard_normal((5000, 64), np.float32), (4, 1))  # so threads meet ties
    qa, found = f8.quantize(x, "e4m3fn", axis=0), []
    for threads in (1, 3):
        f8.runtime.set_num_threads(threads)
        tracemalloc.start()
        found.append(f8.nearest(qa, x[:64], 6, metric="cosine"))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < len(x) * 64 / 4
    assert_array_equal(*found)
    assert found[1][1][9, :4].tolist() == [9, 5009, 10009, 15009]
