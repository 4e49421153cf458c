"""AMD Quark's layout, in which entries named by globs override a global one."""

from fnmatch import fnmatchcase
from typing import Any

from ..._scaled.blocks import BY_ROW, BY_TENSOR, Blocking
from .record import (
    CACHE_SCALES_OF_OUTPUTS,
    Clues,
    Description,
    Layout,
    Settings,
    Use,
    Weight,
    by_layer,
    check_keys,
    name_in,
)

_ENTRY_KEYS = ("weight", "input_tensors", "output_tensors", "target_device")
# The first three are checked below. The others say only how the scales were found.
_WEIGHT_KEYS = (
    *("dtype", "qscheme", "ch_axis", "symmetric", "round_method", "scale_type", "observer_cls"),
    *("zero_point_type", "scale_calculation_mode", "enable_buffer_reuse", "max_input_numel"),
)
_EXPORT_KEYS = ("weight_format", "pack_method", "kv_cache_group", "min_kv_scale")


def _blocking_of(name: str, entry: Any) -> Blocking | None:
    """Which items share a scale in the entry's weights, or None if those are not quantized."""
    if not isinstance(entry, dict):
        raise ValueError(f"Quark's entry {name!r} is not a JSON object")
    check_keys(entry, _ENTRY_KEYS, f"Quark's entry {name!r}")
    if (weight := entry.get("weight")) is None:
        return None
    given: Settings = weight if isinstance(weight, dict) else {}
    match found := {key: given.get(key) for key in ("dtype", "qscheme", "ch_axis")}:
        case {"dtype": "fp8_e4m3", "qscheme": "per_tensor"}:
            blocking = BY_TENSOR
        # With the axis 1, a square weight's scales would look like those of its rows.
        case {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 0}:
            blocking = BY_ROW
        case _:
            raise ValueError(
                f"the weights of Quark's entry {name!r} are {found!r:.120}, and only fp8_e4m3 "
                "that is per_tensor, or per_channel with ch_axis 0, is supported"
            )
    check_keys(given, _WEIGHT_KEYS, f"the weight of Quark's entry {name!r}")
    return blocking


def _use_of(entry: Settings, key: str) -> Use:
    if not (found := entry.get(key)):
        return Use.UNSTATED
    if not isinstance(found, dict) or found.get("dtype") != "fp8_e4m3":
        return Use.NOT_E4M3
    return Use.DYNAMIC if found.get("is_dynamic") else Use.STATIC


def _read(clues: Clues) -> Description:
    settings = clues.settings
    export, overrides = settings.get("export"), settings.get("layer_quant_config") or {}
    found = export.get("weight_format") if isinstance(export, dict) else None
    if not isinstance(export, dict) or found != "real_quantized":
        raise ValueError(f"Quark's export.weight_format is {found!r:.80}, not 'real_quantized'")
    check_keys(export, (*_EXPORT_KEYS, "weight_merge_groups"), "Quark's export")
    if not isinstance(overrides, dict):
        raise ValueError("Quark's layer_quant_config is not a JSON object")
    entries: Settings = overrides | {(usual := "global_quant_config"): settings.get(usual)}
    blockings = {name: _blocking_of(name, entry) for name, entry in entries.items()}

    def entry_for(layer: str) -> str:
        return next((glob for glob in overrides if fnmatchcase(layer, glob)), usual)

    def weight_of(layer: str) -> Weight | None:
        blocking = blockings[entry_for(layer)]
        return None if blocking is None else Weight([name_in(layer, "weight_scale")], [blocking])

    outputs = {_use_of(entry, "output_tensors") for entry in entries.values()}
    return Description(
        by_layer(weight_of),
        lambda layer: _use_of(entries[entry_for(layer)], "input_tensors"),
        Use.NOT_E4M3 if Use.NOT_E4M3 in outputs else Use.UNSTATED,
        settings,
    )


LAYOUT = Layout(
    "quark",
    _read,
    methods=("quark",),
    own_settings=(
        *("global_quant_config", "layer_quant_config", "export", "quant_mode"),
        *("softmax_quant_spec", "pack_method"),
    ),
    cache_scales=CACHE_SCALES_OF_OUTPUTS,
)
