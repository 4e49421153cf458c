from typing_extensions import disjoint_base

from .._formats import Format
from .loops import Loop

@disjoint_base
class Factor:
    def __init__(self, format: Format | None = None, decoder: Loop | None = None) -> None: ...

@disjoint_base
class ProductLoop(Loop):
    def __init__(
        self, left: Factor, right: Factor, *, has_rows: bool, has_columns: bool
    ) -> None: ...
