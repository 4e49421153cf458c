import numpy as np

import fp8ufuncs as f8

from .data import FORMATS, SIZES, OneThread, values


class Casts(OneThread):
    params = (FORMATS, SIZES, ["float16", "bfloat16", "float32", "float64"])
    param_names = ("format", "size", "wide")

    def setup(self, format: str, size: int, wide: str) -> None:
        super().setup()
        self.x = values(size).astype(wide)
        self.q = self.x.astype(format)

    def time_encode(self, *_: object) -> None:
        self.x.astype(self.q.dtype)

    def time_decode(self, *_: object) -> None:
        self.q.astype(self.x.dtype)


class Convert(OneThread):
    params = (
        ["fp8_e4m3fn", "bfloat16", "float16", "int8"],
        SIZES,
        ["nearest_even", "toward_zero", "toward_positive", "stochastic"],
    )
    param_names = ("dtype", "size", "rounding")

    def setup(self, dtype: str, size: int, rounding: str) -> None:
        super().setup()
        self.x = values(size)

    def time_convert(self, dtype: str, size: int, rounding: str) -> None:
        f8.convert(self.x, dtype, rounding=rounding, rng=0)


class Targets:
    params = (f8.runtime.available_targets(), [1, 2])
    param_names = ("target", "threads")

    def setup(self, target: str, threads: int) -> None:
        f8.runtime.set_target(target)
        f8.runtime.set_num_threads(threads)
        self.x = values(2**24)

    def time_encode(self, *_: object) -> None:
        self.x.astype(f8.fp8_e4m3fn)


class Memory:
    """The two peaks should be equal: a cast allocates only its result."""

    def setup(self) -> None:
        self.x = np.ones(2**26, np.float32)

    def peakmem_encode(self) -> None:
        self.x.astype(f8.fp8_e4m3fn)

    def peakmem_result_alone(self) -> None:
        np.ones(self.x.size, np.uint8)


def timeraw_import() -> tuple[str, str]:
    return "import fp8ufuncs", "import numpy, ml_dtypes"
