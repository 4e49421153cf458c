"""Folders of tensors. A model's has a config, weights or an index of shards, and other files."""

import json
import shutil
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from .._base.known_dtypes import nbytes
from .._io import safetensors
from .._io.errors import FileFormatError, bad_file
from .._io.json_text import read_json
from .._io.kinds import KINDS, SAFETENSORS, is_plain_folder, kind_of
from .._io.pickles import PICKLE_SUFFIXES
from .._io.stored import TensorFile
from .advice import either
from .checkpoint import MISTRAL, TRANSFORMERS, Checkpoint

CONFIG, WEIGHTS, INDEX = TRANSFORMERS.config, TRANSFORMERS.weights, TRANSFORMERS.index
MODEL_KEYS = {"model_type", "architectures", "_class_name"}  # a model's config has one of these
WEIGHT_ENDINGS = (
    *PICKLE_SUFFIXES,
    *(".safetensors", ".index.json", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data", ".gguf"),
    *(".tflite", ".pb", ".mlmodel", ".keras", ".npz", ".zarr"),
)

NO_TENSOR_FILES = (
    f"has no file that ends in {either(KINDS)}: check the path, or save the data in such a file"
)
_FETCH_AGAIN = "fetch or copy the whole model again"


def is_safetensors(path: Path) -> bool:
    return path.suffix.lower() in SAFETENSORS.suffixes


def visible_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """The files at any depth, where a Zarr store is one file. Follows links, but not in circles."""
    found: list[Path] = []
    if (real := folder.resolve()) not in above:
        for path in sorted(folder.iterdir()):
            if not path.name.startswith("."):
                found += visible_files(path, (*above, real)) if is_plain_folder(path) else [path]
    return found


def open_folder(folder: Path, only: Container[Path] | None, *, finds_mistral: bool) -> Checkpoint:
    """Reads the headers, but follows no layout. If `only` is given, other files are ignored."""
    paths = [path for path in visible_files(folder) if only is None or path in only]
    at_top = {path.name.lower(): path for path in paths if path.parent == folder}
    form = MISTRAL if finds_mistral and _is_quantized_mistral(at_top) else TRANSFORMERS
    weights, index, config = at_top.get(form.weights), at_top.get(form.index), None

    if form.config in at_top and (weights or index):
        config = read_json(at_top[form.config])
    if config is not None and weights:
        files = [safetensors.read(weights)]
    elif index:
        files = _shards(index)
    elif CONFIG in at_top and any(name.startswith(("model-", "pytorch_model")) for name in at_top):
        has_pickles = any(name.endswith(PICKLE_SUFFIXES) for name in at_top)
        advice = f": {_FETCH_AGAIN}, or save it"
        if has_pickles:
            advice = ", and pickled weights are never opened: load the model and save it"
        raise bad_file(
            folder, f"has neither {WEIGHTS} nor {INDEX}{advice} with transformers' save_pretrained"
        )
    elif not (files := [kind.read(path) for path in paths if (kind := kind_of(path))]):
        raise bad_file(folder, NO_TENSOR_FILES)
    has_index = bool(index) and (config is None or not weights)
    names = (form.config, form.index) if weights or index else ()
    descriptions = [at_top[name] for name in names if name in at_top]
    used = {*descriptions, *(file.path for file in files)}
    others = [path for path in paths if path not in used]
    return Checkpoint(folder, files, config, descriptions, others, has_index, form=form)


def _is_quantized_mistral(at_top: Mapping[str, Path]) -> bool:
    """Whether to read Mistral's files. If the folder has transformers' too, those are preferred."""
    if INDEX in at_top or (CONFIG in at_top and WEIGHTS in at_top) or MISTRAL.config not in at_top:
        return False
    has_weights = MISTRAL.weights in at_top or MISTRAL.index in at_top
    return has_weights and bool(MISTRAL.key_in(json_or_nothing(at_top[MISTRAL.config])))


def json_or_nothing(path: Path) -> dict[str, Any]:
    """Gives {} if the file cannot be read, since one that is merely nearby must stop nothing."""
    with suppress(OSError, FileFormatError):
        return read_json(path)
    return {}


def weight_map(index: Path) -> dict[str, str]:
    places = read_json(index).get("weight_map")
    if not (isinstance(places, dict) and {type(each) for each in places.values()} == {str}):
        raise bad_file(
            index, f"needs a weight_map that names the file of each tensor: {_FETCH_AGAIN}"
        )
    for shard in sorted(set(places.values())):
        if PureWindowsPath(shard).name != shard or shard in ("", "..") or "\0" in shard:
            raise bad_file(
                index,
                f"the shard name {shard!r} leaves the folder: put each shard beside this index, "
                "and list it by its file name alone",
            )
    return places


def _shards(index: Path) -> list[TensorFile]:
    places, files, found = weight_map(index), dict[str, TensorFile](), dict[str, str]()
    for shard in sorted(set(places.values())):
        if not (path := index.parent / shard).exists():
            raise bad_file(
                path, f"is missing, though {index.name} lists this shard: {_FETCH_AGAIN}"
            )
        files[shard] = safetensors.read(path)
        for name, tensor in files[shard].tensors.items():
            for each in tensor.scaling.all_names(name) if tensor.scaling else [name]:
                if found.setdefault(each, shard) != shard:
                    raise bad_file(path, f"{found[each]} has a tensor {each!r} too: {_FETCH_AGAIN}")
    for name, shard in places.items():
        if name not in found:
            raise bad_file(
                files[shard].path, f"lacks {name!r}, which {index.name} puts there: {_FETCH_AGAIN}"
            )
    return list(files.values())


def write_index(path: Path, shards: Mapping[Path, safetensors.Contents]) -> None:
    size = sum(nbytes(*each) for contents in shards.values() for each in contents.values())
    places = {name: str(place) for place, contents in shards.items() for name in contents}
    write_json(path, {"metadata": {"total_size": size}, "weight_map": places})


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", "ascii")


def other_copies(places: Sequence[Path]) -> list[Path]:
    """Of a model's other files, those that hold its weights again or lie in a folder that does."""
    weights = {place for place in places if place.name.lower().endswith(WEIGHT_ENDINGS)}
    # sentence-transformers keeps small layers of its own in folders such as 2_Dense.
    layers = {place for place in weights if place.match("[0-9]_*/*")}
    weights -= {
        each for each in layers if each.name == WEIGHTS or each.with_name(WEIGHTS) not in layers
    }
    exports = {place.parts[0] for place in weights - layers}
    return [place for place in places if place in weights or place.parts[0] in exports]


def copy_other_files(source: Checkpoint, folder: Path) -> list[Path]:
    """Copies the tokenizer and so on. Returns what it skips: other weights and old descriptions."""
    skipped = other_copies(places := [path.relative_to(source.path) for path in source.other_files])
    skipped += [place for place in places if source.new_files.get(source.path / place, {}) is None]
    for place in {*places} - {*skipped}:
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        if (path := source.path / place) in source.new_files:
            write_json(folder / place, source.new_files[path])
        else:
            shutil.copyfile(path, folder / place)
    return [source.path / place for place in skipped]
