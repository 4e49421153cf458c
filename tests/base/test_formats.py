"""The table of formats, and what is derived from an entry."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fp8ufuncs._base.formats import FORMATS, Format, Specials


@pytest.mark.parametrize("field", ["character", "foreign_name", "dlpack_code", "safetensors_tag"])
def test_no_two_formats_share(field):
    values = [value for fmt in FORMATS.values() if (value := getattr(fmt, field))]
    assert len(set(values)) == len(values) >= 5


def test_an_entry_gives_the_values_of_the_reference(spec):
    fmt = FORMATS[spec.suffix]
    assert_array_equal(fmt.values, spec.values)
    assert fmt.foreign_name == (spec.ml_dtype.__name__ if spec.has_twin else None)
    assert (fmt.bits, fmt.values[fmt.largest_code], fmt.nan_code) == (8, spec.largest, spec.nan)


def test_an_entry_does_not_assume_8_bits():
    """ml_dtypes' e2m1 has the same values, but for a 6 where this one has NaN."""
    fmt = Format("e2m1", 2, 1, 1, Specials.ALL_ONES, "z")
    expected = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(float)
    assert_array_equal(fmt.values, np.where(np.abs(expected) == 6, np.nan, expected))
    assert (fmt.name, fmt.largest_code) == ("fp4_e2m1", 6)
