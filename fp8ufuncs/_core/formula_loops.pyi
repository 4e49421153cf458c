from typing_extensions import disjoint_base

from .formula import Formula
from .loops import FoldingLoop, Loop
from .parameters import Parameters

@disjoint_base
class FormulaLoop(Loop):
    def __init__(self, formula: Formula) -> None: ...

@disjoint_base
class PairTable(Parameters):
    def __init__(self, formula: Formula) -> None: ...

@disjoint_base
class PairLoop(FoldingLoop):
    def __init__(
        self,
        formula: Formula,
        identity: int | str | None,
        kernel: str | None = None,
        parameters: Parameters | None = None,
    ) -> None: ...
