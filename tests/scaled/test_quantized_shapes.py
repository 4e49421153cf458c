"""Transposing, reshaping, slicing and joining change no value, and refuse only to cut a block."""

import itertools
import math
import pickle
import re

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from quantized_arrays import as_float32, quantized_arrays

import fp8ufuncs as f8
import fp8ufuncs.dask
import reference_blocks
from fp8ufuncs._scaled import slicing
from fp8ufuncs._scaled.packed import storage
from reference_blocks import E4M3, NAMED, assert_same, varied
from reference_scales import spec_of, spread
from support import assert_codes, assert_values, quietly

often = settings(max_examples=80)
SCHEMES = {
    "tensor": {"dtype": E4M3},
    "rows": {"dtype": f8.fp6_e3m2fn, "axis": 0, "scale_dtype": "bfloat16"},
    "columns": {"dtype": f8.fp4_e2m1fn, "axis": 1, "scale_dtype": "float16"},
    "tiles": {"dtype": f8.fp8_e5m2, "block": (4, 32)},
    **{name: {"dtype": name} for name in NAMED},
}
every_scheme = pytest.mark.parametrize("scheme", SCHEMES)


def assert_holds(qa, values):
    assert_values(quietly(qa.dequantize), values)
    stream = reference_blocks.packed(qa.codes, spec_of(qa.dtype).bits)
    assert_codes(np.atleast_1d(qa.packed), stream)


def owners(shape, block):
    """The number of each item's block."""
    counts = [-(-size // length) for size, length in zip(shape, block, strict=True)]
    return spread(np.arange(math.prod(counts)).reshape(counts), block, shape)


def cut(qa):
    return pytest.raises(ValueError, match=re.escape(f"cut through the block {qa.block}"))


@often
@given(quantized_arrays(), st.data())
def test_transposing(qa, data):
    axes, values = data.draw(st.permutations(range(qa.ndim))), as_float32(qa)
    assert_holds(qa.transpose(*axes), values.transpose(axes))
    assert_same(np.transpose(qa, [axis - qa.ndim for axis in axes]), qa.transpose(axes))
    assert_holds(qa.T, values.T)
    assert_same(qa.T.transpose(), qa)


def test_reshaping_succeeds_wherever_a_block_groups_the_same_items(rng):
    def groupings(shape):
        blocks = itertools.product(*(range(1, size + 1) for size in shape))
        return {owners(shape, block).tobytes(): block for block in blocks}

    shapes = [(24,), (4, 6), (6, 4), (8, 3), (2, 3, 4), (2, 1, 12), (2, 2, 3, 2)]
    possible = {shape: groupings(shape) for shape in shapes}
    for old, new in itertools.product(shapes, shapes):
        for grouping, block in possible[old].items():
            qa = f8.quantize(varied(rng, old), E4M3, block=block)
            if grouping in possible[new]:
                assert owners(new, qa.reshape(new).block).tobytes() == grouping
            else:
                with cut(qa):
                    qa.reshape(new)


@often
@given(quantized_arrays(), st.data())
def test_reshaping(qa, data):
    shape, values = (*qa.shape[:-1], 1, *qa.shape[-1:]), as_float32(qa)
    assert_holds(qa.reshape(*shape), values.reshape(shape))
    last = data.draw(st.sampled_from([size for size in range(1, 70) if qa.size % size == 0]))
    try:
        again = qa.reshape((-1, last))
    except ValueError as error:
        assert str(qa.block) in str(error) and qa.scales.size > 1
    else:
        assert_holds(again, values.reshape(-1, last))


def can_keep(picked, length):
    """Whether the indexes along one axis come in groups that each lie in one block."""
    found = np.atleast_1d(picked) // length
    return all(len({*found[at : at + length]}) == 1 for at in range(0, len(found), length))


@often
@given(quantized_arrays(least_axes=1, least_size=1), st.data())
def test_slicing_one_axis(qa, data):
    axis = data.draw(st.integers(0, qa.ndim - 1))
    size, length = qa.shape[axis], qa.block[axis]
    indexes = st.integers(-size, size - 1)
    runs = st.lists(indexes, min_size=1, max_size=3).map(lambda each: np.repeat(each, length))
    picks = st.slices(size), indexes, st.lists(indexes), runs
    pick = data.draw(st.one_of(*picks, arrays.arrays(bool, size)))
    key = (*[slice(None)] * axis, pick)
    if can_keep(np.arange(size)[pick], length):
        assert_holds(qa.slice[key], as_float32(qa)[key])
    else:
        with cut(qa):
            qa.slice[key]


@often
@given(quantized_arrays(), st.sampled_from([0, 64]), st.data())
def test_slicing_with_any_key(monkeypatch, qa, cost, data):
    monkeypatch.setattr(slicing, "_COST_OF_ONE_CODE", cost)
    keys = [arrays.basic_indices(qa.shape, allow_newaxis=True)]
    if qa.ndim and qa.size:
        lists = [st.lists(st.integers(0, size - 1), min_size=1, max_size=3) for size in qa.shape]
        keys += [st.tuples(*lists).map(lambda each: np.ix_(*each)), arrays.arrays(bool, qa.shape)]
        keys += [arrays.integer_array_indices(qa.shape[:1])]
        mixed = st.sampled_from([slice(None), 0, -1, [0, 0], [[0], [0]], np.zeros((1, 2), int)])
        keys += [st.tuples(*[mixed] * qa.ndim), st.tuples(mixed, st.none(), st.just(...))]
    key = data.draw(st.one_of(keys))
    try:
        part = qa.slice[key]
    except ValueError as error:
        assert str(qa.block) in str(error)
        assert any(1 < length < size for length, size in zip(qa.block, qa.shape, strict=True))
    else:
        assert_holds(part, np.asarray(as_float32(qa)[key]))


@pytest.mark.parametrize(
    ("options", "key", "block"),
    [
        ({"block": (128, 128)}, np.s_[10:20, :128], (128, 128)),
        ({"block": (128, 128)}, np.s_[128:300, ::-1], (128, 128)),
        ({"block": (128, 128)}, np.s_[200], (128,)),
        ({"axis": 0}, np.s_[::7, 5:30:2], (1, 13)),
        ({"axis": 0}, np.ix_([9, 200, 9], [250, 3]), (1, 2)),
        ({"axis": 1}, [[5, 299, 5], [1, 2, 3]], (2, 3, 1)),
        ({"block": (10**30, 1)}, [4, 299], (2, 1)),
        ({}, np.arange(900) % 300, (900, 256)),
        ({"dtype": "mxfp6_e2m3"}, np.s_[[7, 250], 36:61], (1, 32)),
    ],
)
def test_a_slice_keeps_its_scheme(rng, options, key, block):
    qa = f8.quantize(varied(rng, (300, 256)), **{"dtype": E4M3} | options)
    assert qa.slice[key].block == block
    assert_holds(qa.slice[key], qa.dequantize()[key])


@every_scheme
def test_views_copy_no_codes(rng, scheme):
    qa = f8.quantize(varied(rng, (8, 64)), **SCHEMES[scheme])
    for view in (qa.T, qa.slice[4:, 32:], qa.T.slice[32:], qa.reshape(2, 4, 2, 32), qa.slice[1]):
        assert np.shares_memory(storage(view._codes), qa.packed)
        assert np.shares_memory(view.scales, qa.scales)


@often
@given(quantized_arrays(least_axes=1), st.data())
def test_joining_the_parts_of_an_array(qa, data):
    axis = data.draw(st.integers(0, qa.ndim - 1))
    size, length = qa.shape[axis], qa.block[axis]
    unit = 1 if qa._parts.spans(axis) else length
    seams = sorted(data.draw(st.lists(st.integers(0, size // unit), max_size=3)))
    edges = [0, *(seam * unit for seam in seams), size]
    parts = [qa.slice[*[slice(None)] * axis, a:b] for a, b in itertools.pairwise(edges)]
    if data.draw(st.booleans()):  # so that the parts may lie differently in memory
        parts[0] = f8.QuantizedArray(
            parts[0].codes, parts[0].scales, parts[0].block, qa.tensor_scale
        )
    joined = f8.concatenate(parts, axis - qa.ndim)
    assert_holds(joined, as_float32(qa))
    assert (joined.scales.dtype, joined.tensor_scale) == (qa.scales.dtype, qa.tensor_scale)


@every_scheme
@pytest.mark.parametrize("axis", [0, 1])
def test_joining_arrays_that_were_quantized_apart(rng, scheme, axis):
    shapes = [[(8, 37), (0, 37), (12, 37), (3, 37)], [(5, 64), (5, 32), (5, 7)]][axis]
    parts = [f8.quantize(varied(rng, shape), **SCHEMES[scheme]) for shape in shapes]
    joined = f8.concatenate(iter(parts), axis=axis)
    assert_holds(joined, np.concatenate([each.dequantize() for each in parts], axis))
    assert joined.scales.dtype == (np.float32 if scheme == "nvfp4" else parts[0].scales.dtype)
    assert_same(f8.concatenate([each.T for each in parts], 1 - axis), joined.T)


def test_the_blocks_of_joined_arrays(rng):
    def joined(*all_options):
        parts = [f8.quantize(varied(rng, (rows, 64)), E4M3, **each) for rows, each in all_options]
        qa = f8.concatenate(parts)
        assert_holds(qa, np.concatenate([each.dequantize() for each in parts]))
        return qa.block, qa.scales.dtype

    assert joined((6, {}), (6, {}), (2, {})) == ((6, 64), np.float32)
    assert joined((6, {}), (4, {}), (9, {})) == ((2, 64), np.float32)
    assert joined((6, {"scales": [[2]]}), (7, {"scales": [[2]]})) == ((13, 64), np.float32)
    assert joined((6, {"scale_dtype": "float16"}), (3, {"block": 16})) == ((1, 16), np.float32)
    x = varied(rng, (6, 64))
    whole = f8.quantize(x, "nvfp4")
    parts = [f8.quantize(each, "nvfp4", tensor_scale=whole.tensor_scale) for each in (x[:1], x[1:])]
    assert_same(f8.concatenate(parts), whole)


def test_refusals(rng):
    x = varied(rng, (6, 40))
    tiles, rows = f8.quantize(x, E4M3, block=(4, 16)), f8.quantize(x, E4M3, axis=0)
    short = f8.quantize(x[:, :32], "mxfp8").slice[:, :20]
    for parts, axis in (
        ([tiles, tiles], 0),
        ([tiles, rows], 1),
        ([rows, tiles], 0),
        ([short] * 2, 1),
    ):
        with cut(parts[0] if parts[0] is not rows else tiles):
            f8.concatenate(parts, axis)
    for call, error, message in [
        (lambda: f8.concatenate([]), ValueError, "at least one"),
        (lambda: f8.concatenate(rows), TypeError, "takes a list"),
        (lambda: f8.concatenate([rows, x]), TypeError, "not ndarray"),
        (lambda: f8.concatenate([rows, rows.T]), ValueError, r"\(6, 40\), \(40, 6\) must be"),
        (lambda: f8.concatenate([rows, rows.slice[:, 0]], 1), ValueError, "must be the same"),
        (lambda: f8.concatenate([rows, rows.requantize("e5m2")]), ValueError, "formats .* differ"),
        (lambda: f8.concatenate([rows], 2), np.exceptions.AxisError, "axis 2"),
        (lambda: f8.concatenate([rows.slice[0, 0]]), np.exceptions.AxisError, "dimension 0"),
        (lambda: rows.transpose(0), ValueError, "each of the 2 axes"),
        (lambda: rows.transpose(0, 0), ValueError, "repeated"),
        (lambda: rows.reshape(7, -1), ValueError, "cannot reshape"),
        (lambda: rows.slice[6], IndexError, "out of bounds"),
        (lambda: rows.slice[[0.5]], IndexError, "integer"),
        (lambda: rows.slice[True], IndexError, "use None"),
        (lambda: da.from_array(rows), TypeError, "dequantize"),  # it would be labelled as fp8
        (lambda: rows.mean, AttributeError, "no attribute 'mean'"),
        (lambda: list(rows.slice), TypeError, "not iterable"),
    ]:
        with pytest.raises(error, match=message):
            call()


@every_scheme
def test_results_serve_wherever_a_quantized_array_does(tmp_path, rng, scheme):
    x = varied(rng, (8, 70))
    f8.save(tmp_path / "a.safetensors", {"w": f8.quantize(x, **SCHEMES[scheme])})
    mapped = f8.load(tmp_path / "a.safetensors")["w"]
    other = f8.quantize(x / 3, **SCHEMES[scheme])
    cases = {
        "turned": (mapped.T, x.T),
        "stack": (mapped.reshape(2, 4, 70).T, x.reshape(2, 4, 70).T),
        "corner": (mapped.slice[4:7, 32:69], x[4:7, 32:69]),
        "item": (mapped.slice[3, 5], np.asarray(x[3, 5])),
        "empty": (mapped.T.slice[:0], x.T[:0]),
        "joined": (f8.concatenate([mapped.T, other.T], 1), np.concatenate([x, x / 3]).T),
    }
    f8.save(tmp_path / "b.safetensors", {name: qa for name, (qa, _) in cases.items()})
    version = 1 if spec_of(mapped.dtype).bits == 8 else 2
    assert re.search(rf'version\\": ?{version}'.encode(), (tmp_path / "b.safetensors").read_bytes())
    loaded = f8.load(tmp_path / "b.safetensors")
    for name, (qa, original) in cases.items():
        values = as_float32(qa)
        assert_same(loaded[name], qa)
        assert_same(pickle.loads(pickle.dumps(qa)), qa)
        assert_values(qa[..., None], values[..., None])
        assert_same(qa.requantize("e3m4"), loaded[name].requantize("e3m4"))
        assert (
            f8.error_report(original, qa).max_error == f8.error_report(original, values).max_error
        )
    turned = mapped.T
    parts = da.from_array(turned.codes, 40), turned.scales, turned.block
    lazy = f8.dask.dequantize(*parts, tensor_scale=turned.tensor_scale)
    assert_values(lazy.compute(scheduler="sync"), as_float32(turned))
