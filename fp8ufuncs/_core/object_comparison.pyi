import numpy as np
from typing_extensions import disjoint_base

from .._formats import Format
from .loops import Loop

@disjoint_base
class ObjectComparisonLoop(Loop):
    def __init__(self, ufunc: np.ufunc, format: Format, *, codes_first: bool) -> None: ...
