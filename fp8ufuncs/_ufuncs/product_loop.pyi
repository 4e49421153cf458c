from typing_extensions import disjoint_base

from .._base.formats import Format
from .._native.loops import Loop

LIFT: float

@disjoint_base
class Factor:
    def __init__(
        self, format: Format | None = None, decoder: Loop | None = None, lifter: Loop | None = None
    ) -> None: ...

@disjoint_base
class ProductLoop(Loop):
    def __init__(
        self, left: Factor, right: Factor, *, has_rows: bool, has_columns: bool
    ) -> None: ...
