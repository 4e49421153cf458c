"""Which vector instructions the kernels use, and how many threads. Neither changes a result."""

import operator as _operator
import os as _os

from . import _thread_pools
from ._native import engine as _engine

__all__ = ["available_targets", "num_threads", "set_num_threads", "set_target", "target"]


def available_targets() -> tuple[str, ...]:
    """The targets that this CPU can run, slowest first."""
    return _engine.TARGETS


def target() -> str:
    """The target in use."""
    return _engine.target()


def set_target(name: str) -> None:
    """Use one of `available_targets()` from now on, in every thread."""
    _set_target(name, "the target")


def num_threads() -> int:
    """The most threads that one call may use. Only large arrays use more than one."""
    return _engine.thread_count()


def set_num_threads(n: int) -> None:
    """Let each call use up to `n` threads from now on."""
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
    # This is a list, outermost level first. It is not ours, so a bad one is no error.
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
