"""NVIDIA ModelOpt's layout, which config.json or hf_quant_config.json describes, or both."""

from collections.abc import Callable

from ..._io.errors import are_counts
from ..._scaled.blocks import BY_ROW, BY_TENSOR, Blocking
from .record import (
    CACHE_SCALES,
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

# Each takes the size of the blocks, if the description gives one.
_ALGORITHMS: dict[str, Callable[[int | None], Weight]] = {
    "FP8": lambda size: Weight((), [BY_TENSOR]),
    "FP8_PER_CHANNEL_PER_TOKEN": lambda size: Weight((), [BY_ROW]),
    "FP8_PB_WO": lambda size: Weight(
        (), [Blocking(sizes=(size or 128,) * 2)], has_spaced_axes=True
    ),
    "MXFP8": lambda size: Weight((), [Blocking(sizes=(1, size or 32))], powers="required"),
}


def _settings_in(clues: Clues) -> Settings:
    """config.json wins, but only the side file may have the size of the blocks."""
    beside = clues.side_file.get("quantization")
    if not isinstance(beside, dict):
        return clues.settings
    if not clues.settings:
        check_keys(clues.side_file, ("producer", "quantization"), "it")
    is_same = clues.settings.get("quant_algo") in (None, beside.get("quant_algo"))
    return beside | clues.settings if is_same else clues.settings


def _size_of_blocks(settings: Settings) -> int | None:
    """config_groups repeats the algorithm in the words of compressed-tensors, and must agree."""
    sizes, groups = [settings.get("group_size")], settings.get("config_groups")
    for name, group in groups.items() if isinstance(groups, dict) else ():
        if isinstance(group, dict) and isinstance(weights := group.get("weights"), dict):
            if (weights.get("num_bits", 8), weights.get("type", "float")) != (8, "float"):
                raise ValueError(f"in config_groups, the weights of {name!r} are not fp8")
            block = weights.get("block_structure")
            sizes += [weights.get("group_size"), *(block if isinstance(block, list) else [block])]
    sizes = [size for size in sizes if size is not None]
    if not are_counts(sizes, least=1) or len(set(sizes)) > 1:
        raise ValueError(f"it must give its blocks one size, not {sizes!r:.80}")
    return sizes[0] if sizes else None


def _weight_for(settings: Settings) -> Weight:
    algorithm = settings.get("quant_algo")
    if not (weight_with := _ALGORITHMS.get(str(algorithm).upper())):
        raise ValueError(f"ModelOpt's quant_algo {algorithm!r:.80} is not supported")
    return weight_with(_size_of_blocks(settings))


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
