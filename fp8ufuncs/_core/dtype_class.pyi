from collections.abc import Callable
from typing import Any

import numpy as np

from .codec import Codec
from .methods import CastSpec

ANY_FP8: type[np.dtype[Any]]

def register(
    codec: Codec, character: str, casts: list[CastSpec], common: Callable[[Any, Any], Any]
) -> np.dtype[Any]: ...
