"""What holds for every entry in the table of the kinds of file."""

import numpy as np
import pytest

import fp8ufuncs as f8
from command import refusal, run
from fp8ufuncs._io.kinds import KINDS, WRITABLE
from support import assert_codes


@pytest.mark.parametrize("suffix", KINDS)
def test_a_kind_is_read_as_it_was_written_or_is_no_destination(tmp_path, rng, suffix):
    np.save(source := tmp_path / "x.npy", x := rng.standard_normal((5, 9), np.float32))
    destination = tmp_path / f"q{suffix.upper()}"
    if suffix not in WRITABLE:
        assert "the name must end in" in refusal("quantize", source, destination)
        return
    run("quantize", source, destination)
    [found] = f8.load(destination).values()
    if KINDS[suffix].holds_scales:
        assert_codes(found.dequantize(), f8.quantize(x, "e4m3fn", axis=0).dequantize())
    else:
        assert_codes(found, x.astype(f8.fp8_e4m3fn))
    assert destination.is_dir() == KINDS[suffix].is_store
