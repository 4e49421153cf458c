from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from .wide_functions import WideFunction

@disjoint_base
class Formula:
    def __init__(
        self,
        function: WideFunction,
        inputs: int,
        operands: Sequence[np.dtype[Any]],
        *,
        keeps_nan_sign: bool = False,
    ) -> None: ...
