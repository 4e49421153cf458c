"""Inputs and assertions that several test files use."""

import os
import platform
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reference import NARROW_SPECS, SPECS, bits, widen

# Below, at and above each target's vector width, and past the buffers and the aligning head.
LENGTHS = [1, 3, 4, 15, 16, 17, 23, 24, 31, 32, 33, 63, 64, 65, 130, 1025, 4099, 9001]
VERSION_1_FORMATS = ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"]
VERSION_1_FORMATS += ["e8m0fnu"]

each_fp8 = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
each_narrow = pytest.mark.parametrize("spec", NARROW_SPECS.values(), ids=NARROW_SPECS)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
unsanitized = pytest.mark.skipif(
    "san.so" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer manages the memory"
)


def assert_codes(actual, expected):
    actual, expected = bits(actual), bits(expected)
    is_alike = (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not (is_alike and np.array_equal(actual, expected)):  # far quicker than NumPy's assertion
        assert_array_equal(actual, expected, strict=True)


def assert_values(actual, expected):
    """Equal, with any NaN for a NaN, and the signs of zeros alike."""
    actual, expected = widen(actual), widen(expected)
    if actual.shape == expected.shape and actual.tobytes() == expected.tobytes():
        return
    assert_array_equal(actual, expected, strict=True)
    assert_array_equal(np.signbit(actual)[actual == 0], np.signbit(expected)[expected == 0])


def quietly(function, *arguments, **keywords):
    with np.errstate(all="ignore"):
        return function(*arguments, **keywords)


def cast(x, dtype):
    return quietly(x.astype, dtype)


@contextmanager
def recorded_flags():
    flags = set()
    with np.errstate(all="call", under="ignore", call=lambda kind, _: flags.add(kind.split()[0])):
        yield flags


def boundaries(spec, dtype):
    """Each value of the format and each tie, with both their neighbours, and the extremes."""
    info = np.finfo(dtype)
    extremes = [0, info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    with np.errstate(all="ignore"):
        points = np.concatenate([spec.magnitudes, spec.midpoints]).astype(dtype)
        points = np.concatenate([points, np.array(extremes, dtype)])
        points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concatenate([points, -points])


def run_python(code, **keywords):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **keywords)


def output_of(code):
    """Of a new process, which can import the tests' helpers and must not fail."""
    done = run_python(code, cwd=Path(__file__).parent)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
