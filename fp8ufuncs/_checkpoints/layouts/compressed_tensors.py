"""The compressed-tensors library's layout, in which each group of layers has its own blocks."""

import re
from typing import Any

from ..._io.errors import are_counts
from ..._scaled.blocks import BY_CHANNEL, BY_ROW, BY_TENSOR, Blocking, Shape
from ..._scaled.named import MXFP4, MXFP6, MXFP8, NVFP4, NamedScheme
from ..layers import exact_patterns, patterns_for, special_role
from ..model_types import LOST_IN_COMPRESSED_TENSORS, RENAMED_LAYERS
from .record import (
    CACHE_SCALES,
    CACHE_SCALES_OF_OUTPUTS,
    OTHER_WAY,
    USUAL_SUFFIXES,
    Clues,
    Contents,
    Description,
    Group,
    Layout,
    PackedWeight,
    Settings,
    Use,
    Weight,
    is_matrix_block,
    layer_of,
    name_in,
)

_FP8 = {"num_bits": 8, "type": "float", "symmetric": True}
_STATIC_BY_TENSOR = _FP8 | {"dynamic": False, "strategy": "tensor"}
_MX = {"strategy": "group", "group_size": 32, "scale_dtype": "torch.uint8"}
_TWO_LEVEL = {"strategy": "tensor_group", "group_size": 16, "scale_dtype": "torch.float8_e4m3fn"}
# The `format` of each named scheme, and the settings of its weights.
_SCHEMES: dict[NamedScheme, tuple[str, Settings]] = {
    MXFP8: ("mxfp8-quantized", _FP8 | _MX),
    MXFP6: ("mxfp6-pack-quantized", _FP8 | _MX | {"num_bits": 6}),
    MXFP4: ("mxfp4-pack-quantized", _FP8 | _MX | {"num_bits": 4}),
    NVFP4: ("nvfp4-pack-quantized", _FP8 | _TWO_LEVEL | {"num_bits": 4}),
}
_PACKED_FORMATS = {name: each for each, (name, _) in _SCHEMES.items() if each.format.is_narrow}
# The strategy of the weights, and the one that servers need the activations to have beside it.
_STRATEGIES = {BY_ROW: ("channel", "token"), BY_TENSOR: ("tensor", "tensor")}


def _read(clues: Clues) -> Description | None:
    settings = clues.settings
    if not (groups := settings.get("config_groups")) or not isinstance(groups, dict):
        return None
    sparsity = settings.get("sparsity_config") or {"format": "dense"}
    is_dense = isinstance(sparsity, dict) and sparsity.get("format") == "dense"
    if settings.get("transform_config") or not is_dense:
        key = "transform_config" if is_dense else "sparsity_config"
        raise ValueError(
            f"it has a {key}, and weights that are rotated or stored sparse are not supported"
        )
    # A group for attention has activations alone.
    groups = {name: each for name, each in groups.items() if not _has_no_weights(each)} or groups
    schemes = {name: _packed_scheme_of(name, each, settings) for name, each in groups.items()}
    packed = [groups[name] for name in groups if schemes[name]]
    groups = {name: each for name, each in groups.items() if not schemes[name]}
    blockings = [_blocking_of(name, group) for name, group in groups.items()]
    has_mx = any(
        each["weights"].get("scale_dtype") == _MX["scale_dtype"]
        or (each.get("format") or settings.get("format")) == _SCHEMES[MXFP8][0]
        for each in groups.values()
    )
    inputs = _common_use({_use_of(each.get("input_activations")) for each in groups.values()})
    inputs_of_packed = _common_use(set(map(_use_beside_packed, packed)))
    found = list(dict.fromkeys(filter(None, schemes.values())))
    names = {*clues.tensors} if packed else set()

    def weight_of(name: str, shape: Shape) -> Weight | None:
        scales = [name + suffix for suffix in USUAL_SUFFIXES]
        weight = Weight(scales, blockings, None, powers="allowed" if has_mx else "unstated")
        return weight if blockings else None

    def packed_of(name: str) -> PackedWeight | None:
        if layer_of(name, "weight_packed") is None:
            return None
        return _packed_weight(name.removesuffix("_packed"))._replace(schemes=found)

    def inputs_of(layer: str) -> Use:
        return inputs_of_packed if name_in(layer, "weight_packed") in names else inputs

    cache = _use_of(settings.get("kv_cache_scheme"))
    older = {} if cache is Use.UNSTATED else CACHE_SCALES_OF_OUTPUTS  # as early versions name them
    return Description(
        weight_of,
        inputs_of,
        cache,
        settings,
        cache_scales=older,
        packed_of=packed_of if packed else None,
    )


def _common_use(uses: set[Use]) -> Use:
    if Use.NOT_E4M3 in uses:  # we do not know each layer's group, so this may apply to any
        return Use.NOT_E4M3
    return uses.pop() if len(uses) == 1 else Use.UNSTATED


def _packed_weight(name: str) -> PackedWeight:
    parts = f"{name}_packed", [f"{name}_scale"], list(_PACKED_FORMATS.values())
    return PackedWeight(name, *parts, f"{name}_global_scale", is_inverse=True)


def _packed_scheme_of(name: str, group: Any, settings: Settings) -> NamedScheme | None:
    match group:
        case {"weights": {"type": "float", "num_bits": 4 | 6} as weights}:
            stated = _PACKED_FORMATS.get(str(group.get("format") or settings.get("format")))
        case _:
            return None
    given = {key: value for key, value in weights.items() if value is not None}
    for scheme in [stated] if stated else _PACKED_FORMATS.values():
        usual = _SCHEMES[scheme][1]  # older versions leave out the type of the scales
        found = {"symmetric": True, "scale_dtype": usual["scale_dtype"]} | given
        if all(found.get(k) == v for k, v in usual.items()) and found.get("actorder") != "group":
            return scheme
    choices = [each.name for each in _PACKED_FORMATS.values()]
    raise ValueError(
        f"in config_groups, the weights of {name!r} have {weights['num_bits']} bits, but are not "
        + (f"{stated.name}, as their format says" if stated else f"one of {', '.join(choices)}")
    )


def _use_beside_packed(group: Settings) -> Use:
    if not isinstance(activations := group.get("input_activations"), dict):
        return Use.NOT_E4M3
    if activations.get("strategy") == _TWO_LEVEL["strategy"]:
        return Use.TWO_LEVEL
    return Use.DYNAMIC if activations.get("dynamic") else Use.NOT_E4M3


def _has_no_weights(group: Any) -> bool:
    return isinstance(group, dict) and group.get("weights") is None


def _blocking_of(name: str, group: Any) -> Blocking:
    match group:
        case {"weights": {"type": "float", "num_bits": 8} as weights}:
            is_plain = weights.get("symmetric", True) and weights.get("actorder") != "group"
            match weights if is_plain else None:
                case {"strategy": "tensor"}:
                    return BY_TENSOR
                case {"strategy": "channel"}:
                    return BY_CHANNEL
                case {"strategy": "group", "group_size": size} if are_counts([size], least=1):
                    return Blocking(sizes=(size,))
                case {"strategy": "block", "block_structure": sizes} if are_counts(sizes, least=1):
                    return Blocking(sizes=tuple(sizes))
    raise ValueError(
        f"in config_groups, {name!r} is not symmetric fp8 with scales by tensor, channel, group "
        "or block, and is not MXFP4, MXFP6 or NVFP4"
    )


def _use_of(activations: Any) -> Use:
    if not isinstance(activations, dict):
        return Use.UNSTATED
    if any(activations.get(key, value) != value for key, value in _FP8.items()):
        return Use.NOT_E4M3
    return Use.DYNAMIC if activations.get("dynamic") else Use.STATIC


def _strategies(group: Group) -> tuple[Settings, Settings]:
    """The config's settings for the group's weights, and for its activations if dynamic."""
    if group.scheme:
        return _SCHEMES[group.scheme][1], _SCHEMES[group.scheme][1]
    assert group.blocking
    if names := _STRATEGIES.get(group.blocking):
        return {"strategy": names[0]}, {"strategy": names[1]}
    block = group.blocking.sizes
    assert isinstance(block, tuple)
    weights = {"strategy": "block", "block_structure": block}
    return weights, {"strategy": "group", "group_size": block[1]}


def _group_config(group: Group, targets: list[str]) -> Settings:
    weights, dynamic = _strategies(group)
    config: Settings = {"targets": targets, "weights": _FP8 | {"dynamic": False} | weights}
    activations = {"dynamic": _FP8 | {"dynamic": True} | dynamic, "static": _STATIC_BY_TENSOR}
    if group.scheme and group.scheme.has_tensor_scale:  # only the tensor scale is then static
        activations["static"] = activations["dynamic"] | {"dynamic": "local"}
    if group.activations in activations:
        config["input_activations"] = activations[group.activations]
    return config


def _experts_patterns(kept_experts: list[str], quantized: list[str]) -> list[str]:
    """Patterns for `ignore`. Servers look up each expert's layers, even if those are stacked."""
    if not kept_experts:
        return []
    if not any(re.match(every := r"(.*\.)?experts\.", layer) for layer in quantized):
        return [every]
    return [pattern.removesuffix("$") + r"\." for pattern in exact_patterns(kept_experts)]


def _write_config(contents: Contents) -> Settings:
    (first, usual), *others = contents.groups.items()
    quantized = [layer for layers in contents.groups.values() for layer in layers]
    # Servers do not count a head as a Linear, so one that is quantized must be named.
    heads = [layer for layer in usual if special_role(layer) == "head"]
    groups = [_group_config(first, ["Linear", *_as_targets(exact_patterns(heads))])]
    groups += [_group_config(each, _as_targets(exact_patterns(layers))) for each, layers in others]
    ignored = patterns_for(contents.kept, quantized)
    ignored += _experts_patterns(contents.kept_experts, quantized)
    return {
        "quant_method": "compressed-tensors",
        "format": _SCHEMES[first.scheme][0] if first.scheme else "float-quantized",
        "quantization_status": "compressed",
        # Without this, transformers expands the weights on the first call of the whole model,
        # which sentence-transformers and an encoder-decoder's `generate` never make.
        "dequantize": True,
        "ignore": contents.kept + _as_targets(ignored),
        "config_groups": {f"group_{index}": each for index, each in enumerate(groups)},
    } | ({"kv_cache_scheme": _STATIC_BY_TENSOR} if contents.has_cache_scales else {})


def _as_targets(patterns: list[str]) -> list[str]:
    return [f"re:{each}" for each in patterns]


def _reason_to_refuse(group: Group) -> str | None:
    if group.scheme and group.scheme.has_tensor_scale and group.activations == "dynamic":
        return (
            f"{group.scheme.name} activations need a tensor scale from calibration data, so they "
            "cannot be dynamic: leave out --activations"
        )
    if group.scheme or group.blocking in _STRATEGIES or is_matrix_block(group.blocking):
        return None
    return (
        "a model with this choice of scales could not be loaded: loaders need --scale row, tensor "
        f"or block:ROWSxCOLUMNS, or --format mxfp8. {OTHER_WAY}"
    )


LAYOUT = Layout(
    "compressed-tensors",
    _read,
    methods=("compressed-tensors",),
    inverse_input_scale="input_global_scale",
    cache_scales=CACHE_SCALES,
    is_lenient=True,
    write_config=_write_config,
    reason_to_refuse=_reason_to_refuse,
    schemes=list(_SCHEMES),
    packed_weight=_packed_weight,
    takes_other_layouts=True,
    loads_blocks_of_experts=False,
    faults_with_experts={
        MXFP8: "raises an error for them",
        NVFP4: "silently drops their tensor scales, which makes them thousands of times too large",
    },
    misread_model_types=LOST_IN_COMPRESSED_TENSORS,
    renamed_model_types=RENAMED_LAYERS,
)
