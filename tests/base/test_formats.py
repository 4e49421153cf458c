"""The table of formats, and what is derived from an entry."""

import pytest

from fp8ufuncs._base.formats import FORMATS
from support import assert_values


@pytest.mark.parametrize("field", ["character", "foreign_name", "dlpack_code", "safetensors_tag"])
def test_no_two_formats_share(field):
    values = [value for fmt in FORMATS.values() if (value := getattr(fmt, field))]
    assert len(set(values)) == len(values) >= 5


def test_an_entry_gives_the_values_of_the_reference(any_spec):
    spec, fmt = any_spec, FORMATS[any_spec.suffix]
    assert_values(fmt.values, spec.values)
    assert fmt.foreign_name == (spec.ml_dtype.__name__ if spec.has_twin else None)
    assert (fmt.name, fmt.bits, fmt.sign_bit) == (spec.name, spec.bits, spec.sign_bit)
    assert (fmt.largest_value, fmt.has_nan) == (spec.largest, spec.has_nan)
    assert fmt.nan_code == spec.round(float("nan"))
