"""Mistral's own layout, which params.json describes, with one scale for each weight."""

from ..._scaled.blocks import BY_TENSOR
from .record import Clues, Description, Layout, Use, Weight, by_layer, name_in


def _read(clues: Clues) -> Description | None:
    settings = clues.settings
    if "qformat_weight" not in settings:
        return None
    if (found := settings["qformat_weight"]) != "fp8_e4m3":
        raise ValueError(f"Mistral's qformat_weight {found!r:.80} is not supported")
    inputs = Use.DYNAMIC if settings.get("qscheme_act") == "NO_SCALES" else Use.UNSTATED
    weight_of = by_layer(lambda layer: Weight([name_in(layer, "qscale_weight")], [BY_TENSOR]))
    return Description(weight_of, lambda layer: inputs, settings=settings)


LAYOUT = Layout(
    "mistral",
    _read,
    methods=(None,),
    own_settings=("qformat_weight", "qscheme_act"),
    weight_scales=("qscale_weight",),
    input_scales=("qscale_act",),
    cache_scales={f"{part}_fake_quantizer.qscale_act": part for part in ("q", "k", "v", "kv")},
)
