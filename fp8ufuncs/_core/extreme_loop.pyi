from typing import final

from typing_extensions import disjoint_base

from .loops import FoldingLoop
from .rankings import Ranking, WideRanking

@final
class ExtremeLoop(FoldingLoop):
    def __init__(self, ranking: Ranking) -> None: ...

@disjoint_base
class WideExtremeLoop(FoldingLoop):
    def __init__(self, ranking: WideRanking, if_no_nan: WideRanking | None = None) -> None: ...
