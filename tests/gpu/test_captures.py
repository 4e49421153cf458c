"""Results of real matrix units. FP8UFUNCS_CAPTURES names their folder, which is not ours."""

import os
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
import reference_units
from reference import SPECS
from support import assert_codes

FOLDER = os.environ.get("FP8UFUNCS_CAPTURES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="FP8UFUNCS_CAPTURES is not set")

# By the name that the files use: the unit, the file and the number of results.
CAPTURES = {
    "sm89": ("sm89", "nvidia.npz", 10_000),
    "sm90": ("sm90", "nvidia.npz", 10_000),
    "sm100": ("sm100_mma_sync", "nvidia.npz", 10_000),
    "gfx940": ("gfx940", "mi300x.npz", 84),
    "gfx12": ("gfx12", "gfx1201.npz", 1569),
}
AT_ONCE = 70


def batches(name):
    """Rows of `a` and of `b` that share their formats and length, with `c` and the GPU's result."""
    with np.load(Path(FOLDER, CAPTURES[name][1])) as file:
        data = dict(file)
    kinds = list(zip(data["a_format"], data["b_format"], data["k"], strict=True))
    for a_format, b_format, k in sorted(set(kinds)):
        rows = np.flatnonzero([kind == (a_format, b_format, k) for kind in kinds])
        for chosen in np.split(rows, range(AT_ONCE, len(rows), AT_ONCE)):
            a = data["a"][chosen, :k].view(SPECS[a_format].dtype)
            b = data["b"][chosen, :k].view(SPECS[b_format].dtype)
            yield a, b, data[f"c_{name}"][chosen], data[f"d_{name}"][chosen]


@pytest.mark.parametrize("name", CAPTURES)
def test_every_result_is_reproduced(target, name):
    unit, _, count = CAPTURES[name]
    for a, b, c, d in batches(name):
        assert_codes(f8.mma.matmul(a, b.T, c.view(np.float32), unit=unit).diagonal(), d)
        count -= len(d)
    assert count == 0


@pytest.mark.parametrize("name", CAPTURES)
def test_the_model_that_judges_other_inputs_reproduces_them_too(name):
    unit, _, count = CAPTURES[name]
    for batch in batches(name):
        for a, b, c, d in list(zip(*batch, strict=True))[:: 1 + count // 500]:
            assert reference_units.dot(unit, a, b, int(c)) == d


def test_every_capture_has_a_test():
    found = set()
    for path in Path(FOLDER).glob("*.npz"):
        with np.load(path) as file:
            found |= {(key[2:], path.name) for key in file if key.startswith("d_")}
    assert found == {(name, file) for name, (_, file, _) in CAPTURES.items()}
