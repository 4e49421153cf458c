"""The two ways in which a model's config.json describes fp8 weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from .._core.catalogue import format_of
from .._scaled.blocks import Shape, block_keeping, full_block
from .problems import are_counts, bad_file
from .stored import Tensor, paired, scales_fit

COMPRESSED_TENSORS, FINE_GRAINED = "compressed-tensors", "fine-grained"
SCALE_SUFFIXES = {COMPRESSED_TENSORS: "_scale", FINE_GRAINED: "_scale_inv"}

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


def pair_scales(path: Path, settings: Any, tensors: dict[str, Tensor]) -> None:
    """Joins each fp8 tensor with its scales, as the quantization_config in `path` says."""
    rules = _block_rules(path, settings)
    for name in list(tensors):
        tensor = tensors.get(name)
        if not tensor or not (row := format_of(tensor.data.dtype)) or not row.signed:
            continue
        if tensor.scales and tensor.scaling:
            scales, suffix = tensor.scales, tensor.scaling.suffix
        else:
            suffixes = [each for each in SCALE_SUFFIXES.values() if name + each in tensors]
            if len(suffixes) != 1:
                fault = "two sets of scales" if suffixes else "no scales"
                raise bad_file(tensor.data.path, f"fp8 tensor {name!r} has {fault}")
            scales, suffix = tensors.pop(name + suffixes[0]).data, suffixes[0]
        shape, blocks = tensor.data.shape, [rule(tensor.data.shape) for rule in rules]
        fitting = [block for block in blocks if scales_fit(tensor.data, scales, block)]
        if len({tuple(map(min, shape, full_block(shape, block))) for block in fitting}) > 1:
            raise bad_file(path, f"several of its blocks fit the scales of {name!r}")
        original = tensor.scaling.original if tensor.scaling else None
        tensors[name] = paired(name, tensor.data, scales, (fitting or blocks)[0], suffix, original)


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
                raise bad_file(path, "weights that are rotated or stored sparse are not supported")
            return [_rule_of_group(path, name, group) for name, group in groups.items()]
        case {"quant_method": str(method)} if method not in ("fp8", "compressed-tensors"):
            raise bad_file(
                path, f"the model is quantized with {method!r}: start from its original weights"
            )
    raise bad_file(path, "its quantization_config does not describe either fp8 layout")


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
        path, f"{name!r} is not symmetric fp8 with scales by tensor, channel, group or block"
    )
