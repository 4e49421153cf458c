"""The compressed-tensors library's layout, in which each group of layers has its own blocks."""

from typing import Any

from ..._io.errors import are_counts
from ..._scaled.blocks import BY_CHANNEL, BY_ROW, BY_TENSOR, Blocking
from ..._scaled.scheme import Scheme
from ..layers import patterns_for
from ..model_types import LOST_IN_COMPRESSED_TENSORS, RENAMED_LAYERS
from .record import OTHER_WAY, USUAL_SUFFIXES, Layout, Settings, is_matrix_block

_STRATEGIES = {BY_ROW: "channel", BY_TENSOR: "tensor"}  # a matrix's rows are its channels


def _read_config(settings: Settings) -> list[Blocking] | None:
    if not (groups := settings.get("config_groups")) or not isinstance(groups, dict):
        return None
    sparsity = settings.get("sparsity_config") or {"format": "dense"}
    is_dense = isinstance(sparsity, dict) and sparsity.get("format") == "dense"
    if settings.get("transform_config") or not is_dense:
        key = "transform_config" if is_dense else "sparsity_config"
        raise ValueError(
            f"it has a {key}, and weights that are rotated or stored sparse are not supported"
        )
    return [_blocking_of(name, group) for name, group in groups.items()]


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
        "or block"
    )


def _write_config(scheme: Scheme, kept: list[str], quantized: list[str]) -> Settings:
    assert scheme.blocking
    weights: Settings = {"num_bits": 8, "type": "float", "symmetric": True, "dynamic": False}
    weights["strategy"] = _STRATEGIES.get(scheme.blocking, "block")
    if scheme.blocking.sizes:
        weights["block_structure"] = scheme.blocking.sizes
    return {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "quantization_status": "compressed",
        "ignore": kept + [f"re:{each}" for each in patterns_for(kept, quantized)],
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }


def _reason_to_refuse(blocking: Blocking | None) -> str | None:
    is_fit = blocking in _STRATEGIES or is_matrix_block(blocking)
    return (
        None if is_fit else f"loaders need --scale row, tensor or block:ROWSxCOLUMNS. {OTHER_WAY}"
    )


LAYOUT = Layout(
    "compressed-tensors",
    "compressed-tensors",
    "_scale",
    _read_config,
    accepted_suffixes=USUAL_SUFFIXES,
    write_config=_write_config,
    reason_to_refuse=_reason_to_refuse,
    misread_model_types=LOST_IN_COMPRESSED_TENSORS,
    renamed_model_types=RENAMED_LAYERS,
)
