from typing import Any

import numpy as np

from .methods import CastSpec

class TextCastSpec(CastSpec):
    def __init__(
        self, source: type[np.dtype[Any]] | None, result: type[np.dtype[Any]] | None
    ) -> None: ...
