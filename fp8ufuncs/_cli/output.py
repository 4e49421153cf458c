"""Carries out a command's steps into a file, a folder or a model folder."""

import json
import math
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._io import numpy_files, safetensors
from .._io.entries import Chunk, Entry
from .._io.problems import FileFormatError, bad_file
from .._io.sources import CONFIG, INDEX, PICKLES, READERS, WEIGHTS, Source
from .._io.staging import check_vacant, staged
from .steps import Step

_WEIGHT_ENDINGS = (
    *PICKLES,
    *(".safetensors", ".index.json", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data", ".gguf"),
    *(".tflite", ".pb", ".mlmodel", ".keras", ".npz"),
)


def check_destination(destination: Path, sources: list[Source], *, force: bool) -> None:
    """By identity, so that links and other spellings of a path count too."""
    if destination.exists():
        inputs = [path for each in sources for path in each.paths]
        places = {place for path in inputs for place in _with_parents(path)}
        if any(place.exists() and place.samefile(destination) for place in places):
            raise ValueError(f"{destination}: is or holds the source, which is never overwritten")
        if any(place.samefile(destination) for place in _with_parents(Path.cwd())):
            raise ValueError(f"{destination}: holds the current folder, so it cannot be replaced")
    if not force:
        check_vacant(destination)


def _with_parents(path: Path) -> list[Path]:
    target, folder = Path(os.path.realpath(path)), path.parent.resolve()
    return [target, *target.parents, folder, *folder.parents]


def holds_scales(destination: Path) -> bool:
    return destination.suffix.lower() not in (".npy", ".npz")


@contextmanager
def naming(path: Path, name: str | None = None) -> Iterator[None]:
    """Adds to an error where it arose."""
    try:
        yield
    except FileFormatError:
        raise
    except (OverflowError, TypeError, ValueError) as error:
        raise bad_file(path, f"tensor {name!r}: {error}" if name else str(error)) from None


class Output:
    def __init__(self, source: Source, destination: Path, *, force: bool) -> None:
        self._source, self._destination, self._force = source, destination, force
        self.is_file = destination.suffix.lower() in READERS
        check_destination(destination, [source], force=force)
        if self.is_file and destination.is_dir():
            raise ValueError(f"{destination}: is a folder")
        if not self.is_file and not source.path.is_dir():
            raise ValueError(f"{destination}: the name must end in {', '.join(READERS)}")

    def write(
        self,
        steps: Mapping[str, Step],
        config: dict[str, Any] | None,
        advance: Callable[[int], object],
    ) -> list[Path]:
        """Returns the files of a folder that were neither read nor copied."""
        entries = {
            name: Entry(
                step.dtype, step.tensor.data.shape, self._run(name, step, advance), step.scaling
            )
            for name, step in steps.items()
        }
        with staged(self._destination, replaces=self._force) as new, naming(self._source.path):
            if self.is_file:
                self._write_file(new, entries)
                return self._source.other_files
            return self._write_folder(new, entries, config)

    def _run(self, name: str, step: Step, advance: Callable[[int], object]) -> Iterator[Chunk]:
        data = step.tensor.data
        with naming(data.path, name), step.tensor.opened(self._destination.parent) as items:
            for chunk, errors in step.work(items):
                step.errors = step.errors.joined(errors)
                yield chunk
                advance(chunk.data.size * data.dtype.itemsize)

    def _write_file(self, path: Path, entries: dict[str, Entry]) -> None:
        suffix = self._destination.suffix.lower()
        with path.open("wb") as file:
            if suffix == ".safetensors":
                notes = [each.metadata for each in self._source.files]
                safetensors.write(file, entries, {k: v for each in notes for k, v in each.items()})
                return
            numpy_files.check_plain(entries)
            if suffix == ".npz":
                numpy_files.write_npz(file, entries)
            elif len(entries) == 1:
                numpy_files.write_npy(file, *entries.values())
            else:
                raise ValueError(
                    f"has {len(entries)} tensors, and .npy holds one: use .safetensors"
                )

    def _write_folder(
        self, folder: Path, entries: dict[str, Entry], config: dict[str, Any] | None
    ) -> list[Path]:
        source, is_checkpoint = self._source, config is not None or self._source.has_index
        files: dict[Path, dict[str, Entry]] = {}
        for file in source.files:
            place = file.path.relative_to(source.path).with_suffix(".safetensors")
            if place in files:
                raise bad_file(file.path, f"another file would become {place} too: rename one")
            names = {name: source.full_name(file, name) for name in file.tensors}
            files[place] = {name: entries[full] for name, full in names.items() if full in entries}
        # Faults show here, before any work. The shards of a checkpoint share one set of names.
        safetensors.layout_of(entries if is_checkpoint else {})
        layouts = {place: safetensors.layout_of(each) for place, each in files.items()}

        for file, (place, contents) in zip(source.files, files.items(), strict=True):
            path = folder / (WEIGHTS if is_checkpoint and not source.has_index else place)
            path.parent.mkdir(parents=True, exist_ok=True)
            metadata = file.metadata if config is None else {"format": "pt", **file.metadata}
            with path.open("wb") as opened:
                safetensors.write(opened, contents, metadata)
        if source.has_index:
            tensors = [each for layout in layouts.values() for each in layout.values()]
            size = sum(dtype.itemsize * math.prod(shape) for dtype, shape in tensors)
            places = {name: str(place) for place, layout in layouts.items() for name in layout}
            _write_json(folder / INDEX, {"metadata": {"total_size": size}, "weight_map": places})
        if config is not None:
            _write_json(folder / CONFIG, config)
        return self._copy_companions(folder) if is_checkpoint else source.other_files

    def _copy_companions(self, folder: Path) -> list[Path]:
        """All but other copies of the weights, and the folders that hold those."""
        places = [path.relative_to(self._source.path) for path in self._source.other_files]
        weights = {place for place in places if place.name.lower().endswith(_WEIGHT_ENDINGS)}
        # sentence-transformers keeps small layers of its own in folders such as 2_Dense.
        layers = {place for place in weights if place.match("[0-9]_*/*")}
        weights -= {
            each for each in layers if each.name == WEIGHTS or each.with_name(WEIGHTS) not in layers
        }
        exports = {place.parts[0] for place in weights - layers}
        skipped = [place for place in places if place in weights or place.parts[0] in exports]
        for place in {*places} - {*skipped}:
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._source.path / place, folder / place)
        return [self._source.path / place for place in skipped]


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", "ascii")
