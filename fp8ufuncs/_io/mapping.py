"""Maps a file into memory without keeping it open."""

import ctypes
import mmap
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .errors import size_of

_MAP_FIXED = 0x10  # on Linux, macOS and the BSDs alike


def mapped(path: Path) -> NDArray[np.uint8]:
    """Maps a file read-only. Python's maps would each hold one of as few as 256 descriptors."""
    if os.name != "posix":
        return np.memmap(path, mode="r")
    with path.open("rb") as file:
        # The file takes the place of an empty region, which Python unmaps once no array uses it.
        region = mmap.mmap(-1, size_of(file), mmap.MAP_PRIVATE, mmap.PROT_READ)
        data = np.frombuffer(region, np.uint8)
        place = ctypes.c_void_p(data.ctypes.data), ctypes.c_size_t(data.size)
        how = mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED
        if _map(*place, *how, file.fileno(), ctypes.c_long(0)) != data.ctypes.data:
            raise OSError(number := ctypes.get_errno(), os.strerror(number), str(path))
    return data


if os.name == "posix":
    _map = ctypes.CDLL(None, use_errno=True).mmap
    _map.restype = ctypes.c_void_p
