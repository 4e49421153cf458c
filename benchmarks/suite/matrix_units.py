import fp8ufuncs as f8

from .data import OneThread, values


class MatrixUnits(OneThread):
    params = (list(f8.mma.units()), [None, 128])
    param_names = ("unit", "promote_every")

    def setup(self, unit: str, _: int | None) -> None:
        super().setup()
        self.codes = values(256**2).reshape(256, 256).astype(f8.mma.units()[unit].formats[0])

    def time_matmul(self, unit: str, promote_every: int | None) -> None:
        f8.mma.matmul(self.codes, self.codes.T, unit=unit, promote_every=promote_every)
