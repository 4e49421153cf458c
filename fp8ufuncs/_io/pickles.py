"""Recognises pickles, so that a message can say so. Nothing in them is ever run."""

import pickletools
import re
from pathlib import Path

from .errors import TORCH_ZIP, open_data

PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle")
_ENOUGH_OPCODES = 12


def starts_a_pickle(start: bytes) -> bool:
    """Whether these bytes start a pickle of protocol 2 to 5.

    The opcodes are parsed, because one file of raw data in 256 has the same first byte.
    """
    if start[:1] != b"\x80" or start[1:2] not in (b"\2", b"\3", b"\4", b"\5"):
        return False
    count = 0
    try:
        for _ in pickletools.genops(start):
            count += 1
    except ValueError:  # it is no pickle, or one that goes on past `start`
        return count >= _ENOUGH_OPCODES
    return True


def holds_a_pickle(path: Path) -> bool:
    with open_data(path) as file:
        start = file.read(10_000)
    return starts_a_pickle(start) or bool(re.match(TORCH_ZIP, start))
