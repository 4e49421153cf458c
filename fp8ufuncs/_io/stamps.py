"""Tells whether a file, or the files under a folder, are still as they were when opened."""

import os
import platform
import stat
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .errors import FileFormatError, bad_file


class Stamp(NamedTuple):
    path: Path
    host: str
    contents: int  # a digest of each file's name, size and time
    inodes: int

    def check(self) -> None:
        now = stamp_of(self.path)
        # On shared storage, a worker on another machine may see other inode numbers.
        if now.contents != self.contents or (now.host == self.host and now.inodes != self.inodes):
            raise changed(self.path)


@contextmanager
def unchanged(stamps: Sequence[Stamp]) -> Iterator[None]:
    """Checks the stamps before and after a read.

    If the read fails and a file has changed, the change is reported in place of that failure.
    """

    def check() -> None:
        for stamp in stamps:
            stamp.check()

    check()
    try:
        yield
    except Exception:
        check()
        raise
    check()


def changed(path: Path) -> FileFormatError:
    return bad_file(path, "has changed since it was opened: open it again")


def stamp_of(path: Path) -> Stamp:
    contents = inodes = 0
    files: Iterable[tuple[str, os.stat_result]] = [("", top := path.stat())]
    if stat.S_ISDIR(top.st_mode):
        files = ((each.path, each.stat()) for each in entries_under(path) if not each.is_dir())
    for name, found in files:
        contents += zlib.crc32(f"{name!a} {found.st_size} {found.st_mtime_ns}".encode())
        inodes += found.st_ino
    return Stamp(path, platform.node(), contents, inodes)


def entries_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[os.DirEntry[str]]:
    """Yields every file and folder that is not hidden, and follows links except in circles."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            yield entry
            if not entry.is_dir():
                continue
            if not entry.is_symlink():
                yield from entries_under(Path(entry), above)
            elif (target := Path(entry).resolve()) not in above:
                yield from entries_under(Path(entry), (*above, target))
