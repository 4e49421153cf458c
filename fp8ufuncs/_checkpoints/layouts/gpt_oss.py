"""OpenAI's layout for gpt-oss, in which the stacked experts alone are MXFP4."""

import re

from ..._scaled.named import MXFP4
from .record import Clues, Contents, Description, Group, Layout, PackedWeight, Settings, Use

_STACK = re.compile(r"(.*\.)?mlp\.experts\.(gate_up_proj|down_proj)")


def _packed_weight(name: str) -> PackedWeight:
    """A plain model has each expert's matrix transposed."""
    codes, scales = f"{name}_blocks", [f"{name}_scales"]
    return PackedWeight(name, codes, scales, [MXFP4], is_swapped=True, has_axis_of_blocks=True)


def _packed_of(codes: str) -> PackedWeight | None:
    name = codes.removesuffix("_blocks")
    return _packed_weight(name) if name != codes and _STACK.fullmatch(name) else None


def _read(clues: Clues) -> Description:
    return Description(
        lambda name, shape: None,
        lambda layer: Use.NOT_E4M3,
        settings=clues.settings,
        packed_of=_packed_of,
    )


def _write_config(contents: Contents) -> Settings:
    return {"quant_method": "mxfp4", "modules_to_not_convert": contents.kept}


def _reason_to_refuse(group: Group) -> str | None:
    if group.activations != "none":
        return "the gpt-oss layout says nothing of activations: leave out --activations"
    return None


LAYOUT = Layout(
    "gpt-oss",
    _read,
    methods=("mxfp4",),
    write_config=_write_config,
    reason_to_refuse=_reason_to_refuse,
    formats=(),
    schemes=[MXFP4],
    packed_weight=_packed_weight,
    own_model_types=("gpt_oss",),
    stacks=_STACK,
)
