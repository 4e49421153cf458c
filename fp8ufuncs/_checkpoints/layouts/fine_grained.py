"""DeepSeek-V3's layout. It is written with a scale for each block, and read without blocks too."""

from ..._io.errors import are_counts
from ..._scaled.blocks import BY_CHANNEL, BY_TENSOR, Blocking
from ..._scaled.scheme import Scheme
from ..model_types import LOST_IN_FINE_GRAINED
from .record import USUAL_SUFFIXES, Layout, Settings, is_matrix_block


def _read_config(settings: Settings) -> list[Blocking] | None:
    if (block := settings.get("weight_block_size")) is None:
        return [BY_TENSOR, BY_CHANNEL]
    return [Blocking(sizes=tuple(block))] if are_counts(block, least=1) else None


def _write_config(scheme: Scheme, kept: list[str], quantized: list[str]) -> Settings:
    return {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": "dynamic",
        "weight_block_size": scheme.blocking and scheme.blocking.sizes,
        "modules_to_not_convert": kept,
    }


def _reason_to_refuse(blocking: Blocking | None) -> str | None:
    is_fit = is_matrix_block(blocking)
    return None if is_fit else "the fine-grained layout needs blocks: leave out --scale"


LAYOUT = Layout(
    "fine-grained",
    "fp8",
    "_scale_inv",
    _read_config,
    accepted_suffixes=USUAL_SUFFIXES,
    write_config=_write_config,
    reason_to_refuse=_reason_to_refuse,
    formats=("e4m3fn", "e4m3fnuz"),
    default_blocking=Blocking(sizes=(128, 128)),
    allows_partial_blocks=False,
    misread_model_types=LOST_IN_FINE_GRAINED,
)
