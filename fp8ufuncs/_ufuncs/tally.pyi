from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._native.parameters import Summation

def row_peaks(values: NDArray[Any], offset: int, pivot: int, ignored: int) -> NDArray[Any]: ...

@disjoint_base
class Tally:
    def __init__(
        self,
        total_of: Sequence[int],
        weights: Sequence[int],
        total_count: int,
        summation: Summation | None = None,
    ) -> None: ...
    def grand_totals(self, codes: NDArray[Any]) -> list[int]: ...
    def row_totals(self, codes: NDArray[Any]) -> NDArray[np.int64]: ...
    def finite_sum(self, codes: NDArray[Any], unit: float) -> np.float64 | None: ...
    def finite_row_sums(self, codes: NDArray[Any], unit: float) -> NDArray[np.float64] | None: ...
    def totals(self, codes: NDArray[Any], shape: Sequence[int]) -> NDArray[np.int64]: ...
