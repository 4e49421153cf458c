from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from .._native.loops import KernelLoop
from .._native.methods import CastSpec
from .._native.parameters import Parameters

@disjoint_base
class EncodingLoop(KernelLoop):
    def __init__(
        self, kernel: str, parameters: Parameters, inputs: Sequence[int], outputs: Sequence[int]
    ) -> None: ...

@disjoint_base
class Float32Loop(KernelLoop):
    def __init__(self, kernel: str, parameters: Parameters, bits: list[int]) -> None: ...

class CopyLoop(KernelLoop): ...
class RealPartLoop(KernelLoop): ...

class TextCastSpec(CastSpec):
    def __init__(
        self, source: type[np.dtype[Any]] | None, result: type[np.dtype[Any]] | None
    ) -> None: ...
