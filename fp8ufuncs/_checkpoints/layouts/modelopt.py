"""NVIDIA ModelOpt's layout, which config.json or hf_quant_config.json describes, or both."""

from collections.abc import Callable

from ..._io.errors import are_counts
from ..._scaled.blocks import BY_ROW, BY_TENSOR, Blocking
from ..._scaled.named import NVFP4
from .record import (
    CACHE_SCALES,
    Clues,
    Description,
    Layout,
    PackedWeight,
    Settings,
    Use,
    Weight,
    by_layer,
    check_keys,
    layer_of,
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
# The algorithms whose weights are NVFP4, with what each says of the activations.
_PACKED_ALGORITHMS = {"NVFP4": Use.TWO_LEVEL, "W4A16_NVFP4": Use.NOT_E4M3}


def _settings_in(clues: Clues) -> Settings:
    """Merges both descriptions. config.json wins, but may lack the side file's size of block."""
    beside = clues.side_file.get("quantization")
    if not isinstance(beside, dict):
        return clues.settings
    if not clues.settings:
        check_keys(clues.side_file, ("producer", "quantization"), "it")
    is_same = clues.settings.get("quant_algo") in (None, beside.get("quant_algo"))
    return beside | clues.settings if is_same else clues.settings


def _size_of_blocks(settings: Settings, bits: int = 8) -> int | None:
    """config_groups repeats the algorithm in the words of compressed-tensors, and must agree."""
    sizes, groups = [settings.get("group_size")], settings.get("config_groups")
    for name, group in groups.items() if isinstance(groups, dict) else ():
        if isinstance(group, dict) and isinstance(weights := group.get("weights"), dict):
            if (weights.get("num_bits", bits), weights.get("type", "float")) != (bits, "float"):
                raise ValueError(f"in config_groups, the weights of {name!r} are not fp{bits}")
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
    cache = settings.get("kv_cache_quant_algo") or settings.get("kv_cache_scheme") or "FP8"
    is_fp8 = cache.get("num_bits", 8) == 8 if isinstance(cache, dict) else cache == "FP8"
    cache = Use.UNSTATED if is_fp8 else Use.NOT_E4M3
    if inputs := _PACKED_ALGORITHMS.get(str(settings.get("quant_algo")).upper()):
        if (size := _size_of_blocks(settings, NVFP4.format.bits)) not in (None, NVFP4.length):
            raise ValueError(
                f"it gives NVFP4 blocks of {size}, and those have {NVFP4.length} values"
            )
        return Description(
            lambda name, shape: None, lambda layer: inputs, cache, settings, packed_of=_packed_of
        )
    weight = _weight_for(settings)
    weight_of = by_layer(lambda layer: weight._replace(scales=[name_in(layer, "weight_scale")]))
    return Description(weight_of, cache=cache, settings=settings)


def _packed_of(name: str) -> PackedWeight | None:
    if layer_of(name) is None:
        return None
    return PackedWeight(name, name, [f"{name}_scale"], [NVFP4], f"{name}_scale_2")


LAYOUT = Layout(
    "modelopt",
    _read,
    methods=("modelopt", None),
    needs_config=False,
    side_file="hf_quant_config.json",
    own_settings=("quant_algo", "quant_library"),
    cache_scales=CACHE_SCALES,
)
