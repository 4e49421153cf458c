"""What is wrong with a file."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


class FileFormatError(ValueError):
    """A file is damaged, or is not what its name says. The message names it and the cause."""

    __module__ = "fp8ufuncs"


def bad_file(path: Path, cause: str) -> FileFormatError:
    return FileFormatError(f"{path}: {cause}")


def open_data(path: Path) -> BinaryIO:
    """Refuses what stands in for a file of any format."""
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        raise bad_file(path, "is not a regular file")
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise bad_file(path, "is empty")
    if start.startswith(b"version https://git-lfs"):
        raise bad_file(path, "is a Git LFS pointer: fetch its data with `git lfs pull`")
    return path.open("rb")


@contextmanager
def damage(path: Path, cause: str) -> Iterator[None]:
    """Each library and each decompressor has errors of its own. The system's are left alone."""
    try:
        yield
    except (FileFormatError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise bad_file(path, f"{cause}: {str(error).strip() or type(error).__name__}") from None


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def check_length(path: Path, needed: int, found: int, what: str = "") -> None:
    if found < needed:
        raise bad_file(path, f"{what}is truncated: it has {found:,} bytes of {needed:,}")
    if found > needed:
        raise bad_file(path, f"{what}has {found - needed:,} bytes more than its header describes")


def are_counts(found: Any, least: int = 0) -> bool:
    """Whether some parsed text is a list of whole numbers that an index can hold."""
    is_list = isinstance(found, list | tuple)
    return is_list and all(type(each) is int and least <= each < 2**63 for each in found)
