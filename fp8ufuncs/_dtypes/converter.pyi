from typing import Any

from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._base.known_dtypes import Descriptor
from .._base.modes import Mode
from .._native.loops import KernelLoop
from .._native.parameters import Parameters

@disjoint_base
class Converter(KernelLoop):
    def __init__(
        self,
        source: Descriptor,
        dtype: Descriptor,
        mode: Mode,
        kernel: str,
        parameters: Parameters,
        *,
        read_as: Descriptor,
        conversion: str = "as_is",
    ) -> None: ...
    @property
    def mode(self) -> Mode: ...
    @property
    def dtype(self) -> Descriptor: ...
    def convert(
        self, x: NDArray[Any], out: NDArray[Any] | None = None, key: int = 0, first_index: int = 0
    ) -> tuple[NDArray[Any], int]: ...
