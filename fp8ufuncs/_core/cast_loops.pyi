from collections.abc import Sequence

from typing_extensions import disjoint_base

from .loops import KernelLoop
from .parameters import Parameters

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
