"""What `diagnose` says of a dump that none of its explanations fits."""

import re

import numpy as np
import pytest

import fp8ufuncs as f8
from reference import bits
from reference_kernels import NORMAL, PLAIN, Kernel, best

E4M3 = f8.fp8_e4m3fn


@pytest.mark.parametrize("size", [64, 2000])
@pytest.mark.parametrize("cause", ["random", "scale", "shift", "half written", "sparse"])
def test_nothing_fits(cause, size, rng):
    x = NORMAL[:size] * (np.arange(size) % 16 == 0 if cause == "sparse" else 1)
    codes = {
        "random": rng.integers(256, size=size, dtype=np.uint8),
        "shift": np.roll(PLAIN.run(x), 1),
        "half written": PLAIN.run(x) * (np.arange(size) < size // 2),
    }.get(cause, PLAIN.run(x / np.float32(0.37)))
    found = f8.diagnose(x, codes)
    assert str(found).startswith("Nothing fits") and str(found[0]).startswith("Nothing fits")
    assert len(found) == 1 and "The first unexplained items:" in str(found)
    assert ("fp8_e4m3fn with a scale of about 0.37" in str(found)) <= (cause in ("scale", "sparse"))
    if found[0].rounding != "stochastic" and size > 64:
        assert found[0].mismatches == Kernel.of(found[0]).mismatches(x, codes)


@pytest.mark.parametrize("scale", [3, 1.02, 0.9])
def test_a_scale_that_is_no_power_of_two_is_estimated(scale):
    text = str(f8.diagnose(NORMAL, PLAIN.run(NORMAL / np.float32(scale))))
    estimate = re.search(r"close to fp8_e4m3fn with a scale of about ([\d.]+),", text)
    assert float(estimate[1]) == pytest.approx(scale, rel=0.01)
    assert text.startswith("Nothing fits") or "do not look random" in text


@pytest.mark.parametrize("label", [np.uint8, E4M3])
def test_the_estimate_names_the_usual_format(label):
    for seed in range(8):
        x = np.random.default_rng(seed).standard_normal(4096, np.float32)
        text = str(f8.diagnose(x, (qa := f8.quantize(x, E4M3)).codes.view(label)))
        estimate = re.search(r"close to fp8_e4m3fn with a scale of about ([\d.]+),", text)
        assert float(estimate[1]) == pytest.approx(qa.scales.item(), rel=0.01)


def test_a_slight_bias_is_not_called_a_scale():
    truncated = (bits(NORMAL) & 0xFFFF0000).view(np.float32)
    assert "a scale of about" not in str(f8.diagnose(NORMAL, PLAIN.run(truncated)))


@pytest.mark.parametrize("label", [np.uint8, E4M3])
def test_a_half_written_buffer_is_compared_with_a_plain_cast(label):
    codes = PLAIN.run(NORMAL)
    codes[1000:] = 0xCD
    found = f8.diagnose(NORMAL, codes.view(label))
    assert Kernel.of(found[0]) == PLAIN and "The first unexplained items:\n  [1000]" in str(found)


def test_when_nothing_fits_the_label_gives_the_format():
    assert best(NORMAL, np.roll(PLAIN.run(NORMAL), 5).view(E4M3))[0] == PLAIN
