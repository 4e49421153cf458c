"""Folders of tensors. A model's has a config, weights or an index of shards, and other files."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from .._base.known_dtypes import nbytes
from .._io import safetensors
from .._io.errors import bad_file
from .._io.json_text import read_json
from .._io.kinds import KINDS, is_plain_folder, kind_of
from .._io.pickles import PICKLE_SUFFIXES
from .._io.stored import Source, TensorFile
from .layouts import KEY
from .pairing import pair_scales

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
MODEL_KEYS = {"model_type", "architectures", "_class_name"}  # a model's config has one of these
WEIGHT_ENDINGS = (
    *PICKLE_SUFFIXES,
    *(".safetensors", ".index.json", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data", ".gguf"),
    *(".tflite", ".pb", ".mlmodel", ".keras", ".npz", ".zarr"),
)


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """A Zarr store counts as one. Follows links, but not in circles."""
    found: list[Path] = []
    if (real := folder.resolve()) not in above:
        for path in sorted(folder.iterdir()):
            if not path.name.startswith("."):
                found += _visible_files(path, (*above, real)) if is_plain_folder(path) else [path]
    return found


def open_folder(folder: Path, *, follows_config: bool) -> Source:
    paths = _visible_files(folder)
    at_top = {path.name.lower(): path for path in paths if path.parent == folder}
    has_weights = WEIGHTS in at_top or INDEX in at_top

    if CONFIG in at_top and has_weights:
        config = read_json(at_top[CONFIG])
        files = [safetensors.read(at_top[WEIGHTS])] if WEIGHTS in at_top else _shards(at_top[INDEX])
        if follows_config and (settings := config.get(KEY)) is not None:
            files = _with_scales_paired(files, at_top[CONFIG], settings)
    elif INDEX in at_top:
        config, files = None, _shards(at_top[INDEX])
    elif CONFIG in at_top and any(name.startswith(("model-", "pytorch_model")) for name in at_top):
        has_pickles = any(name.endswith(PICKLE_SUFFIXES) for name in at_top)
        advice = "Pickled weights are never opened: save" if has_pickles else "Fetch it, or save"
        raise bad_file(
            folder,
            f"has neither {WEIGHTS} nor {INDEX}. {advice} the model again with save_pretrained",
        )
    elif files := [kind.read(path) for path in paths if (kind := kind_of(path))]:
        config = None
    else:
        raise bad_file(folder, f"has no file that ends in {', '.join(KINDS)}")
    has_index = INDEX in at_top and (config is None or WEIGHTS not in at_top)
    descriptions = [at_top[name] for name in (CONFIG, INDEX) if has_weights and name in at_top]
    used = {*descriptions, *(file.path for file in files)}
    others = [path for path in paths if path not in used]
    return Source(folder, files, config, descriptions, others, has_index)


def _shards(index: Path) -> list[TensorFile]:
    places = read_json(index).get("weight_map")
    if not (isinstance(places, dict) and {type(each) for each in places.values()} == {str}):
        raise bad_file(index, "needs a weight_map from tensors to shards")
    files: dict[str, TensorFile] = {}
    found: dict[str, str] = {}
    for shard in sorted(set(places.values())):
        if PureWindowsPath(shard).name != shard or shard in ("", "..") or "\0" in shard:
            raise bad_file(index, f"the shard name {shard!r} leaves the folder")
        if not (path := index.parent / shard).exists():
            raise bad_file(path, f"is missing, though {index.name} lists this shard")
        files[shard] = safetensors.read(path)
        for name, tensor in files[shard].tensors.items():
            for each in (name, name + tensor.scaling.suffix) if tensor.scaling else (name,):
                if found.setdefault(each, shard) != shard:
                    raise bad_file(path, f"{found[each]} has a tensor {each!r} too")
    for name, shard in places.items():
        if name not in found:
            raise bad_file(files[shard].path, f"lacks {name!r}, which {index.name} puts there")
    return list(files.values())


def _with_scales_paired(files: list[TensorFile], config: Path, settings: Any) -> list[TensorFile]:
    """Scales may lie in another shard than their codes."""
    tensors = {name: tensor for file in files for name, tensor in file.tensors.items()}
    for file in files:
        file.check_readable()
    pair_scales(config, settings, tensors)
    return [
        replace(file, tensors={name: tensors[name] for name in file.tensors if name in tensors})
        for file in files
    ]


def write_index(folder: Path, shards: Mapping[Path, safetensors.Contents]) -> None:
    size = sum(nbytes(*each) for contents in shards.values() for each in contents.values())
    places = {name: str(place) for place, contents in shards.items() for name in contents}
    write_json(folder / INDEX, {"metadata": {"total_size": size}, "weight_map": places})


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", "ascii")


def copy_other_files(source: Source, folder: Path) -> list[Path]:
    """Returns what it skips: other copies of the weights, and the folders that hold those."""
    places = [path.relative_to(source.path) for path in source.other_files]
    weights = {place for place in places if place.name.lower().endswith(WEIGHT_ENDINGS)}
    # sentence-transformers keeps small layers of its own in folders such as 2_Dense.
    layers = {place for place in weights if place.match("[0-9]_*/*")}
    weights -= {
        each for each in layers if each.name == WEIGHTS or each.with_name(WEIGHTS) not in layers
    }
    exports = {place.parts[0] for place in weights - layers}
    skipped = [place for place in places if place in weights or place.parts[0] in exports]
    for place in {*places} - {*skipped}:
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.path / place, folder / place)
    return [source.path / place for place in skipped]
