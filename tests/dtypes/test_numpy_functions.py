"""Each NumPy function gives what it gives for the decoded values, raises, or is documented."""

import operator
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from support import assert_values, recorded_flags, run_python

PAGE = Path(__file__).parents[2] / "docs" / "numpy-pitfalls.md"
UNFIXABLE, UNFIXABLE_WITHOUT_ZERO = (
    set(re.findall(r"`([\w.]+)`", text))
    for text in re.search(
        r"(?s)## Calls that give(.*)has no zero(.*)", PAGE.read_text("utf-8")
    ).groups()
)
LEFT_OUT = re.compile(
    # These take no arrays.
    r"(save|load|genfrom|from(file|regex|buffer|string)|set(err|buf|_print)|show_)|(info|test)$"
    r"|empty|arg(sort|partition)|searchsorted|tri[lu]_indices"  # unspecified, or fp8 as a size
)
FUNCTIONS = {
    f"{prefix}{name}": function
    for prefix, module in [("", np), ("linalg.", np.linalg), ("fft.", np.fft)]
    for name in module.__all__
    if callable(function := getattr(module, name))
    and not isinstance(function, type | np.ufunc)
    and not LEFT_OUT.match(name)
}


def argument_lists(spec):
    rng = np.random.default_rng(1)

    def values(*shape):
        signs = rng.choice([-1, 1, 1], shape) if spec.signed else 1
        return (signs * rng.uniform(0.3, 3, shape)).astype(spec.dtype)

    v, w, m, n = values(60), values(60), values(6, 6), values(6, 6)
    holed, holed_matrix = v.copy(), m.copy()
    holed[[3, 20]] = holed_matrix[1, 2] = np.nan if spec.has_nan else -spec.largest
    yield from [(v,), (m,), (holed,), (holed_matrix,), ([v, w],)]
    yield from [(v, w), (m, n), (holed, w), (v[:3], w[:3]), (v[0], v[1])]
    if not spec.has_nan:
        yield from [(v, np.nan), (v, np.inf), (v > 0, v, np.nan), (v, 1, np.nan)]
    yield from [(v, 3), (v, 0.3), (m, 1), (holed_matrix, 1), (v, w, v[::-1]), (v[0], v[1], 9)]


def converted(argument, dtype):
    if isinstance(argument, list | tuple):
        return [converted(each, dtype) for each in argument]
    return argument.astype(dtype) if hasattr(argument, "dtype") else argument


def agree(spec, ours, wide):
    if isinstance(wide, list | tuple):
        return len(ours) == len(wide) and all(map(agree, [spec] * len(wide), ours, wide))
    if not isinstance(wide, np.ndarray | np.generic | int | float):
        return True
    ours, wide = np.asarray(ours), np.asarray(wide)
    if wide.dtype.kind not in "biufc":
        return True
    if ours.dtype == spec.dtype:
        if not (spec.has_nan or np.isfinite(wide).all()):
            return False
        wide = spec.values[spec.round(wide.astype(float))]
    return ours.shape == wide.shape and np.allclose(ours.astype(complex), wide, 1e-4, 1e-4, True)


def test_sweep(spec):
    right, wrong = set(), set()
    with warnings.catch_warnings(action="ignore"):
        for arguments in argument_lists(spec):
            for name, function in FUNCTIONS.items():
                try:
                    expected = function(*converted(arguments, float))
                    with recorded_flags() as flags:
                        result = function(*converted(arguments, spec.dtype))
                except Exception:  # the arguments do not fit, or fp8 is refused
                    continue
                if spec.has_nan or not flags:  # fp4 and fp6 may saturate, if they warn of it
                    (right if agree(spec, result, expected) else wrong).add(name)
    documented = UNFIXABLE if spec.signed else UNFIXABLE | UNFIXABLE_WITHOUT_ZERO
    assert wrong <= documented, wrong - documented
    assert len(right - wrong) > 170


def test_einsum_needs_float32():
    q = np.ones(100, f8.fp8_e4m3fn)
    with pytest.raises(TypeError):
        np.einsum("i,i", q, q)
    assert np.einsum("i,i", q, q, dtype=np.float32) == 100


@pytest.mark.parametrize("imports", ["numpy.ma, fp8ufuncs", "fp8ufuncs, numpy.ma"])
def test_masked_extremes_in_either_order_of_import(imports):
    code = (
        "x = numpy.ma.array([1, 2, 3, 4], 'fp8_e5m2', mask=[1, 0, 0, 1]); print(x.min(), x.max())"
    )
    assert run_python(f"import {imports}; {code}").stdout == "2.0 3.0\n"


def test_masked_arrays(spec):
    masked = np.ma.array(np.array([1, 2, 4], spec.dtype), mask=[False, False, True])
    assert masked.max() == 2
    filler = np.nan if spec.has_nan else -0.5
    assert_values(masked.filled(filler), [1, 2, filler])


@pytest.mark.parametrize("use", [repr, str, np.ma.filled, operator.attrgetter("fill_value"), len])
def test_masked_arrays_can_be_sliced_and_unpickled(spec, use):
    masked = np.ma.array(np.array([1, 2, 4], spec.dtype), mask=[False, False, True])
    use(masked)
    again = pickle.loads(pickle.dumps(masked))
    assert again.dtype == spec.dtype
    assert again.tolist() == masked[:].tolist() == [1, 2, None]
