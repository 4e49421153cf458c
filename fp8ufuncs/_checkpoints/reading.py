"""Finds which layout describes a source, and reads the source by it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any

from .._io.errors import FileFormatError, bad_file
from .._io.json_text import read_json
from .._io.stored import Tensor, TensorFile
from .advice import OTHER_LIBRARY
from .checkpoint import Checkpoint, Fault, Reading
from .extras import extras_in
from .folders import is_safetensors
from .layouts import KEY, LAYOUTS
from .layouts.record import Clues, Description, Layout
from .packed_weights import as_stored, confirm_ours
from .pairing import pair_scales


class Follows(Enum):
    """The descriptions by which codes are paired, besides our own metadata."""

    NOTHING = auto()
    USUAL_KEY = auto()  # the quantization_config at the top of config.json
    EVERYTHING = auto()


def with_layouts_read(source: Checkpoint, follows: Follows) -> Checkpoint:
    """The source, with its codes and scales paired as its descriptions say.

    A fault in the config's `quantization_config` is raised at once. A fault in another description
    is kept in `faults`, so that `inspect` can still list the tensors. `Review` raises it later.
    """
    found = source.form.key_in(source.config or {})
    is_usual = bool(found and found[0] == KEY)
    if follows is Follows.NOTHING or (follows is Follows.USUAL_KEY and not is_usual):
        return source
    reader = _Reader(source, follows, *(found or (None, {})))
    files = {file.path: file for file in source.files}
    readings: dict[Path, Reading] = {}
    faults: dict[Path, Fault] = {}
    for group in [source.files] if source.is_model else _files_with_codes(source):
        try:
            if result := reader.read(group):
                reading, paired = result
                files |= {file.path: file for file in paired}
                readings |= {file.path: reading for file in group}
        except FileFormatError as error:
            if is_usual:
                raise
            if not _has_only_our_codes(group):  # our own codes need no description
                faults |= {file.path: Fault(reader.layout, error) for file in group}
    return replace(source, files=list(files.values()), readings=readings, faults=faults)


def _has_codes(file: TensorFile) -> bool:
    return any(tensor.holds_codes for tensor in file.tensors.values())


def _has_only_our_codes(files: list[TensorFile]) -> bool:
    tensors = (tensor for file in files for tensor in file.tensors.values())
    return {each.is_ours for each in tensors if each.holds_codes and each.data.shape[1:]} == {True}


def _files_with_codes(source: Checkpoint) -> Iterator[list[TensorFile]]:
    for file in source.files:
        if is_safetensors(file.path) and _has_codes(file):
            yield [file]


class _Reader:
    """Tries each layout that may describe a source. `settings` is what the config has at `key`."""

    def __init__(
        self, source: Checkpoint, follows: Follows, key: str | None, settings: Any
    ) -> None:
        self._key, self._settings, self._follows = key, settings, follows
        self._config = source.config or {}
        self._config_path = source.path / source.form.config
        self._side_files: dict[Path, dict[str, Path]] = defaultdict(dict)
        for path in source.other_files:
            self._side_files[path.parent][path.name.lower()] = path
        self._json_in = cache(read_json)
        self.layout: Layout | None = None  # the one that is being read

    def read(self, files: list[TensorFile]) -> tuple[Reading, list[TensorFile]] | None:
        """Reads the files together, as a weight's scales may be in another shard than its codes."""
        if not self._key and not any(map(_has_codes, files)):
            return None
        ours = {name: tensor for file in files for name, tensor in file.tensors.items()}
        if self._key:
            for file in files:
                file.check_readable()
        if not (found := self._description_of(files, as_stored(ours))):
            return None
        layout, description, path = found
        is_for_load = self._follows is Follows.USUAL_KEY and description.loads_unpaired
        if is_for_load and description.packed_of and not any(each.parts for each in ours.values()):
            unpaired = replace(description, packed_of=None)
            if self._paired(layout, unpaired, path, ours)[0].is_lenient:
                description = unpaired
        reading, tensors = self._paired(layout, description, path, ours)
        new_names = {pair.stored_name: name for name, pair in reading.weights.items()}

        def paired(file: TensorFile) -> TensorFile:
            names = (new_names.get(name, name) for name in file.tensors)
            return replace(file, tensors={name: tensors[name] for name in names if name in tensors})

        return reading, list(map(paired, files))

    def _paired(
        self, layout: Layout, description: Description, path: Path, ours: dict[str, Tensor]
    ) -> tuple[Reading, dict[str, Tensor]]:
        """`ours` has the tensors as our own metadata pairs them."""
        if description.packed_of:  # `f8.load` is lenient only about models that are all fp8
            layout = replace(layout, is_lenient=False)
        weights, is_usual = pair_scales(path, layout, description, tensors := as_stored(ours))
        confirm_ours(path, ours, tensors)
        extras = extras_in(layout, description, tensors)
        is_usual &= not any(tensors[name].holds_codes for name in extras)
        is_lenient = layout.is_lenient and is_usual
        return Reading(layout, description, path, self._key, weights, extras, is_lenient), tensors

    def _candidates(self) -> list[Layout]:
        if not self._key:
            return [layout for layout in LAYOUTS.values() if not layout.needs_config]
        if not isinstance(self._settings, dict) or not self._settings:
            return []
        method = self._settings.get("quant_method")
        return [layout for layout in LAYOUTS.values() if method in layout.methods]

    def _description_of(
        self, files: list[TensorFile], tensors: dict[str, Tensor]
    ) -> tuple[Layout, Description, Path] | None:
        metadata = {key: text for file in files for key, text in file.metadata.items()}
        beside = self._side_files[files[0].path.parent]
        for layout in (candidates := self._candidates()):
            self.layout, side_file = layout, beside.get(layout.side_file or "")
            path = self._config_path if self._key else side_file or files[0].path
            side = self._json_in(side_file) if side_file else {}
            try:
                clues = Clues(self._settings, side, tensors, metadata, files[0].path, self._config)
                if description := layout.read(clues):
                    return layout, description, path
            except FileFormatError:
                raise
            except ValueError as error:
                raise bad_file(path, f"{error}. {OTHER_LIBRARY}") from None
        self.layout = None
        if not self._key:
            return None
        method = self._settings.get("quant_method") if isinstance(self._settings, dict) else None
        cause = f"its {self._key} does not describe an fp8 layout that is known"
        if isinstance(method, str) and not candidates:
            cause = f"the model is quantized with {method!r}, a quant_method that is not supported"
        raise bad_file(self._config_path, f"{cause}. {OTHER_LIBRARY}")
