from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from .._base.formats import Format

@disjoint_base
class WideFunction: ...

@disjoint_base
class NumpyFunction(WideFunction):
    def __init__(self, ufunc: np.ufunc, types: str) -> None: ...

@disjoint_base
class FormatFunction(WideFunction):
    def __init__(self, ufunc: np.ufunc, format: Format) -> None: ...

@disjoint_base
class Formula:
    def __init__(
        self,
        function: WideFunction,
        inputs: int,
        operands: Sequence[np.dtype[Any]],
        *,
        keeps_nan_sign: bool = False,
    ) -> None: ...
