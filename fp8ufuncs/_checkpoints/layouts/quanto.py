"""optimum-quanto's layout, in which a side file gives the types of each layer."""

from ..._scaled.blocks import BY_ROW, Shape
from .record import E4M3, Clues, Description, Layout, Use, Weight, check_keys, name_in

_FORMATS = {
    "qfloat8": E4M3,
    "qfloat8_e4m3fn": E4M3,
    "qfloat8_e4m3fnuz": ("e4m3fnuz",),
    "qfloat8_e5m2": ("e5m2",),
}


def _read(clues: Clues) -> Description | None:
    if not (layers := clues.side_file):
        return None
    weights = {}
    for layer, types in layers.items():
        if not isinstance(types, dict):
            raise ValueError(f"the entry {layer!r} is not a JSON object")
        check_keys(types, ("weights", "activations"), f"the entry {layer!r}")
        if (found := str(types.get("weights"))) == "none":  # a norm, with quantized activations
            continue
        if found not in _FORMATS:
            raise ValueError(f"the weights of {layer!r} are {found!r:.80}, which is not supported")
        name = name_in(layer, "weight")
        weights[f"{name}._data"] = Weight([f"{name}._scale"], [BY_ROW], _FORMATS[found], name)

    def weight_of(name: str, shape: Shape) -> Weight | None:
        return weights.get(name)

    def inputs_of(layer: str) -> Use:
        formats = _FORMATS.get(str(layers.get(layer, {}).get("activations")))
        return Use.STATIC if formats == E4M3 else Use.NOT_E4M3

    return Description(weight_of, inputs_of, listed=weights, layers=layers)


LAYOUT = Layout(
    "quanto",
    _read,
    needs_config=False,
    side_file="quanto_qmap.json",
    weight_scales=("weight._scale",),
)
