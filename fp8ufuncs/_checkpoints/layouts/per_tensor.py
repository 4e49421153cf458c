"""The method `fp8` with no blocks. A weight has one scale, or one for each row or each expert."""

from collections.abc import Sequence

from ..._scaled.blocks import BY_CHANNEL, BY_ROW, BY_TENSOR, Blocking, Shape
from .record import (
    CACHE_SCALES,
    CACHE_SCALES_OF_OUTPUTS,
    USUAL_SUFFIXES,
    Clues,
    Description,
    Layout,
    Settings,
    Use,
    Weight,
)

_USES = {"static": Use.STATIC, "dynamic": Use.DYNAMIC}


def weight_in(settings: Settings, name: str, blockings: Sequence[Blocking]) -> Weight:
    """This and `inputs_in` serve the fine-grained layout too."""
    has_powers = settings.get("scale_fmt") == "ue8m0"
    scales = [name + suffix for suffix in USUAL_SUFFIXES]
    return Weight(scales, blockings, None, powers="allowed" if has_powers else "unstated")


def inputs_in(settings: Settings) -> Use:
    return _USES.get(str(settings.get("activation_scheme")), Use.UNSTATED)


def _read(clues: Clues) -> Description | None:
    settings = clues.settings
    if settings.get("weight_block_size") is not None:
        return None

    def weight_of(name: str, shape: Shape) -> Weight:
        # The first axis of stacked experts counts the experts.
        return weight_in(settings, name, [BY_TENSOR, BY_CHANNEL, BY_ROW])

    return Description(weight_of, lambda layer: inputs_in(settings), settings=settings)


LAYOUT = Layout(
    "fp8",
    _read,
    methods=("fp8",),
    input_scales=("input_scale", "activation_scale"),
    cache_scales=CACHE_SCALES | CACHE_SCALES_OF_OUTPUTS,
    is_lenient=True,
)
