from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from typing_extensions import disjoint_base

from .loops import Loop

_DType: TypeAlias = type[np.dtype[Any]]

PYTHON_INT: _DType
PYTHON_FLOAT: _DType
PYTHON_COMPLEX: _DType

@disjoint_base
class CastSpec:
    def __init__(
        self,
        source: _DType | None,
        result: _DType | None,
        casting: Literal["no", "safe", "same_kind", "unsafe"],
    ) -> None: ...

def set_planner(ufunc: np.ufunc | None, planner: Callable[..., Loop]) -> None: ...
def new_ufunc(
    module: str, name: str, inputs: int, outputs: int, doc: str, signature: str = ""
) -> np.ufunc: ...
def add_loop(ufunc: np.ufunc, dtypes: Sequence[_DType], *, reorderable: bool = False) -> None: ...
def promote_dtypes(dtypes: Sequence[_DType]) -> _DType: ...
def add_promoter(
    ufunc: np.ufunc,
    patterns: Iterable[Sequence[_DType | None]],
    promoter: Callable[[list[_DType | None]], Sequence[_DType | None]],
) -> None: ...
