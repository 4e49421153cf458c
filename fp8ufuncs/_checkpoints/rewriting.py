"""Takes a source's description away, for output to which it would no longer apply."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .._io.stored import Tensor, TensorFile
from .checkpoint import FORMS, Checkpoint
from .descriptions import describing_keys, is_side_file, without_settings
from .folders import json_or_nothing

# A metadata key. Its value is the format to which we have fitted the scales of activations.
ACTIVATIONS_KEY = "fp8ufuncs_activations"


def undescribed(source: Checkpoint) -> Checkpoint:
    """The source without any of its descriptions. Codes stay paired with their scales."""
    tensors = (tensor for file in source.whole.files for tensor in file.tensors.values())
    has_others_codes = any(each.holds_codes and not each.is_ours for each in tensors)

    def bare(file: TensorFile) -> TensorFile:
        reading = source.readings.get(file.path)
        keys = {*describing_keys(file)} if reading or has_others_codes else set()
        claimed = reading.description.metadata_keys if reading else ()
        markers = reading.description.markers if reading else ()
        return replace(
            file,
            tensors={k: _with_our_names(v) for k, v in file.tensors.items() if k not in markers},
            metadata={k: v for k, v in file.metadata.items() if not (k in keys or k in claimed)},
        )

    return replace(
        source,
        files=list(map(bare, source.files)),
        config=source.config and without_settings(source.config),
        new_files=_other_descriptions(source),
    )


def _with_our_names(tensor: Tensor) -> Tensor:
    if not (tensor.scaling and tensor.scaling.names):
        return tensor
    return replace(tensor, scaling=tensor.scaling.without_layout())


def _other_descriptions(source: Checkpoint) -> dict[Path, Any]:
    """The `new_files` that drop side files, and clean the second config of a folder with two."""
    found: dict[Path, Any] = {}
    for path in source.other_files if source.is_model else ():
        if path.parent != source.path:
            continue
        if is_side_file(path):
            found[path] = None
        elif any(path.name.lower() == form.config for form in FORMS):
            config = json_or_nothing(path)
            if (plain := without_settings(config)) != config:
                found[path] = plain
    return found


def without_extras(source: Checkpoint) -> tuple[Checkpoint, list[str]]:
    """The source without its zero points and scales of activations, and the names of those."""
    files, dropped = [], []
    for file in source.files:
        extras = source.extras_of(file)
        dropped += [source.full_name(file, name) for name in file.tensors if name in extras]
        tensors = {name: each for name, each in file.tensors.items() if name not in extras}
        files.append(replace(file, tensors=tensors))
    return with_activations_for(replace(source, files=files), None), dropped


def with_activations_for(source: Checkpoint, suffix: str | None) -> Checkpoint:
    """Records the format that the scales of activations were changed for. None removes that."""

    def marked(file: TensorFile) -> TensorFile:
        metadata = {key: text for key, text in file.metadata.items() if key != ACTIVATIONS_KEY}
        is_marked = suffix and any(name in source.extras_of(file) for name in file.tensors)
        return replace(
            file, metadata=metadata | ({ACTIVATIONS_KEY: suffix} if suffix and is_marked else {})
        )

    return replace(source, files=list(map(marked, source.files)))
