"""Ranges of items that arrive in runs, in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..raw import FlatFile
from ..stored import Stored

_KEPT_BEHIND = 1 << 22  # items, as threads ask for their pieces a little out of order
_MOST_PASSES = 4


class Window:
    """Holds the items from `start` up to `stop`."""

    def __init__(self) -> None:
        self._runs: deque[NDArray[Any]] = deque()
        self.start = self.stop = 0

    def add(self, run: NDArray[Any]) -> None:
        self._runs.append(run)
        self.stop += len(run)

    def drop_before(self, item: int) -> None:
        """Drops the runs that lie wholly before `item`, but always keeps the last run."""
        while len(self._runs) > 1 and self.start + len(self._runs[0]) <= item:
            self.start += len(self._runs.popleft())

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """The items from `start` up to `stop`, of which there must be at least one."""
        parts, end = [], self.stop
        for run in reversed(self._runs):
            if end <= start:
                break
            if (end := end - len(run)) < stop:
                parts.append(run[max(start - end, 0) : stop - end])
        return parts[0] if len(parts) == 1 else np.concatenate(parts[::-1])


class FlatStream:
    """Reads by ranges some data that can be decoded only from its start.

    A read that goes back starts the decoding again. If that happens often, the data is copied to a
    temporary file instead.
    """

    def __init__(
        self,
        stored: Stored,
        runs: Callable[[], Generator[NDArray[Any], None, None]],
        new_file: Callable[[], IO[bytes]],
    ) -> None:
        self.shape, self.dtype = stored.shape, stored.dtype
        self._stored, self._new_runs, self._new_file = stored, runs, new_file
        self._runs, self._window, self._passes = runs(), Window(), 1
        self._copy: FlatFile | None = None
        self._lock = threading.Lock()

    def copied(self) -> FlatFile:
        if not self._copy:
            self._start_again()
            file = self._new_file()
            file.writelines(run.view(np.uint8).data for run in self._runs)
            self._copy = FlatFile(file, self._stored)
        return self._copy

    def close(self) -> None:
        self._runs.close()
        self._window = Window()

    def read(self, items: slice) -> NDArray[Any]:
        if items.start == items.stop:
            return np.empty(0, self.dtype)
        with self._lock:
            goes_back = items.start < self._window.start
            if self._copy or (goes_back and self._passes == _MOST_PASSES):
                return self.copied().read(items)
            if goes_back:
                self._start_again()
                self._passes += 1
            try:
                while self._window.stop < items.stop:
                    self._window.add(next(self._runs))
                    self._window.drop_before(items.start - _KEPT_BEHIND)
            except BaseException:
                self._start_again()  # so that another thread meets the same error
                raise
            return self._window.read(items.start, items.stop)

    def _start_again(self) -> None:
        self.close()
        self._runs = self._new_runs()
