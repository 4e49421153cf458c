import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fp8ufuncs as f8
from command import run
from fp8ufuncs._io import fortran

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def assert_copied(shape, dtype):
    array = np.random.default_rng(shape).integers(0, 100, shape).astype(dtype)
    np.save("f.npy", np.asarray(array, order="F"))
    run("quantize", "f.npy", "out.safetensors", "--force")
    assert_array_equal(f8.load("out.safetensors")["f"], array)


@settings(max_examples=100)
@given(
    st.lists(st.integers(1, 11), max_size=4),
    st.sampled_from([8, 64, 1000]),
    st.sampled_from([2, 32]),
    st.sampled_from(["<i2", ">i4"]),
)
def test_bands_and_copies_of_any_size(
    monkeypatch, small_boxes, small_pieces, shape, band, shortest, dtype
):
    monkeypatch.setattr(fortran, "_LARGEST_BAND", band)
    monkeypatch.setattr(fortran, "_SHORTEST_RUN", shortest)
    monkeypatch.setattr(fortran, "_SHORTEST_ROW", 3)
    monkeypatch.setattr(fortran, "_SMALL_MATRIX", 4)
    assert_copied(tuple(shape), dtype)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8"])
@pytest.mark.parametrize("shape", [(64, 32), (50, 70), (1000, 3), (3, 1000), (35, 3, 33)])
def test_tiles_and_their_edges(shape, dtype):
    assert_copied(shape, dtype)


@pytest.mark.parametrize(("shape", "copies"), [((5000, 16), 0), ((600, 130), 1)])
def test_only_short_reads_call_for_a_copy(monkeypatch, shape, copies):
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **where: made.append(1) or make(**where))
    monkeypatch.setattr(fortran, "_LARGEST_BAND", 2**16)
    assert_copied(shape, "i4")
    assert len(made) == copies
