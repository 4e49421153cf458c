"""The one table of the kinds of file. A module is imported on first use, as some need an extra."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from .entries import Entry
from .stored import TensorFile


@dataclass(frozen=True)
class FileKind:
    suffixes: tuple[str, ...]
    reader: str  # a module of this folder, and its function
    writer: str | None = None
    holds_scales: bool = True
    is_store: bool = False  # it is a folder, and is written a chunk at a time
    needs_choice: bool = False  # if it has several tensors, the user must name those to convert

    def read(self, path: Path) -> TensorFile:
        found: TensorFile = _function(self.reader)(path)
        return found

    def write(self, file: BinaryIO, entries: dict[str, Entry], metadata: dict[str, str]) -> None:
        assert self.writer
        _function(self.writer)(file, entries, metadata)


def _function(name: str) -> Any:
    module, function = name.split(".")
    return getattr(import_module(f".{module}", __package__), function)


SAFETENSORS = FileKind((".safetensors",), "safetensors.read", "safetensors.write")
_ZARR = FileKind((".zarr",), "zarr_stores.read", is_store=True)
KINDS = {
    suffix: kind
    for kind in (
        SAFETENSORS,
        FileKind((".npy",), "numpy_files.read_npy", "numpy_files.write_npy", holds_scales=False),
        FileKind((".npz",), "numpy_files.read_npz", "numpy_files.write_npz", holds_scales=False),
        _ZARR,
        FileKind((".h5", ".hdf5"), "hdf5.read"),
        FileKind((".parquet",), "parquet.read", needs_choice=True),
    )
    for suffix in kind.suffixes
}
WRITABLE = {suffix: kind for suffix, kind in KINDS.items() if kind.writer or kind.is_store}


def is_plain_folder(path: Path) -> bool:
    marks = ("zarr.json", ".zarray", ".zgroup")
    return path.is_dir() and not any((path / name).is_file() for name in marks)


def kind_of(path: Path) -> FileKind | None:
    """Of a file or a store that exists."""
    return _ZARR if path.is_dir() else KINDS.get(path.suffix.lower())
