import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reference import bits
from support import LENGTHS, assert_codes


def arrays(spec, rng):
    yield rng.permutation(spec.all_bytes)
    tied = spec.all_bytes[(spec.values == 0) | ~np.isfinite(spec.values) | (spec.values == 1)]
    for count in LENGTHS:
        yield rng.choice(spec.all_bytes, count)
        yield rng.choice(tied, count)


@pytest.mark.parametrize("kind", ["quicksort", "heapsort", "stable"])
def test_sort_and_argsort(spec, rng, kind):
    for q in arrays(spec, rng):
        order = np.argsort(spec.decode(q), kind="stable")
        assert_array_equal(np.argsort(q, kind=kind), order)
        result = np.sort(q, kind=kind)
        assert_array_equal(spec.decode(result), spec.decode(q)[order])
        assert_array_equal(np.sort(bits(result)), np.sort(bits(q)))
        if kind == "stable":
            assert_codes(result, q[order])


@pytest.mark.parametrize("axis", [0, 1, None])
def test_axes(spec, rng, axis):
    q = rng.choice(spec.all_bytes, (40, 10))[::-1]
    assert_array_equal(spec.decode(np.sort(q, axis)), np.sort(spec.decode(q), axis))
    assert_array_equal(np.argsort(q, axis), np.argsort(spec.decode(q), axis, stable=True))


@pytest.mark.parametrize("count", [10, 2000])
def test_lexsort(spec, rng, count):
    keys = rng.choice(spec.all_bytes[[0, 9, 70, 128, 255]], (3, count))
    assert_array_equal(np.lexsort(keys), np.lexsort(spec.decode(keys)))


def test_partition_search_and_nonzero(spec, rng):
    q = rng.choice(spec.all_bytes, 700)
    values = spec.decode(q)
    for k in (0, 300, 699):
        assert_array_equal(spec.decode(np.partition(q, k)[k]), np.sort(values)[k])
        assert_array_equal(values[np.argpartition(q, k)[k]], np.sort(values)[k])
    for side in ("left", "right"):
        expected = np.searchsorted(np.sort(values), spec.values, side)
        assert_array_equal(np.searchsorted(np.sort(q), spec.all_bytes, side), expected)
    assert np.searchsorted(np.sort(q), 1e40) == np.searchsorted(np.sort(values), 1e40)
    assert_array_equal(np.nonzero(spec.all_bytes), np.nonzero(spec.values))
