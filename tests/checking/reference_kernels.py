"""Kernels with chosen mistakes, which are built on the reference and not on the package."""

import itertools
from functools import cache, lru_cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

import fp8ufuncs as f8
from reference import ALL_SPECS, widen
from reference_convert import OURS, OVERFLOWS, ROUNDINGS, Neighbours
from support import cast

ORDERS = list(itertools.permutations(range(4)))
VIAS = [None, np.float16, ml_dtypes.bfloat16]
MODES = list(itertools.product(ROUNDINGS, OVERFLOWS, [False, True], VIAS))


class Kernel(NamedTuple):
    suffix: str = "e4m3fn"
    rounding: str = "nearest_even"
    overflow: str = "nonfinite"
    flush_subnormals: bool = False
    via: type | None = None
    scale: float = 1.0
    byte_order: tuple[int, ...] = ORDERS[0]

    @classmethod
    def of(cls, explanation):
        fields = (getattr(explanation, name) for name in cls._fields[1:])
        return cls(OURS[explanation.dtype].suffix, *fields)

    @property
    def spec(self):
        return ALL_SPECS[self.suffix]

    def run(self, x):
        """The bytes for float32 inputs. A partial last word stays in order."""
        codes = _codes(x.tobytes(), self._replace(byte_order=ORDERS[0])).copy()
        words = codes[: codes.size // 4 * 4].reshape(-1, 4)
        words[:] = words[:, self.byte_order]
        return codes

    def mismatches(self, x, codes):
        """Counts the codes that are not this kernel's, unless stochastic. All NaNs are equal."""
        expected, values = self.run(x), self.spec.values
        return np.sum((codes != expected) & ~(np.isnan(values[codes]) & np.isnan(values[expected])))


@lru_cache(64)
def _neighbours(data, suffix, via, scale):
    x = np.frombuffer(data, np.float32)
    return Neighbours(widen(cast(x, via or x.dtype)) / scale, np.dtype(ALL_SPECS[suffix].dtype))


@lru_cache(64)
def _codes(data, kernel):
    spec = kernel.spec
    neighbours = _neighbours(data, kernel.suffix, kernel.via, kernel.scale)
    values, _ = neighbours.result(kernel.rounding, kernel.overflow)
    if kernel.flush_subnormals and spec.signed:
        is_subnormal = np.abs(values) < 2.0 ** (1 - spec.bias)
        values = np.where(is_subnormal, np.copysign(0, values), values)
    return spec.round(values)


@cache
def scaled_edges(suffix, scale=1.0):
    """Inputs that a kernel with this scale turns into the edge cases."""
    return cast(widen(f8.edge_cases(suffix)) * scale, np.float32)


def assert_named(kernel, x):
    """Nothing does better than the truth, and whatever comes first does as well."""
    found = f8.diagnose(x, codes := kernel.run(x))
    kernels = [Kernel.of(each) for each in found]
    assert {each.mismatches for each in found} == {0}, kernel
    if kernels[0].rounding != "stochastic":
        assert kernels[0].mismatches(x, codes) == 0, kernel
    assert kernel in kernels, kernel
    return kernels


PLAIN = Kernel()
NORMAL = np.random.default_rng(0).standard_normal(2000, np.float32)


def best(x, codes):
    found = f8.diagnose(x, codes)[0]
    return Kernel.of(found), found.mismatches
