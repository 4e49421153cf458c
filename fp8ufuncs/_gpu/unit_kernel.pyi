from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._base.formats import Format
from .units import Unit

@disjoint_base
class Factor:
    def __init__(self, format: Format, least_exponent: int) -> None: ...

@disjoint_base
class UnitKernel:
    def __init__(self, unit: Unit) -> None: ...
    def add_product(
        self,
        a: NDArray[Any],
        b: NDArray[Any],
        result: NDArray[np.float32],
        chunk: int = 0,
        scale_a: NDArray[np.float32] | None = None,
        scale_b: NDArray[np.float32] | None = None,
    ) -> None: ...
