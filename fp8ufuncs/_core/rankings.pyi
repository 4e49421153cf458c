from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._formats import Format
from .parameters import Parameters

@disjoint_base
class Ranking(Parameters):
    def __init__(
        self, format: Format, *, nan_wins: bool, lowest_wins: bool = False, magnitudes: bool = False
    ) -> None: ...
    def first_winners(self, rows: NDArray[np.uint8]) -> NDArray[np.intp]: ...

@disjoint_base
class WideRanking(Parameters):
    def __init__(
        self,
        dtype: np.dtype[Any],
        *,
        nan_wins: bool,
        lowest_wins: bool = False,
        magnitudes: bool = False,
        signals: bool = False,
    ) -> None: ...
    @property
    def width(self) -> int: ...

@disjoint_base
class Comparison(Parameters):
    def __init__(self, format: Format, ufunc: np.ufunc) -> None: ...
