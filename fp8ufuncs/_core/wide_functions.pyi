import numpy as np
from typing_extensions import disjoint_base

from .._formats import Format

@disjoint_base
class WideFunction: ...

@disjoint_base
class NumpyFunction(WideFunction):
    def __init__(self, ufunc: np.ufunc, types: str) -> None: ...

@disjoint_base
class GridFunction(WideFunction):
    def __init__(self, ufunc: np.ufunc, format: Format) -> None: ...
