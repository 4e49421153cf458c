import ml_dtypes
import numpy as np

import fp8ufuncs as f8

from .data import SIZES, OneThread, values

OPTIONS = {
    "tensor": {},
    "rows": {"axis": 0},
    "columns": {"axis": 1},
    "blocks": {"block": (128, 128)},
    "mx": {"block": (32,), "scale_dtype": f8.fp8_e8m0fnu},
}
WIDE = {"float32": np.float32, "bfloat16": ml_dtypes.bfloat16}


class Scaled(OneThread):
    params = (list(OPTIONS), list(WIDE), SIZES)
    param_names = ("scales", "dtype", "size")

    def setup(self, scales: str, dtype: str, size: int) -> None:
        super().setup()
        side = int(size**0.5)
        self.x, self.vector = values(size).astype(WIDE[dtype]).reshape(side, side), values(side)
        self.options = OPTIONS[scales]
        self.qa = f8.quantize(self.x, f8.fp8_e4m3fn, **self.options)

    def time_quantize(self, *_: object) -> None:
        f8.quantize(self.x, f8.fp8_e4m3fn, **self.options)

    peakmem_quantize = time_quantize

    def time_dequantize(self, *_: object) -> None:
        self.qa.dequantize(self.x.dtype)

    def time_error_report(self, *_: object) -> None:
        f8.error_report(self.x, self.qa)

    def time_product(self, *_: object) -> None:
        self.qa @ self.vector
