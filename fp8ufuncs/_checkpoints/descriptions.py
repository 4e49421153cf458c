"""Finds what says how weights are quantized, in any layout: keys, side files and marker tensors."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from .._io.stored import TensorFile
from .checkpoint import CONFIG_KEYS, FORMS, MISTRAL
from .codes import Companions
from .folders import INDEX, MODEL_KEYS, is_safetensors, json_or_nothing
from .layouts.record import Layout, is_turned_on

_CONFIGS = [form.config for form in FORMS]
_SIDE_FILES = (".json", ".yaml", ".yml", ".toml")
_SHARD = re.compile(r".*-[0-9]+-of-[0-9]+\.safetensors", re.IGNORECASE | re.DOTALL)
_QUANT = re.compile(r"(?<![a-z])(quant(o|i[sz](e|ed|ation))?|qconfig|qmap)(?![a-z])")
_REPORT = re.compile(r"(report|summary|results?|metrics|log)$", re.IGNORECASE)
_OTHER_KEYS = ("compression_config", "fp8_config")
_CREDITS = ("quantized_by", "quantised_by")
_USUAL_KEYS = re.compile(r"quant(ization)?(_config)?|compression_config")
_TENSOR_SUBCLASS = re.compile(r'"_type":\s*"\w+Tensor"')

# These settings may have any value. Each is checked when codes are paired with scales, or is
# overruled by the types in the file, or does not concern the weights.
_ANY_VALUE = re.compile(
    r"quant_method|weight_block_size|(sparsity|transform)_config|quantization_status|dequantize"
    r"|num_bits|type|symmetric|strategy|group_size|block_structure|dynamic|(scale|zp)_dtype"
    r"|targets|global_compression_ratio|is_checkpoint_fp8_serialized|use_mxfp8|weight_per_tensor"
    r"|(act|activations?|kv|observer|calibration|ignored?|excluded?|skip)(_\w+)?"
    r"|(input|output)_activations"
    r"|modules_to_(not_)?convert|(\w+_)?version|producer|author|quantized_by|comment|notes?"
)
_FORMATS = ("float-quantized", "naive-quantized", "mxfp8-quantized", "mixed-precision", "dense")
_PACKED_FORMATS = ("mxfp6-pack-quantized", "mxfp4-pack-quantized", "nvfp4-pack-quantized")
_CHOICES = {
    "format": (*_FORMATS, *_PACKED_FORMATS, "e4m3"),
    "fmt": ("e4m3", "e4m3fn", "float8_e4m3fn"),
    "scale_fmt": ("ue8m0", "float"),
    "expert_dtype": ("fp8", "fp4"),
    "actorder": ("weight", "static"),
}


def _speaks_of_quantizing(name: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return words in _OTHER_KEYS or (bool(_QUANT.search(words)) and not words.endswith(_CREDITS))


def _says_something(value: Any) -> bool:
    """Numbers and flags, such as an autoencoder's `use_quant_conv`, describe no layout."""
    is_nothing = isinstance(value, str) and value.lower() in ("none", "false")
    return isinstance(value, dict | list | str) and bool(value) and not is_nothing


def settings_in(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each key about quantizing, at any depth, with its value."""
    for key, value in config.items():
        if _speaks_of_quantizing(key):
            if _says_something(value):
                yield prefix + key, value
        elif isinstance(value, dict):
            yield from settings_in(value, f"{prefix}{key}.")


def unknown_settings(
    settings: dict[str, Any], layout: Layout, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """The settings that we do not understand in a known layout. They may affect the weights."""
    for key, value in settings.items():
        if key == "config_groups" and isinstance(value, dict):
            for name, group in value.items():
                if isinstance(group, dict):
                    yield from unknown_settings(group, layout, f"{prefix}{key}.{name}.")
        elif key == "weights" and prefix and isinstance(value, dict):
            yield from unknown_settings(value, layout, f"{prefix}{key}.")
        elif is_turned_on(value) and not _is_known(key, value, layout):
            yield prefix + key, value


def _is_known(key: str, value: Any, layout: Layout) -> bool:
    is_free = _ANY_VALUE.fullmatch(key) or key in layout.own_settings
    return bool(is_free) or value in _CHOICES.get(key, ())


def without_settings(config: dict[str, Any]) -> dict[str, Any]:
    """The config without its description, which may be repeated at any depth or by an old name."""
    return {
        key: without_settings(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in CONFIG_KEYS
        and (key, value) != ("expert_dtype", "fp4")
        and not (is_usual_key(key) and _says_something(value))
    }


def is_usual_key(key: str) -> bool:
    """Whether the key is so common that it is a description even if no tensor looks like codes."""
    return bool(_USUAL_KEYS.fullmatch(key.rpartition(".")[2]))


def describing_keys(file: TensorFile, companions: Companions | None = None) -> Iterator[str]:
    """The keys of the file's metadata that seem to say how its tensors are quantized."""
    for key, text in file.metadata.items():
        is_about_codes = (companions and companions.layer_above(key)) or _TENSOR_SUBCLASS.search(
            text
        )
        if is_about_codes or (_speaks_of_quantizing(key) and _says_something(text)):
            yield key


def marker_tensors(file: TensorFile) -> Iterator[str]:
    for name, tensor in file.tensors.items():
        is_text = tensor.data.dtype == "uint8" and len(tensor.data.shape) < 2
        leaf = name.rpartition(".")[2]
        if leaf == "scaled_fp8" or (is_text and _speaks_of_quantizing(leaf)):
            yield name


def is_named_as_shard(path: Path) -> bool:
    return bool(_SHARD.fullmatch(path.name))


def is_named_as_side_file(path: Path) -> bool:
    return path.suffix.lower() in _SIDE_FILES and _speaks_of_quantizing(path.stem)


def is_side_file(path: Path) -> bool:
    if not is_named_as_side_file(path):
        return False
    # The output of --json may be redirected to a name such as quantize.json. That describes no
    # layout, and is still empty while the command runs.
    has_text = path.is_file() and path.stat().st_size > 0
    is_summary = json_or_nothing(path).keys() - {"layout", "files"} == {"tensors", "total"}
    is_report = _REPORT.search(path.stem) or is_summary
    return has_text and not is_report


class Folder:
    """What lies beside a file of tensors. Unless it `is_listed`, only usual names are tried."""

    def __init__(self, path: Path, *, is_listed: bool) -> None:
        self._paths = [path / name for name in (*_CONFIGS, INDEX)]
        with suppress(OSError):
            if is_listed:
                self._paths = sorted(each for each in path.iterdir() if each.name[0] != ".")

    @cached_property
    def _configs(self) -> dict[str, dict[str, Any]]:
        paths = [path for path in self._paths if path.name.lower() in _CONFIGS]
        return {path.name: json_or_nothing(path) for path in paths}

    @cached_property
    def descriptions(self) -> list[tuple[str, str]]:
        """For each description, the name of its file and a phrase that locates it in a message."""
        found = [
            (name, f"the key {key!r} of {name}")
            for name, config in self._configs.items()
            for key, _ in settings_in(config)
        ]
        names = [path.name for path in self._paths if is_side_file(path)]
        return found + [(name, f"the file {name}") for name in names]

    @cached_property
    def shards(self) -> dict[str, str]:
        """The files that an index lists, each with the name of that index."""
        found: dict[str, str] = {}
        for path in self._paths:
            if path.name.lower().endswith(".index.json"):
                places = json_or_nothing(path).get("weight_map")
                names = map(str, places.values()) if isinstance(places, dict) else ()
                found |= dict.fromkeys(names, path.name)
        return found

    def has_model_of(self, path: Path) -> bool:
        is_mistral = path.name.startswith("consolidated") and self._configs.get(MISTRAL.config)
        has_config = any(config.keys() & MODEL_KEYS for config in self._configs.values())
        return is_safetensors(path) and bool(is_mistral or has_config)
