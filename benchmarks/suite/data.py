import os

import numpy as np

import fp8ufuncs as f8

FORMATS = [name for name in f8.__all__ if name.startswith(("fp8_", "fp6_", "fp4_"))]
SIZES = [16, 2**16, 2**24]
# The check that every benchmark runs takes only a sample of the combinations.
if os.environ.get("FP8UFUNCS_BENCH_SAMPLE"):
    FORMATS, SIZES = ["fp8_e4m3fn", "fp8_e8m0fnu", "fp4_e2m1fn"], [2**16]


def values(size: int) -> np.ndarray:
    """Values that are positive and finite in every format. Some are subnormal."""
    return np.resize(np.random.default_rng(0).uniform(0.001, 4, 4099).astype(np.float32), size)


class OneThread:
    def setup(self, *parameters: object) -> None:
        f8.runtime.set_num_threads(1)
