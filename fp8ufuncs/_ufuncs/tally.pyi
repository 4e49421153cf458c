from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._native.parameters import Summation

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
    def totals(self, codes: NDArray[Any], shape: Sequence[int]) -> NDArray[np.int64]: ...
