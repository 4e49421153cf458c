from typing_extensions import disjoint_base

from .catalogue import Descriptor
from .modes import Mode
from .parameters import Parameters

@disjoint_base
class General(Parameters):
    def __init__(self, source: Descriptor, result: Descriptor, mode: Mode) -> None: ...
