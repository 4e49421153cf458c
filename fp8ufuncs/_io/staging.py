"""Output that appears whole or not at all."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def check_vacant(destination: Path) -> None:
    is_empty_folder = destination.is_dir() and not any(destination.iterdir())
    if os.path.lexists(destination) and not is_empty_folder:
        raise FileExistsError(errno.EEXIST, "already exists: --force replaces it", str(destination))


def _add(new: Path, destination: Path) -> None:
    """Of two commands that end at once, one fails: neither of these calls replaces any data."""
    try:
        if new.is_file():
            destination.hardlink_to(new)
        else:
            new.rename(destination)
    except OSError:  # also where there are no links, or a rename cannot replace an empty folder
        check_vacant(destination)
        _replace(new, destination)


def _replace(new: Path, destination: Path) -> None:
    old = new.with_name("old")
    try:
        if new.is_dir() and os.path.lexists(destination):
            destination.rename(old)
        new.replace(destination)
    finally:
        if os.path.lexists(old) and new.exists():
            old.rename(destination)


@contextmanager
def staged(destination: Path, *, replaces: bool) -> Iterator[Path]:
    """A path at which to make a file or a folder, which becomes `destination` on success."""
    parent = destination.parent
    if not parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(parent))
    with suppress(FileNotFoundError):
        if not destination.stat().st_mode & 0o222:  # a rename would take no notice
            raise PermissionError(errno.EACCES, "is read-only", str(destination))
    try:
        with tempfile.TemporaryDirectory(".partial", ".fp8ufuncs-", parent) as folder:
            yield (new := Path(folder, "new"))
            (_replace if replaces else _add)(new, destination)
    except OSError as error:
        # A failed write names no file, and the hidden folder's name would mean nothing.
        if error.errno and (error.filename is None or ".fp8ufuncs-" in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(destination)) from None
        raise
