from typing_extensions import disjoint_base

from .loops import KernelLoop
from .parameters import Parameters

@disjoint_base
class SelectorLoop(KernelLoop):
    def __init__(
        self,
        kernel: str,
        parameters: Parameters,
        inputs: list[int],
        outputs: list[int],
        *,
        name: str,
        choices: int,
    ) -> None: ...
