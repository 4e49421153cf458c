from collections.abc import Sequence

from typing_extensions import disjoint_base

from .parameters import Parameters

@disjoint_base
class Loop: ...

@disjoint_base
class KernelLoop(Loop):
    def __init__(
        self,
        kernel: str,
        parameters: Parameters,
        inputs: Sequence[int],
        outputs: Sequence[int],
        conversion: str = "as_is",
    ) -> None: ...

class ReducingLoop(KernelLoop): ...
class RowLoop(KernelLoop): ...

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

def report(status: int) -> int: ...
