"""The errors that say what is wrong with a file, and what to do about it."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

FETCH_AGAIN = "Download or copy it again, or have its program write it again"
IF_TRUSTED = "If you trust it, load it yourself and save its arrays as .safetensors or .npy"
TORCH_ZIP = rb"(?s)PK\x03\x04.{26}[^/]*/data\.pkl"  # torch.save puts a pickle first in a zip file

# A row has a pattern for a file's first bytes, the suffixes that suit such a file, and the advice
# if it has another. The first match is used, since a safetensors header may start like a pickle.
_LOOKALIKES = (
    (rb"\x93NUMPY", (".npy",), "a .npy file: give it that suffix"),
    (rb"PAR1", (".parquet",), "a .parquet file: give it that suffix"),
    (rb"\x89HDF", (".h5", ".hdf5"), "a .h5 file: give it that suffix"),
    (rb"(?s).{4}\0{4}\{\"", (".safetensors",), "a .safetensors file: give it that suffix"),
    (TORCH_ZIP, (), f"a torch pickle, and those are never opened. {IF_TRUSTED}"),
    (rb"\x80[\2-\5][^\0]", (), f"a pickle, and those are never opened. {IF_TRUSTED}"),
    (rb"PK\x03\x04", (".npz",), "a zip file: unpack it, or rename it to .npz if NumPy wrote it"),
    (rb"\x1f\x8b\x08", (), "a gzip file: unpack it first"),
    (rb"(?i)\s*<(!doctype|html|\?xml)", (), "a web page: download the file, not the page about it"),
    (
        rb"[ -~\s]+\Z",
        (),
        "text: save a table such as a CSV as .npy or .parquet, or repeat a download that failed",
    ),
)


class FileFormatError(ValueError):
    """A file is damaged, is not what its name says, or holds something that cannot be read.

    ``load``, ``load_model`` and the functions that convert files, such as ``quantize_files``, raise
    it. It is a kind of ``ValueError``. The message starts with the file's path, and then gives the
    cause. A file that is missing, or that you may not read, usually raises an ``OSError`` instead.

    ``load`` reads the tensors of some files, such as ``.npz``, only when you look them up. The
    error may come then too, as it does if the file has changed since it was opened.

    Examples
    --------
    >>> import pathlib
    >>> import tempfile
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "weights.npy")
    ...     np.save(path, np.ones(100, np.float32))
    ...     _ = path.write_bytes(path.read_bytes()[:300])  # as if a download had stopped
    ...     try:
    ...         f8.load(path)
    ...     except f8.FileFormatError as error:
    ...         print(str(error).removeprefix(f"{path}: ").partition(". ")[0])
    is truncated: it has 300 bytes of 528
    """

    __module__ = "fp8ufuncs"
    _seen = ""  # the message as it was before `advised` added to it


def bad_file(path: Path, cause: str) -> FileFormatError:
    return FileFormatError(f"{path}: {cause}")


def damaged_file(path: Path, cause: str, advice: str = FETCH_AGAIN) -> FileFormatError:
    """Gives the `advice`, unless the file's first bytes show that it is of another kind."""
    return bad_file(path, f"{cause}. {_advice_if_misnamed(path) or advice}")


def _advice_if_misnamed(path: Path) -> str | None:
    start = b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(512)
    suffix = path.suffix.lower()
    for pattern, suffixes, advice in _LOOKALIKES:
        if re.match(pattern, start):
            return None if suffix in suffixes else f"It looks like {advice}"
    return None


def bad_name(refusal: str, name: str) -> ValueError:
    """The error for a name that the destination's kind of file does not allow."""
    advice = "rename it in the source, or use .safetensors for the destination"
    if not name:
        advice = "a column or tensor of the source has an empty name, so give it one there"
    return ValueError(f"{refusal} called {name!r}: {advice}")


def name_is_taken(name: str, scale_name: str) -> ValueError:
    return ValueError(
        f"the scales of {name!r} need the name {scale_name!r}, which is taken: "
        "rename one of the two"
    )


def advised(error: FileFormatError, advice: str) -> FileFormatError:
    """Adds advice to an error in such a way that `without_advice` can take it off again."""
    result = FileFormatError(f"{error}. {advice}")
    result._seen = str(error)
    return result


def without_advice(error: FileFormatError) -> str:
    """What the error saw, for a command that only notes the fault and goes on."""
    return error._seen or str(error)


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """Adds advice to the errors of shared checks, whose remedy only their caller knows."""
    try:
        yield
    except FileFormatError as error:
        raise advised(error, advice) from None


def open_data(path: Path) -> BinaryIO:
    """Opens a file for reading, unless it is empty, a Git LFS pointer or not a regular file."""
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        advice = "Save the data to a file, and name that instead"
        raise advised(bad_file(path, "is not a regular file"), advice)
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise advised(bad_file(path, "is empty"), FETCH_AGAIN)
    if start.startswith(b"version https://git-lfs"):
        raise bad_file(path, "is a Git LFS pointer: fetch its data with `git lfs pull`")
    return path.open("rb")


@contextmanager
def damage(path: Path, cause: str) -> Iterator[None]:
    """Turns whatever a library or a decompressor raises into a FileFormatError.

    Errors of the operating system, such as a lack of permission, pass unchanged.
    """
    try:
        yield
    except (FileFormatError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        detail = str(error).strip().removesuffix(".") or type(error).__name__
        # A sound file fails too if it needs something that is not installed, such as a codec.
        advice = "Download or copy it again, or convert it to .npy with a program that can read it"
        raise damaged_file(path, f"{cause}: {detail}", advice) from None


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def check_length(path: Path, needed: int, found: int, what: str = "") -> None:
    """Refuses a file, or the member that `what` names, unless it has the `needed` bytes."""
    if found < needed:
        raise damaged_file(path, f"{what}is truncated: it has {found:,} bytes of {needed:,}")
    if found > needed:
        raise damaged_file(
            path, f"{what}has {found - needed:,} bytes more than its header describes"
        )


def are_counts(found: Any, least: int = 0) -> bool:
    """Whether a parsed value is a list of whole numbers, each from `least` to below 2**63."""
    is_list = isinstance(found, list | tuple)
    return is_list and all(type(each) is int and least <= each < 2**63 for each in found)
