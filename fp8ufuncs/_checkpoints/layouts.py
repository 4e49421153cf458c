"""The two ways in which a model's config.json describes fp8 weights."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from .._io.problems import are_counts, bad_file
from .._io.stored import Tensor, paired, scales_fit
from .._scaled.blocks import Shape, block_keeping, full_block

COMPRESSED_TENSORS, FINE_GRAINED = "compressed-tensors", "fine-grained"
SCALE_SUFFIXES = {COMPRESSED_TENSORS: "_scale", FINE_GRAINED: "_scale_inv"}
KEY = "quantization_config"
OTHER_LIBRARY = "Convert it with the library that wrote it, or start from the original weights"
BARE_CODES = "If the codes themselves are the values, add --bare-codes"

# Pairing checks these settings, or the file's own types decide, or they concern no weight.
_ANY_VALUE = re.compile(
    r"quant_method|weight_block_size|(sparsity|transform)_config|quantization_status|dequantize"
    r"|num_bits|type|symmetric|strategy|group_size|block_structure|dynamic|(scale|zp)_dtype"
    r"|targets|global_compression_ratio|is_checkpoint_fp8_serialized|use_mxfp8|weight_per_tensor"
    r"|(act|activations?|kv|observer|calibration|ignored?|excluded?|skip)(_\w+)?"
    r"|(input|output)_activations"
    r"|modules_to_(not_)?convert|(\w+_)?version|producer|author|quantized_by|comment|notes?"
)
_FORMATS = ("float-quantized", "naive-quantized", "mxfp8-quantized", "mixed-precision", "dense")
_CHOICES = {
    "format": (*_FORMATS, "e4m3"),
    "fmt": ("e4m3", "e4m3fn", "float8_e4m3fn"),
    "scale_fmt": ("ue8m0", "float"),
    "actorder": ("weight", "static"),
}

_BlockRule: TypeAlias = Callable[[Shape], Shape]


def describe(layout: str, scale: str | Shape, unquantized: list[str]) -> dict[str, Any]:
    """The quantization_config for `scale`, which is "row", "tensor" or a block."""
    if layout == FINE_GRAINED:
        return {
            "quant_method": "fp8",
            "fmt": "e4m3",
            "activation_scheme": "dynamic",
            "weight_block_size": scale,
            "modules_to_not_convert": unquantized,
        }
    weights = {"num_bits": 8, "type": "float", "symmetric": True, "dynamic": False}
    if isinstance(scale, str):
        weights["strategy"] = {"row": "channel", "tensor": "tensor"}[scale]
    else:
        weights |= {"strategy": "block", "block_structure": scale}
    return {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "quantization_status": "compressed",
        "ignore": unquantized,
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }


def without_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Some configs repeat their quantization_config, as in `text_config` or under its old name."""
    return {
        key: without_settings(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in (KEY, "compression_config")
    }


def pair_scales(path: Path, settings: Any, tensors: dict[str, Tensor]) -> None:
    """Joins each fp8 tensor with its scales, as the quantization_config in `path` says."""
    rules = _block_rules(path, settings)
    for name in list(tensors):
        tensor = tensors.get(name)
        if not tensor or not tensor.holds_codes:
            continue
        if tensor.scales and tensor.scaling:
            scales, suffix = tensor.scales, tensor.scaling.suffix
        else:
            suffixes = [each for each in SCALE_SUFFIXES.values() if name + each in tensors]
            if len(suffixes) != 1:
                names = [repr(name + each) for each in SCALE_SUFFIXES.values()]
                fault = f"no scales called {' or '.join(names)}"
                if suffixes:
                    fault = f"two sets of scales, {' and '.join(names)}"
                raise bad_file(
                    tensor.data.path,
                    f"fp8 tensor {name!r} has {fault}. {OTHER_LIBRARY}. {BARE_CODES}",
                )
            scales, suffix = tensors.pop(name + suffixes[0]).data, suffixes[0]
        shape, blocks = tensor.data.shape, [rule(tensor.data.shape) for rule in rules]
        fitting = [block for block in blocks if scales_fit(tensor.data, scales, block)]
        if len({tuple(map(min, shape, full_block(shape, block))) for block in fitting}) > 1:
            raise bad_file(path, f"several of its blocks fit the scales of {name!r}")
        original = tensor.scaling.original if tensor.scaling else None
        block, is_ours = (fitting or blocks)[0], tensor.is_ours
        tensors[name] = paired(name, tensor.data, scales, block, suffix, original, is_ours=is_ours)


def unknown_settings(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Those of a known layout that pairing takes no notice of, though they may matter."""
    for key, value in settings.items():
        if key == "config_groups" and isinstance(value, dict):
            for name, group in value.items():
                if isinstance(group, dict):
                    yield from unknown_settings(group, f"{prefix}{key}.{name}.")
        elif key == "weights" and prefix and isinstance(value, dict):
            yield from unknown_settings(value, f"{prefix}{key}.")
        elif not (_ANY_VALUE.fullmatch(key) or value in _CHOICES.get(key, ())):
            is_off = not value and type(value) is not int  # 0 may be an axis
            if not is_off:
                yield prefix + key, value


def _by_row(shape: Shape) -> Shape:
    return block_keeping(shape)[-1:]


def _given(block: Shape, shape: Shape) -> Shape:
    return block


def _block_rules(path: Path, settings: Any) -> list[_BlockRule]:
    match settings:
        case {"quant_method": "fp8"} if settings.get("weight_block_size") is None:
            return [block_keeping, _by_row]
        case {"quant_method": "fp8", "weight_block_size": [*block]} if are_counts(block, least=1):
            return [partial(_given, tuple(block))]
        case {"quant_method": "compressed-tensors", "config_groups": dict(groups)} if groups:
            sparsity = settings.get("sparsity_config") or {"format": "dense"}
            is_dense = isinstance(sparsity, dict) and sparsity.get("format") == "dense"
            if settings.get("transform_config") or not is_dense:
                key = "transform_config" if is_dense else "sparsity_config"
                raise bad_file(
                    path,
                    f"it has a {key}, and weights that are rotated or stored sparse are not "
                    f"supported. {OTHER_LIBRARY}",
                )
            return [_rule_of_group(path, name, group) for name, group in groups.items()]
        case {"quant_method": str(method)} if method not in ("fp8", "compressed-tensors"):
            raise bad_file(
                path,
                f"the model is quantized with {method!r}, a quant_method that is not supported. "
                + OTHER_LIBRARY,
            )
    raise bad_file(path, f"its {KEY} does not describe either fp8 layout. {OTHER_LIBRARY}")


def _rule_of_group(path: Path, name: str, group: Any) -> _BlockRule:
    match group:
        case {"weights": {"type": "float", "num_bits": 8} as weights}:
            is_plain = weights.get("symmetric", True) and weights.get("actorder") != "group"
            match weights if is_plain else None:
                case {"strategy": "tensor"}:
                    return block_keeping
                case {"strategy": "channel"}:
                    return _by_row
                case {"strategy": "group", "group_size": size} if are_counts([size], least=1):
                    return partial(_given, (size,))
                case {"strategy": "block", "block_structure": [*block]} if are_counts(
                    block, least=1
                ):
                    return partial(_given, tuple(block))
    raise bad_file(
        path,
        f"in config_groups, {name!r} is not symmetric fp8 with scales by tensor, channel, group "
        f"or block. {OTHER_LIBRARY}",
    )
