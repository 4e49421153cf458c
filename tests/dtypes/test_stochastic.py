"""test_convert.py checks each result against the stream. These check the stream itself."""

import numpy as np
import pytest

import fp8ufuncs as f8
from fp8ufuncs._base.modes import random_key
from fp8ufuncs._dtypes.conversions import converter_for
from reference_convert import random_bits
from support import assert_codes

HALFWAY = np.full(2**20, 1.0625, np.float32)


def dither(x, rng, dtype=f8.fp8_e4m3fn):
    return f8.convert(x, dtype, rounding="stochastic", rng=rng)


def coins(rng):
    return np.where(dither(HALFWAY, rng) > 1, 1.0, -1.0)


def test_the_stream_is_pinned(target):
    assert np.packbits(coins(940)[:128] > 0).tobytes().hex() == "1568a6deef8f3c65bc0e07943d879fc7"


@pytest.mark.parametrize("source", ["f2", "f4", "f8"])
def test_it_is_unbiased_for_subnormals_too(spec, source):
    last = len(spec.magnitudes) - 3
    for low in (0, 1, min(9, last), last) if spec.signed else (120, 130):
        below, above = spec.magnitudes[low : low + 2]
        for share in (0.01, 0.3, 0.9):
            x = np.full(2**17, below + share * (above - below), source)
            chance = (float(x[0]) - below) / (above - below)
            ups = np.count_nonzero(dither(x, low, spec.dtype) == above)
            assert abs(ups - chance * x.size) <= 4.5 * np.sqrt(x.size * chance * (1 - chance))


def test_neighbours_and_seeds_are_uncorrelated():
    first = coins(0)
    others = [np.roll(first, lag) for lag in (1, 2, 3, 16, 64, 1024, 4096, 65536)]
    for other in (*others, *map(coins, range(1, 9))):
        assert abs(first @ other) < 4.5 * np.sqrt(first.size)


def test_threads_change_nothing(rng):
    x = rng.standard_normal(2**22 + 5, np.float32)
    f8.runtime.set_num_threads(1)
    expected = dither(x, 1)
    f8.runtime.set_num_threads(3)
    assert_codes(dither(x, 1), expected)


def test_indexes_past_32_bits(target):
    converter = converter_for(HALFWAY.dtype, f8.fp8_e4m3fn, "stochastic", "nonfinite")
    first = 2**32 - 1501
    q, _ = converter.convert(HALFWAY[:3000], None, random_key(5), first)
    assert np.array_equal(q > 1, random_bits(5, 3000, first) >> 31)


def test_seeds_and_generators():
    x, generator = HALFWAY[:256], np.random.default_rng(5)
    expected = dither(x, 5).tobytes()
    for same in (generator, np.int8(5), [5], np.random.PCG64(5), np.random.SeedSequence(5)):
        assert dither(x, same).tobytes() == expected
    assert len({expected, *(dither(x, each).tobytes() for each in (generator, None, None))}) == 4


def test_padding_a_vector_raises_no_flag(target):
    x = np.array([1] * 68 + [464], np.float32)
    for seed in range(20):
        if not random_bits(seed, 69)[-1] >> 31:
            assert dither(x, seed)[-1] == 448
