import itertools

import ml_dtypes
import numpy as np
import pytest

import fp8ufuncs as f8
from reference import bits, widen
from reference_convert import WIDE
from reference_kernels import MODES, ORDERS, Kernel, scaled_edges
from support import assert_codes, boundaries, cast


@pytest.mark.parametrize("source", WIDE, ids=str)
def test_it_has_every_value_and_midpoint_with_its_neighbours(any_spec, source):
    x = f8.edge_cases(any_spec.dtype, source)
    assert (x.dtype, x.ndim, x.size % 4) == (source, 1, 0)
    points = cast(np.concatenate([any_spec.magnitudes, any_spec.midpoints]), source)
    points = bits(points[np.isfinite(points) & (points > 0)])
    limits = ml_dtypes.finfo(source)
    specials = np.array([0, limits.smallest_subnormal, limits.max, np.inf, np.nan], source)
    wanted = np.concatenate([points - 1, points, points + 1, bits(specials)]).view(source)
    assert np.isin(bits(np.concatenate([wanted, -wanted])), bits(x)).all()
    assert np.unique(bits(x)).size >= x.size - 2


def test_every_prefix_of_a_few_words_shows_the_byte_order(any_spec):
    for source in WIDE:
        words = any_spec.round(f8.edge_cases(any_spec.dtype, source)[:64]).reshape(-1, 4)
        assert len({words[:, order].tobytes() for order in ORDERS}) == 24


@pytest.mark.parametrize("suffix", ["e5m2fnuz", "e2m1fn"])
def test_it_tells_apart_all_the_kernels_that_other_inputs_do(suffix, rng):
    spec = Kernel(suffix).spec
    near = spec.midpoints * (1 + rng.uniform(-1, 1, (6, 1)) * 2.0 ** -np.arange(6, 18, 2)[:, None])
    others = np.concatenate([boundaries(spec, np.float32), np.float32(near.ravel())])
    others = np.append(others, np.float32(2.0 ** np.arange(-149, 128, 3)))
    kernels = [Kernel(suffix, *mode) for mode in MODES if mode[0] != "stochastic"]
    results = [(each.run(scaled_edges(suffix)).tobytes(), each.run(others)) for each in kernels]
    for (edges, first), (other_edges, second) in itertools.combinations(results, 2):
        assert edges != other_edges or np.array_equal(first, second)


def test_spellings_give_one_fresh_array():
    x = f8.edge_cases(f8.fp8_e5m2)
    expected = x.copy()
    x[:] = 0
    for dtype in ("E5M2", ml_dtypes.float8_e5m2):
        assert_codes(f8.edge_cases(dtype, "float32"), expected)
    swapped = f8.edge_cases("e5m2", source=">f4")
    assert swapped.dtype == ">f4"
    assert_codes(widen(swapped), widen(expected))


def test_refusals():
    with pytest.raises(TypeError, match="expected an fp8 dtype"):
        f8.edge_cases(np.float16)
    for source in (np.int32, f8.fp8_e5m2):
        with pytest.raises(TypeError, match="source must be float16"):
            f8.edge_cases(f8.fp8_e4m3fn, source)
