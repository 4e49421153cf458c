"""Prints the versions and the settings that are in use."""

import platform

import ml_dtypes
import numpy as np

from . import runtime
from ._version import __version__


def show_config() -> None:
    """Print the versions and the settings that are in use, for a bug report or a benchmark.

    The settings are the target (the set of vector instructions) and the number of threads.
    ``fp8ufuncs.runtime`` changes them.

    Returns
    -------
    None

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> f8.show_config()  # doctest: +ELLIPSIS
    fp8ufuncs: ...
    numpy:     ...
    ml_dtypes: ...
    python:    ...
    platform:  ...
    target:    ... (available: scalar...)
    threads:   ...
    """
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
