from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._base.formats import Format
from .._base.known_dtypes import Descriptor
from .._base.modes import Mode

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

@disjoint_base
class AnyConversion(Parameters):
    def __init__(self, source: Descriptor, result: Descriptor, mode: Mode) -> None: ...

@disjoint_base
class Ranking(Parameters):
    def __init__(
        self, format: Format, *, nan_wins: bool, lowest_wins: bool = False, magnitudes: bool = False
    ) -> None: ...
    def first_winners(self, rows: NDArray[Any]) -> NDArray[np.intp]: ...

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
