from collections.abc import Callable
from typing import Any

import numpy as np

from .._native.methods import CastSpec
from .codec import Codec

ANY_FP8: type[np.dtype[Any]]

def register(
    codec: Codec, casts: list[CastSpec], common: Callable[[Any, Any], Any]
) -> np.dtype[Any]: ...
