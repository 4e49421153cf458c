"""Another name for ``fp8ufuncs.gfx940``. The MI300 GPUs that are sold are gfx942."""

import sys as _sys

from . import gfx940 as _gfx940
from .gfx940 import *  # noqa: F403  (for type checkers, which do not follow the next line)

_sys.modules[__name__] = _gfx940
