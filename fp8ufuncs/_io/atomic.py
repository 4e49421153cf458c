"""Makes output appear whole or not at all, and keeps the access rights of what it replaces."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path


def check_vacant(destination: Path) -> None:
    is_empty_folder = destination.is_dir() and not any(destination.iterdir())
    if os.path.lexists(destination) and not is_empty_folder:
        raise FileExistsError(errno.EEXIST, "already exists: --force replaces it", str(destination))


def _add(new: Path, destination: Path) -> None:
    """Moves `new` into place without replacing data, so that of two racing commands one fails."""
    _inherit_access(new, destination)
    try:
        if new.is_file():
            destination.hardlink_to(new)
        else:
            new.rename(destination)
    except OSError:
        # The name may yet be free: some systems have no links, or keep an empty folder in place.
        check_vacant(destination)
        _replace(new, destination)


def _replace(new: Path, destination: Path) -> None:
    old = new.with_name("old")
    if is_taken := os.path.lexists(destination):
        # A power cut must not lose both. The old data goes only once the new is on the disk.
        for path in (*(new.rglob("*") if new.is_dir() else ()), new):
            sync(path)
        _inherit_access(new, destination)
    try:
        if new.is_dir() and is_taken:
            destination.rename(old)
        new.replace(destination)
    finally:
        if os.path.lexists(old) and new.exists():
            old.rename(destination)
    if is_taken:
        sync(destination.parent)


def sync(path: Path) -> None:
    is_folder = path.is_dir()
    # Windows and some file systems cannot sync a folder.
    with suppress(OSError) if is_folder else nullcontext():
        descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _inherit_access(new: Path, old: Path) -> None:
    """Gives `new` the owner, mode and extended attributes of `old`, and so on for their members."""
    if not old.exists():
        return
    for member in new.iterdir() if new.is_dir() and old.is_dir() else ():
        _inherit_access(member, old / member.name)
    before = old.stat()
    if os.name == "posix":
        for owner in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, *owner)
    mode = stat.S_IMODE(before.st_mode)
    if new.is_dir() != old.is_dir():  # a folder needs the execute bits, and a data file does not
        mode = mode | mode >> 2 & 0o111 if new.is_dir() else mode & 0o666
    if new.stat().st_gid != before.st_gid:  # another group gets no more than everyone does
        mode &= ~0o070 | mode << 3
    with suppress(OSError):  # some file systems have no modes
        shutil.copystat(old, new)
    os.utime(new)
    if stat.S_IMODE(new.stat().st_mode) != mode:
        new.chmod(mode)


@contextmanager
def written_atomically(destination: Path, *, replaces: bool) -> Iterator[Path]:
    """A path at which to make a file or a folder, which becomes `destination` on success.

    If that is a symbolic link, the link stays and its target is written.
    """
    target = Path(os.path.realpath(destination)) if destination.is_symlink() else destination
    # A rename would replace a read-only file or a device without complaint, so look first.
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = destination.stat().st_mode
        if not mode & 0o222:
            cause = "is read-only: make it writable, or choose another name"
            raise PermissionError(errno.EACCES, cause, str(destination))
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            cause = "is not a regular file or a folder: choose another name"
            raise OSError(errno.EINVAL, cause, str(destination))
    with hidden_folder(target.parent, destination) as folder:
        yield (new := folder / "new")
        (_replace if replaces else _add)(new, target)


@contextmanager
def hidden_folder(parent: Path, destination: Path) -> Iterator[Path]:
    """Makes a temporary folder in `parent`, so that drafts are on the disk of `destination`."""
    if not parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder: make it first", str(parent))
    try:
        with tempfile.TemporaryDirectory(".partial", ".fp8ufuncs-", parent) as folder:
            yield Path(folder)
    except OSError as error:
        # A failed write names no file, and the hidden folder's name would mean nothing.
        if error.errno and (error.filename is None or ".fp8ufuncs-" in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(destination)) from None
        raise
