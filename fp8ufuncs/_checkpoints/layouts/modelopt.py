"""NVIDIA ModelOpt's layout, which config.json or hf_quant_config.json describes, or both."""

from ..._io.errors import are_counts
from ..._scaled.blocks import BY_ROW, BY_TENSOR, Blocking
from .record import (
    CACHE_SCALES,
    MX_BLOCKING,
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


def _settings_in(clues: Clues) -> Settings:
    """config.json wins, but only the side file may have the size of the blocks."""
    beside = clues.side_file.get("quantization")
    if not isinstance(beside, dict):
        return clues.settings
    if not clues.settings:
        check_keys(clues.side_file, ("producer", "quantization"), "it")
    is_same = clues.settings.get("quant_algo") in (None, beside.get("quant_algo"))
    return beside | clues.settings if is_same else clues.settings


def _weight_for(settings: Settings) -> Weight:
    algorithm, size = settings.get("quant_algo"), settings.get("group_size")
    if size is not None and not are_counts([size], least=1):
        raise ValueError(f"its group_size is {size!r:.80}, which is not a size")
    weights = {
        "FP8": Weight((), [BY_TENSOR]),
        "FP8_PER_CHANNEL_PER_TOKEN": Weight((), [BY_ROW]),
        "FP8_PB_WO": Weight((), [Blocking(sizes=(size or 128,) * 2)], has_spaced_axes=True),
        "MXFP8": Weight(
            (), [Blocking(sizes=(1, size)) if size else MX_BLOCKING], powers="required"
        ),
    }
    if (weight := weights.get(str(algorithm).upper())) is None:
        raise ValueError(f"ModelOpt's quant_algo {algorithm!r:.80} is not supported")
    return weight


def _read(clues: Clues) -> Description | None:
    settings = _settings_in(clues)
    if "quant_algo" not in settings and settings.get("quant_method") is None:
        return None
    weight = _weight_for(settings)
    cache = settings.get("kv_cache_quant_algo") or settings.get("kv_cache_scheme") or "FP8"
    is_fp8 = cache.get("num_bits", 8) == 8 if isinstance(cache, dict) else cache == "FP8"
    return Description(
        by_layer(lambda layer: weight._replace(scales=[name_in(layer, "weight_scale")])),
        cache=Use.UNSTATED if is_fp8 else Use.NOT_E4M3,
        settings=settings,
    )


LAYOUT = Layout(
    "modelopt",
    _read,
    methods=("modelopt", None),
    needs_config=False,
    side_file="hf_quant_config.json",
    own_settings=("quant_algo", "quant_library"),
    cache_scales=CACHE_SCALES,
)
