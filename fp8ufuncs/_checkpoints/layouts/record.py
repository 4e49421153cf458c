"""What each layout says of itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..._scaled.blocks import BY_ROW, Blocking
from ..._scaled.scheme import Scheme
from ..model_types import LOST_IN_EVERY_LAYOUT

Settings: TypeAlias = dict[str, Any]  # a quantization_config
USUAL_SUFFIXES = ("_scale", "_scale_inv")
OTHER_WAY = "To shrink it for storage alone, give its .safetensors files one at a time"


@dataclass(frozen=True)
class Layout:
    name: str
    method: str  # its `quant_method`
    scale_suffix: str  # after the name of a weight
    # The blockings that the settings allow, or None if they are not this layout's.
    # A ValueError gives the reason to refuse them.
    read_config: Callable[[Settings], list[Blocking] | None]
    accepted_suffixes: Sequence[str] = ()  # where files have others than `scale_suffix` too
    own_settings: Sequence[str] = ()  # the keys that it takes into account, besides the usual ones

    # The rest is for a layout that we write. This takes the layers that are kept, and the others.
    write_config: Callable[[Scheme, list[str], list[str]], Settings] | None = None
    reason_to_refuse: Callable[[Blocking | None], str | None] | None = None
    formats: Sequence[str] = ("e4m3fn",)
    default_blocking: Blocking = BY_ROW
    allows_partial_blocks: bool = True
    misread_model_types: Sequence[str] = LOST_IN_EVERY_LAYOUT  # transformers loses their scales
    renamed_model_types: Sequence[str] = ()  # it would take their kept layers for quantized ones


def is_matrix_block(blocking: Blocking | None) -> bool:
    return bool(blocking and isinstance(blocking.sizes, tuple) and len(blocking.sizes) == 2)
