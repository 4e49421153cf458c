"""The one table of the kinds of file. A module is imported on first use, as some need an extra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from .datasets.others import Others
from .entries import Entry, Original
from .stored import TensorFile


@dataclass(frozen=True)
class FileKind:
    suffixes: tuple[str, ...]
    # Each of these four names a function as "module.function", starting from this folder.
    reader: str
    writer: str | None = None
    rewriter: str | None = None  # copies files of this kind, with new data for some tensors
    carrier: str | None = None  # finds the text and metadata that can go along with the tensors
    name: str | None = None  # its name for `--kind`, if a folder can be made of such files
    packs_codes: bool = False  # it packs fp4 and fp6 codes even where they have no scales
    has_rows: bool = False  # all its tensors have one length, and several files can be joined
    holds_scales: bool = True
    holds_bfloat16: bool = False
    is_store: bool = False  # it is a folder, and is written a chunk at a time
    needs_choice: bool = False  # if it has several tensors, the user must name those to convert

    def read(self, path: Path) -> TensorFile:
        found: TensorFile = _function(self.reader)(path)
        return found

    def write(self, file: BinaryIO, entries: dict[str, Entry], metadata: Mapping[str, str]) -> None:
        assert self.writer
        _function(self.writer)(file, entries, metadata)

    def rewrite(self, file: BinaryIO, originals: Sequence[Original]) -> None:
        assert self.rewriter
        _function(self.rewriter)(file, originals)

    def others(self, file: TensorFile) -> Others:
        found: Others = _function(self.carrier)(file) if self.carrier else Others()
        return found


def _function(name: str) -> Any:
    module, function = name.rsplit(".", 1)
    return getattr(import_module(f".{module}", __package__), function)


SAFETENSORS = FileKind(
    (".safetensors",),
    "safetensors.read",
    "safetensors.write",
    name="safetensors",
    packs_codes=True,
    holds_bfloat16=True,
)
_ZARR = FileKind((".zarr",), "zarr_stores.read", holds_bfloat16=True, is_store=True)
KINDS = {
    suffix: kind
    for kind in (
        SAFETENSORS,
        FileKind((".npy",), "numpy_files.read_npy", "numpy_files.write_npy", holds_scales=False),
        FileKind((".npz",), "numpy_files.read_npz", "numpy_files.write_npz", holds_scales=False),
        _ZARR,
        FileKind(
            (".h5", ".hdf5"),
            "hdf5.read",
            "datasets.hdf5_writer.write",
            "datasets.hdf5_copies.rewrite",
            "datasets.hdf5_others.others",
            "hdf5",
            packs_codes=True,
        ),
        FileKind(
            (".parquet",),
            "parquet.read",
            "datasets.parquet_writer.write",
            "datasets.parquet_writer.rewrite",
            "datasets.parquet_others.others",
            "parquet",
            packs_codes=True,
            has_rows=True,
            needs_choice=True,
        ),
        FileKind((".fvecs",), "datasets.fvecs.read"),
    )
    for suffix in kind.suffixes
}
WRITABLE = {suffix: kind for suffix, kind in KINDS.items() if kind.writer or kind.is_store}
FOLDER_KINDS = {kind.name: kind for kind in KINDS.values() if kind.name}


def is_plain_folder(path: Path) -> bool:
    """Whether `path` is a folder that is not a Zarr store."""
    marks = ("zarr.json", ".zarray", ".zgroup")
    return path.is_dir() and not any((path / name).is_file() for name in marks)


def kind_of(path: Path) -> FileKind | None:
    """The kind of an existing file or store. Any folder is taken for a Zarr store."""
    return _ZARR if path.is_dir() else KINDS.get(path.suffix.lower())
