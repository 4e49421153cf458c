"""Writes the parts of a file whose size is known, in any order and as fast as `cp`."""

import ctypes
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, BinaryIO

from numpy.typing import NDArray

from .._native import engine
from .entries import little_endian

_KEEP_SIZE = 1  # Linux's FALLOC_FL_KEEP_SIZE


class Parts:
    """Lets any thread write to `file`, at positions that count from where it stands now."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._start, self._lock = file, file.tell(), threading.Lock()
        if sys.platform == "linux":
            # Reserved room is faster to fill. It is only a hint, so a failure does not matter,
            # whereas os.posix_fallocate would write to every block where there is no support.
            span = ctypes.c_long(self._start), ctypes.c_long(size)
            _libc.fallocate(file.fileno(), _KEEP_SIZE, *span)

    def write(self, position: int, items: NDArray[Any]) -> None:
        with self._lock:
            self._file.seek(self._start + position)
            self._file.write(little_endian(items))


def run_in_pairs(jobs: Iterable[Callable[[], None]]) -> None:
    """Runs the jobs on two threads, so that one reads while the other writes.

    A third thread would gain nothing, because writes take turns.
    """
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    waiting = iter(list(jobs))

    def work() -> None:
        try:
            for job in waiting:
                job()
        finally:
            deque(waiting, 0)  # after an error, the other thread starts no more

    with ThreadPoolExecutor(1) as pool:
        helper = None
        with suppress(RuntimeError):  # no thread can be started
            helper = pool.submit(work) if engine.thread_count() > 1 else None
        work()
    if helper:
        helper.result()


if sys.platform == "linux":
    _libc = ctypes.CDLL(None)
