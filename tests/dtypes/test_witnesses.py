"""`convert` beside two other implementations."""

import gfloat
import gfloat.formats
import numpy as np
import onnx
import onnx.reference
import pytest

import fp8ufuncs as f8
from reference import SPECS
from support import assert_codes, assert_values, boundaries, quietly

pytestmark = pytest.mark.slow

GFLOAT_MODES = {
    "nearest_even": gfloat.RoundMode.TiesToEven,
    "nearest_away": gfloat.RoundMode.TiesToAway,
    "toward_zero": gfloat.RoundMode.TowardZero,
    "toward_positive": gfloat.RoundMode.TowardPositive,
    "toward_negative": gfloat.RoundMode.TowardNegative,
}
GFLOAT_FORMATS = {
    "fp8_e4m3fn": gfloat.formats.format_info_ocp_e4m3,
    "fp8_e5m2": gfloat.formats.format_info_ocp_e5m2,
    "fp6_e2m3fn": gfloat.formats.format_info_ocp_e2m3,
    "fp6_e3m2fn": gfloat.formats.format_info_ocp_e3m2,
    "fp4_e2m1fn": gfloat.formats.format_info_ocp_e2m1,
    "bfloat16": gfloat.formats.format_info_bfloat16,
    "float16": gfloat.formats.format_info_binary16,
}


@pytest.mark.parametrize("rounding", GFLOAT_MODES)
@pytest.mark.parametrize("dtype", GFLOAT_FORMATS)
@pytest.mark.parametrize("overflow", ["nonfinite", "saturate"])
def test_gfloat(dtype, rounding, overflow):
    # These are all the ties of these formats. They are float32, as gfloat misrounds one float64.
    ties = np.arange(2**20, dtype=np.uint32)[:: 1 if dtype == "float16" else 8] << 12
    x = np.concatenate([ties, ties + 1, ties - 1]).view(np.float32)
    x = x[np.isfinite(x)]
    expected = quietly(
        gfloat.round_ndarray,
        GFLOAT_FORMATS[dtype],
        x.astype(float),
        GFLOAT_MODES[rounding],
        overflow == "saturate" or dtype.startswith(("fp4", "fp6")),
    )
    assert_values(quietly(f8.convert, x, dtype, rounding=rounding, overflow=overflow), expected)


@pytest.mark.parametrize("suffix", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
@pytest.mark.parametrize("overflow", ["nonfinite", "saturate"])
def test_onnx(suffix, overflow):
    spec, to = SPECS[suffix], getattr(onnx.TensorProto, f"FLOAT8{suffix.upper()}")
    node = onnx.helper.make_node("Cast", ["x"], ["y"], to=to, saturate=int(overflow == "saturate"))
    x = boundaries(spec, np.float32)
    (expected,) = quietly(onnx.reference.ReferenceEvaluator(node).run, None, {"x": x})
    assert_codes(quietly(f8.convert, x, spec.dtype, overflow=overflow), expected)
