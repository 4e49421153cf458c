"""Finds the tensors in a file, a folder of files or a model folder."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path, PureWindowsPath
from typing import Any

from . import safetensors
from .json_text import read_json
from .layouts import KEY, pair_scales
from .pickles import holds_a_pickle
from .problems import bad_file
from .stored import Tensor, TensorFile

ZARR, PARQUET = ".zarr", ".parquet"
# Each module is imported on first use, as some need an extra.
_READERS = {
    ".safetensors": ("safetensors", "read"),
    ".npy": ("numpy_files", "read_npy"),
    ".npz": ("numpy_files", "read_npz"),
    ZARR: ("zarr_stores", "read"),
    ".h5": ("hdf5", "read"),
    ".hdf5": ("hdf5", "read"),
    PARQUET: ("parquet", "read"),
}
CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle")
MODEL_KEYS = {"model_type", "architectures", "_class_name"}  # a model's config has one of these


@dataclass(frozen=True)
class Source:
    path: Path
    files: list[TensorFile]
    config: dict[str, Any] | None = None  # of a model
    descriptions: list[Path] = field(default_factory=list)  # the config and the index
    other_files: list[Path] = field(default_factory=list)
    has_index: bool = False
    picked_from: "Source | None" = None  # if these are only some of its tensors

    @property
    def whole(self) -> "Source":
        return self.picked_from or self

    @property
    def is_folder(self) -> bool:
        return self.files[0].path != self.path

    @property
    def paths(self) -> list[Path]:
        files = (path for file in self.files for path in (file.path, *file.linked))
        return [*files, *self.descriptions, *self.other_files]

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(name for file in self.files for name in file.tensors)

    def full_name(self, file: TensorFile, name: str) -> str:
        """A name that several files use starts with the place of its own."""
        if self._name_counts[name] == 1:
            return name
        return f"{file.path.relative_to(self.path).with_suffix('').as_posix()}/{name}"

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for file in self.files:
            for name, tensor in file.tensors.items():
                if (first := found.setdefault(self.full_name(file, name), tensor)) is not tensor:
                    raise bad_file(file.path, f"{first.data.path} has a tensor {name!r} too")
        return found


def _is_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _kind(path: Path) -> str:
    return ZARR if path.is_dir() else path.suffix.lower()


def _read(path: Path) -> TensorFile:
    module, function = _READERS[_kind(path)]
    found: TensorFile = getattr(import_module(f".{module}", __package__), function)(path)
    return found


def open_source(path: Path, *, follows_config: bool = True) -> Source:
    """Faults of single tensors are left for `check_readable`, as those may not be wanted."""
    path.stat()
    if path.is_dir() and not _is_store(path):
        return _open_folder(path, follows_config=follows_config)
    if _kind(path) in PICKLES:
        cause = "is a pickle, and those are never opened"
        if not holds_a_pickle(path):
            cause = f"no {path.suffix} file is read, as raw data gives no dtype and no shape"
        raise bad_file(path, f"{cause}: save it as .safetensors or .npy")
    if _kind(path) not in _READERS:
        raise bad_file(path, f"expected a folder, or a name that ends in {', '.join(_READERS)}")
    return Source(path, [_read(path)])


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """A Zarr store counts as one. Follows links, but not in circles."""
    found: list[Path] = []
    if (real := folder.resolve()) not in above:
        for path in sorted(folder.iterdir()):
            if not path.name.startswith("."):
                is_folder = path.is_dir() and not _is_store(path)
                found += _visible_files(path, (*above, real)) if is_folder else [path]
    return found


def _open_folder(folder: Path, *, follows_config: bool) -> Source:
    paths = _visible_files(folder)
    at_top = {path.name.lower(): path for path in paths if path.parent == folder}
    tensor_paths = [path for path in paths if _kind(path) in _READERS]
    has_weights = WEIGHTS in at_top or INDEX in at_top

    if CONFIG in at_top and has_weights:
        config = read_json(at_top[CONFIG])
        files = [safetensors.read(at_top[WEIGHTS])] if WEIGHTS in at_top else _shards(at_top[INDEX])
        if follows_config and (settings := config.get(KEY)) is not None:
            files = _with_scales_paired(files, at_top[CONFIG], settings)
    elif INDEX in at_top:
        config, files = None, _shards(at_top[INDEX])
    elif CONFIG in at_top and any(name.startswith(("model-", "pytorch_model")) for name in at_top):
        has_pickles = any(name.endswith(PICKLES) for name in at_top)
        advice = "Pickled weights are never opened: save" if has_pickles else "Fetch it, or save"
        raise bad_file(
            folder,
            f"has neither {WEIGHTS} nor {INDEX}. {advice} the model again with save_pretrained",
        )
    elif tensor_paths:
        config, files = None, list(map(_read, tensor_paths))
    else:
        raise bad_file(folder, f"has no file that ends in {', '.join(_READERS)}")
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
