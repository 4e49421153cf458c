"""DeepSeek-V3's layout and its variants, with a scale for each block."""

from ..._io.errors import are_counts
from ..._scaled.blocks import Blocking, Shape
from ..._scaled.named import MXFP4
from ..model_types import LOST_IN_FINE_GRAINED
from . import per_tensor
from .record import (
    E4M3,
    Clues,
    Contents,
    Description,
    Group,
    Layout,
    PackedWeight,
    Settings,
    Weight,
    is_matrix_block,
    layer_of,
    name_in,
)


def _read(clues: Clues) -> Description | None:
    settings = clues.settings
    if not are_counts(block := settings.get("weight_block_size"), least=1):
        return None
    blockings = [Blocking(sizes=tuple(block or ()))]

    def weight_of(name: str, shape: Shape) -> Weight:
        weight = per_tensor.weight_in(settings, name, blockings)
        if settings["quant_method"] == "mxfp8":
            weight = weight._replace(powers="required")
        if (layer := layer_of(name)) is not None:
            weight = weight._replace(other_scales=[name_in(layer, "scale")])  # as in DeepSeek-V4
        return weight

    has_fp4_experts = "fp4" in (each.get("expert_dtype") for each in (settings, clues.config))
    return Description(
        weight_of,
        lambda layer: per_tensor.inputs_in(settings),
        settings=settings,
        packed_of=_fp4_expert if has_fp4_experts else None,
        loads_unpaired=True,
    )


def _fp4_expert(name: str) -> PackedWeight | None:
    """DeepSeek-V4's experts are MXFP4, whatever `weight_block_size` says of the other weights."""
    if (layer := layer_of(name)) is None or "experts" not in layer:
        return None
    scales = [name_in(layer, leaf) for leaf in ("weight_scale_inv", "scale")]
    return PackedWeight(name, name, scales, [MXFP4])


def _write_config(contents: Contents) -> Settings:
    [group] = contents.groups
    assert group.blocking
    return {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": group.activations,
        "weight_block_size": group.blocking.sizes,
        "modules_to_not_convert": contents.kept + contents.kept_experts,
    }


def _reason_to_refuse(group: Group) -> str | None:
    if group.activations != "dynamic":
        return "the fine-grained layout always has dynamic activations: leave out --activations"
    if not is_matrix_block(group.blocking):
        return (
            "the fine-grained layout needs blocks of rows and columns: leave out --scale, or use "
            "--scale block:ROWSxCOLUMNS"
        )
    return None


LAYOUT = Layout(
    "fine-grained",
    _read,
    methods=("fp8", "mxfp8"),
    input_scales=per_tensor.LAYOUT.input_scales,
    cache_scales=per_tensor.LAYOUT.cache_scales,
    is_lenient=True,
    write_config=_write_config,
    reason_to_refuse=_reason_to_refuse,
    scale_suffix="_scale_inv",
    formats=E4M3,
    default_blocking=Blocking(sizes=(128, 128)),
    allows_partial_blocks=False,
    misread_model_types=LOST_IN_FINE_GRAINED,
)
