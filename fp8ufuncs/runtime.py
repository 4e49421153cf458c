"""Settings for speed: which vector instructions are used, and how many threads.

A *target* is a set of vector instructions, such as ``"avx2"``. By default, the package uses the
fastest target that the CPU can run, and up to one thread for each CPU. The environment variables
``FP8UFUNCS_TARGET`` and ``FP8UFUNCS_NUM_THREADS`` set other defaults when the package is imported.

Both settings apply to the whole process. Neither changes a result, except for the last bits of
sums and matrix products that are added up in float32.
"""

import operator as _operator
import os as _os

from . import _thread_pools
from ._native import engine as _engine

__all__ = ["available_targets", "num_threads", "set_num_threads", "set_target", "target"]


def available_targets() -> tuple[str, ...]:
    """List the targets (the sets of vector instructions) that this CPU can run.

    Returns
    -------
    tuple of str
        Those of ``"scalar"``, ``"avx2"``, ``"avx512"``, ``"avx512_vbmi"`` and ``"neon"`` that can
        be used here, from the slowest to the fastest.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> f8.runtime.available_targets()[0]
    'scalar'
    """
    return _engine.TARGETS


def target() -> str:
    """Return the name of the target (the set of vector instructions) that is in use.

    Returns
    -------
    str
        One of ``available_targets()``. By default, it is the last and fastest.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> f8.runtime.target() in f8.runtime.available_targets()
    True
    """
    return _engine.target()


def set_target(name: str) -> None:
    """Use another target (a set of vector instructions) from now on, in every thread.

    Parameters
    ----------
    name : str
        One of ``available_targets()``.

    Returns
    -------
    None

    Raises
    ------
    ValueError
        If this CPU cannot run a target of that name.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> before = f8.runtime.target()
    >>> f8.runtime.set_target("scalar")
    >>> f8.runtime.target()
    'scalar'
    >>> f8.runtime.set_target(before)
    """
    _set_target(name, "the target")


def num_threads() -> int:
    """Return the most threads that one call may use. Only large arrays use more than one.

    Returns
    -------
    int
        The limit. By default, it is the number of CPUs that the process may run on, or
        ``OMP_NUM_THREADS`` if that is lower.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> 1 <= f8.runtime.num_threads() <= 256
    True
    """
    return _engine.thread_count()


def set_num_threads(n: int) -> None:
    """Let each call use up to ``n`` threads from now on.

    ``threadpoolctl.threadpool_limits`` sets the same limit.

    Parameters
    ----------
    n : int
        The most threads, from 1 to 256.

    Returns
    -------
    None

    Raises
    ------
    TypeError
        If ``n`` is not an integer.
    ValueError
        If ``n`` is out of that range.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> before = f8.runtime.num_threads()
    >>> f8.runtime.set_num_threads(1)
    >>> f8.runtime.num_threads()
    1
    >>> f8.runtime.set_num_threads(before)
    """
    _set_num_threads(_operator.index(n), "the number of threads")


def _set_target(name: str, setting: str) -> None:
    if name not in _engine.TARGETS:
        choices = ", ".join(_engine.TARGETS)
        raise ValueError(f"{setting} must be one of {choices} on this CPU, not {name!r}")
    _engine.set_target(name)


def _set_num_threads(n: int | str, setting: str) -> None:
    if not (str(n).isdecimal() and 1 <= int(n) <= _engine.MAX_THREADS):
        raise ValueError(f"{setting} must be from 1 to {_engine.MAX_THREADS}, not {n!r}")
    _engine.set_thread_count(int(n))


def _default_num_threads() -> int:
    has_affinity = hasattr(_os, "sched_getaffinity")
    count = len(_os.sched_getaffinity(0)) if has_affinity else _os.cpu_count() or 1
    # OpenMP allows a list, with the outermost level first. The variable belongs to other libraries,
    # so a value that we cannot read is ignored.
    limit = _os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        count = min(count, int(limit))
    return min(count, _engine.MAX_THREADS)


def _configure() -> None:
    name = _os.environ.get("FP8UFUNCS_TARGET", "").strip()
    _set_target(name or _engine.TARGETS[-1], "FP8UFUNCS_TARGET")
    count = _os.environ.get("FP8UFUNCS_NUM_THREADS", "").strip()
    _set_num_threads(count or _default_num_threads(), "FP8UFUNCS_NUM_THREADS")


_configure()
_thread_pools.announce()
