from typing_extensions import disjoint_base

from .._base.formats import Format
from .scalar import MASKED_FILL as MASKED_FILL
from .scalar import Float8

@disjoint_base
class Codec:
    def __init__(self, format: Format) -> None: ...
    @property
    def format(self) -> Format: ...
    @property
    def scalar_type(self) -> type[Float8]: ...
