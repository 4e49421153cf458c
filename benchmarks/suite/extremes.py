import numpy as np

from .data import FORMATS, SIZES, OneThread, values

OPERATIONS = {
    "max": np.max,
    "max_of_rows": lambda q: q.reshape(4, -1).max(axis=0),
    "fmin": np.fmin.reduce,
    "argmax": np.argmax,
    "isnan": np.isnan,
}


class Extremes(OneThread):
    params = (FORMATS, SIZES, list(OPERATIONS))
    param_names = ("format", "size", "operation")

    def setup(self, format: str, size: int, operation: str) -> None:
        super().setup()
        self.q, self.operation = values(size).astype(format), OPERATIONS[operation]

    def time_operation(self, *_: object) -> None:
        self.operation(self.q)
