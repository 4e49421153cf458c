from typing_extensions import disjoint_base

from .loops import KernelLoop
from .parameters import Ranking

@disjoint_base
class ExtremeLoop(KernelLoop):
    def __init__(self, ranking: Ranking) -> None: ...
