from typing import final

import numpy as np
from typing_extensions import disjoint_base

from .._base.formats import Format
from .._native.loops import Loop, ReducingLoop
from .._native.parameters import Parameters, Ranking, WideRanking
from .formula import Formula

@disjoint_base
class FormulaLoop(Loop):
    def __init__(self, formula: Formula) -> None: ...

@disjoint_base
class PairTable(Parameters):
    def __init__(self, formula: Formula) -> None: ...

@disjoint_base
class PairLoop(ReducingLoop):
    def __init__(
        self,
        formula: Formula,
        identity: int | str | None,
        kernel: str | None = None,
        parameters: Parameters | None = None,
    ) -> None: ...

@final
class ExtremeLoop(ReducingLoop):
    def __init__(self, ranking: Ranking) -> None: ...

@disjoint_base
class WideExtremeLoop(ReducingLoop):
    def __init__(self, ranking: WideRanking, if_no_nan: WideRanking | None = None) -> None: ...

@disjoint_base
class ObjectComparisonLoop(Loop):
    def __init__(self, ufunc: np.ufunc, format: Format, *, codes_first: bool) -> None: ...
