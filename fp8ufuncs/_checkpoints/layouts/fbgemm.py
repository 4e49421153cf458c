"""FBGEMM's layout, as in Llama 3.1 405B, with a scale for each row."""

from ..._scaled.blocks import BY_ROW
from .record import Clues, Description, Layout, Use, Weight, by_layer, name_in


def _read(clues: Clues) -> Description:
    weight_of = by_layer(lambda layer: Weight([name_in(layer, "weight_scale")], [BY_ROW]))
    return Description(weight_of, lambda layer: Use.DYNAMIC, settings=clues.settings)


LAYOUT = Layout("fbgemm", _read, methods=("fbgemm_fp8",))
