import io

import numpy as np
import pytest

import fp8ufuncs as f8
from support import assert_values

KINDS = [str, bytes, ">U40", np.dtypes.StringDType()]


@pytest.mark.parametrize("kind", KINDS)
def test_every_value_round_trips(spec, kind):
    texts = spec.all_bytes.astype(kind)
    printed = [each.decode() if kind is bytes else each for each in texts.tolist()]
    assert printed == [str(each) for each in spec.all_bytes]
    assert_values(texts.astype(spec.dtype), spec.values)
    assert_values(texts[::-3].astype(spec.dtype), spec.values[::-3])


@pytest.mark.parametrize("kind", KINDS)
def test_text_is_rounded_once(kind):
    texts = np.array(["1.0625", "1.06250000000000000000000001", " -2e0 ", "NaN"], kind)
    assert_values(texts.astype(f8.fp8_e4m3fn), [1, 1.125, -2, np.nan])
    with pytest.warns(RuntimeWarning, match="overflow"):
        np.array(["1000"], kind).astype(f8.fp8_e4m3fn)
    with pytest.raises(ValueError, match="1,5"):
        np.array(["1,5"], kind).astype(f8.fp8_e4m3fn)


def test_safety(spec):
    assert np.can_cast(spec.dtype, "U32") and np.can_cast(spec.dtype, "S32")
    assert not np.can_cast(spec.dtype, "U3") and not np.can_cast("U3", spec.dtype, "same_kind")


def test_text_files(spec):
    file = io.StringIO()
    np.savetxt(file, spec.all_bytes)
    assert_values(np.loadtxt(io.StringIO(file.getvalue()), spec.dtype), spec.values)
