from functools import partial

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
        self.quantize = self.quantizer(scales)
        self.qa = self.quantize(self.x)

    def quantizer(self, scales: str) -> partial:
        return partial(f8.quantize, dtype=f8.fp8_e4m3fn, **OPTIONS[scales])

    def time_quantize(self, *_: object) -> None:
        self.quantize(self.x)

    peakmem_quantize = time_quantize

    def time_search(self, *_: object) -> None:
        self.quantize(self.x, search=True)

    def time_dequantize(self, *_: object) -> None:
        self.qa.dequantize(self.x.dtype)

    def time_error_report(self, *_: object) -> None:
        f8.error_report(self.x, self.qa)

    def time_product(self, *_: object) -> None:
        self.qa @ self.vector

    def time_product_on_the_right(self, *_: object) -> None:
        self.vector @ self.qa


class Named(Scaled):
    params = (["mxfp4", "nvfp4", "mxfp6_e2m3"], list(WIDE), SIZES)
    param_names = ("scheme", "dtype", "size")

    def quantizer(self, scheme: str) -> partial:
        return partial(f8.quantize, dtype=scheme)


class Particular(OneThread):
    def setup(self) -> None:
        super().setup()
        self.small, self.right = values(8 * 64).reshape(8, 64), values(4096 * 256).reshape(-1, 256)
        self.qa = f8.quantize(values(4096 * 4096).reshape(4096, -1), f8.fp8_e4m3fn, axis=0)

    def time_quantize_8_by_64(self) -> None:
        f8.quantize(self.small, f8.fp8_e4m3fn, axis=0)

    def time_product_with_256_columns(self) -> None:
        self.qa @ self.right


class Multiplying(OneThread):
    params = (["tensor", "rows", "blocks"], list(WIDE))
    param_names = ("scales", "dtype")

    def setup(self, scales: str, dtype: str) -> None:
        super().setup()
        self.x = values(2048 * 2048).astype(WIDE[dtype]).reshape(2048, -1)

    def time_quantize(self, scales: str, dtype: str) -> None:
        f8.quantize(self.x, f8.fp8_e4m3fn, arithmetic="multiply", **OPTIONS[scales])


class BothQuantized(OneThread):
    params = (["fp8_e4m3fn", "nvfp4"],)
    param_names = ("dtype",)

    def setup(self, dtype: str) -> None:
        super().setup()
        pair = values(2 * 1024 * 1024).reshape(2, 1024, 1024)
        self.qa, self.qb = (f8.quantize(each, dtype) for each in pair)

    def time_product(self, dtype: str) -> None:
        self.qa @ self.qb.T

    peakmem_product = time_product


class Subnormals(OneThread):
    """The two sizes of values should take about the same time."""

    params = ([1.0, 1e-39],)
    param_names = ("size_of_values",)

    def setup(self, size: float) -> None:
        super().setup()
        self.x = values(512 * 512).reshape(512, 512) * np.float32(size)
        self.qa, self.vector = f8.quantize(self.x, f8.fp8_e4m3fn, block=(128, 128)), values(512)

    def time_quantize(self, size: float) -> None:
        f8.quantize(self.x, f8.fp8_e4m3fn, axis=0)

    def time_dequantize(self, size: float) -> None:
        self.qa.dequantize()

    def time_error_report(self, size: float) -> None:
        f8.error_report(self.x, self.qa)

    def time_product_with_such_scales(self, size: float) -> None:
        self.qa @ self.vector

    def time_product_with_such_a_vector(self, size: float) -> None:
        self.qa.codes @ self.x[0]
