import numpy as np

from fp8ufuncs import gfx940

from .data import SIZES, OneThread, values


class Gfx940(OneThread):
    params = ([name for name in dir(gfx940) if name.startswith("cvt_")], SIZES, ["number", "array"])
    param_names = ("ufunc", "size", "selector")

    def setup(self, name: str, size: int, selector: str) -> None:
        super().setup()
        self.ufunc = getattr(gfx940, name)
        x = values(size)
        words = x.view(np.uint32)
        operands = [words] if self.ufunc.nin == 2 else [x, words if "_sr_" in name else x, words]
        self.operands = [*operands, 1 if selector == "number" else np.arange(size) % 2]

    def time_call(self, *_: object) -> None:
        self.ufunc(*self.operands)
