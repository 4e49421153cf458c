import platform

import ml_dtypes
import numpy as np

from . import runtime
from ._version import __version__


def show_config() -> None:
    """Print the versions, the target and the thread count, for a bug report or a benchmark."""
    facts = {
        "fp8ufuncs": __version__,
        "numpy": np.__version__,
        "ml_dtypes": ml_dtypes.__version__,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "target": f"{runtime.target()} (available: {', '.join(runtime.available_targets())})",
        "threads": runtime.num_threads(),
    }
    for name, value in facts.items():
        print(f"{name + ':':<11}{value}")
