"""Times a whole program. Needs Linux."""

import os
import sys
import time

COMMAND = [sys.executable, "-m", "fp8ufuncs"]


def timed(*parts: object) -> tuple[float, float]:
    """Runs a command, and returns its seconds and its peak resident megabytes."""
    words, quiet = list(map(str, parts)), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    os.sync()
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(words[0], words, os.environ, file_actions=quiet), 0)
    seconds = time.perf_counter() - start
    assert status == 0, words
    return seconds, usage.ru_maxrss * 1024 / 1e6
