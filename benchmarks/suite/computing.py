import numpy as np

import fp8ufuncs as f8

from .data import FORMATS, SIZES, OneThread, values

OPERATIONS = {
    "max": np.max,
    "max_of_rows": lambda q: q.reshape(4, -1).max(axis=0),
    "fmin": np.fmin.reduce,
    "argmax": np.argmax,
    "isnan": np.isnan,
    "add": lambda q: q + q,
    "multiply": lambda q: q * q,
    "times_a_number": lambda q: q * 0.7,
    "less": lambda q: q < q,
    "exp": np.exp,
    "np.sum": np.sum,
    "f8.sum": f8.sum,
    "f8.var": f8.var,
    "sort": np.sort,
    "argsort": np.argsort,
}


class Operations(OneThread):
    params = (FORMATS, SIZES, list(OPERATIONS))
    param_names = ("format", "size", "operation")

    def setup(self, format: str, size: int, operation: str) -> None:
        super().setup()
        np.seterr(all="ignore")
        self.q, self.operation = values(size).astype(format), OPERATIONS[operation]

    def time_operation(self, *_: object) -> None:
        self.operation(self.q)


class Rows(OneThread):
    params = ([4, 16, 32, 1024],)
    param_names = ("length",)

    def setup(self, length: int) -> None:
        super().setup()
        self.x = values(2**16).reshape(-1, length)
        self.q = self.x.astype(f8.fp8_e4m3fn)

    def time_absmax(self, length: int) -> None:
        f8.absmax(self.x, 1)

    def time_sum(self, length: int) -> None:
        f8.sum(self.q, 1)


class Products(OneThread):
    params = ([1, 512], ["float32", "fp8_e4m3fn"])
    param_names = ("columns", "other")

    def setup(self, columns: int, other: str) -> None:
        super().setup()
        self.q = values(2048 * 2048).astype(f8.fp8_e4m3fn).reshape(2048, 2048)
        self.other = values(2048 * columns).astype(other).reshape(2048, columns)

    def time_product(self, *_: object) -> None:
        self.q @ self.other


class ProductMemory:
    """The difference of the two peaks is what a product needs besides its result."""

    def setup(self) -> None:
        self.q = np.ones((2048, 2048), f8.fp8_e4m3fn)
        self.other = np.ones((2048, 512), f8.fp8_e4m3fn)

    def peakmem_product(self) -> None:
        self.q @ self.other

    def peakmem_result_alone(self) -> None:
        np.ones((2048, 512), np.float32)
