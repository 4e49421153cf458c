from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._formats import Format
from .modes import Mode

@disjoint_base
class Parameters: ...

@disjoint_base
class Encoding(Parameters):
    def __init__(self, format: Format, mode: Mode = ..., nan_code: int | None = None) -> None: ...
    def encode_each(
        self, values: NDArray[np.float64]
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]: ...

@disjoint_base
class Decoding(Parameters):
    def __init__(self, format: Format) -> None: ...

@disjoint_base
class Table(Parameters):
    @property
    def kernel(self) -> str: ...
    def __init__(self, results: NDArray[Any], status: NDArray[np.uint8] = ...) -> None: ...

@disjoint_base
class Arithmetic(Parameters):
    def __init__(self, format: Format) -> None: ...

@disjoint_base
class Summation(Parameters):
    def __init__(self, format: Format) -> None: ...
