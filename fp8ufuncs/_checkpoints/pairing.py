"""Joins a model's codes with their scales, as its layout says."""

from pathlib import Path
from typing import Any

from .._io.errors import bad_file
from .._io.stored import Tensor, paired, scales_fit
from .._scaled.blocks import Blocking, full_block
from .layouts import KEY, LAYOUTS
from .layouts.record import Layout

OTHER_LIBRARY = "Convert it with the library that wrote it, or start from the original weights"
BARE_CODES = "If the codes themselves are the values, add --bare-codes"


def layout_of(path: Path, settings: Any) -> tuple[Layout, list[Blocking]]:
    """That of the quantization_config in `path`, and the blockings that it allows."""
    method = settings.get("quant_method") if isinstance(settings, dict) else None
    layouts = [layout for layout in LAYOUTS.values() if layout.method == method]
    cause = f"its {KEY} does not describe either fp8 layout"
    if isinstance(method, str) and not layouts:
        cause = f"the model is quantized with {method!r}, a quant_method that is not supported"
    try:
        for layout in layouts:
            if blockings := layout.read_config(settings):
                return layout, blockings
    except ValueError as error:
        cause = str(error)
    raise bad_file(path, f"{cause}. {OTHER_LIBRARY}")


def pair_scales(path: Path, settings: Any, tensors: dict[str, Tensor]) -> None:
    """Joins each fp8 tensor with its scales, as the quantization_config in `path` says."""
    layout, blockings = layout_of(path, settings)
    accepted = layout.accepted_suffixes or [layout.scale_suffix]
    for name in list(tensors):
        tensor = tensors.get(name)
        if not tensor or not tensor.holds_codes:
            continue
        if tensor.scales and tensor.scaling:
            scales, suffix = tensor.scales, tensor.scaling.suffix
        else:
            suffixes = [each for each in accepted if name + each in tensors]
            if len(suffixes) != 1:
                names = [repr(name + each) for each in accepted]
                fault = f"no scales called {' or '.join(names)}"
                if suffixes:
                    fault = f"two sets of scales, {' and '.join(names)}"
                raise bad_file(
                    tensor.data.path,
                    f"fp8 tensor {name!r} has {fault}. {OTHER_LIBRARY}. {BARE_CODES}",
                )
            scales, suffix = tensors.pop(name + suffixes[0]).data, suffixes[0]
        shape = tensor.data.shape
        blocks = [blocking.trailing_sizes(shape) for blocking in blockings]
        fitting = [block for block in blocks if scales_fit(tensor.data, scales, block)]
        if len({tuple(map(min, shape, full_block(shape, block))) for block in fitting}) > 1:
            raise bad_file(path, f"several of its blocks fit the scales of {name!r}")
        original = tensor.scaling.original if tensor.scaling else None
        block, is_ours = (fitting or blocks)[0], tensor.is_ours
        tensors[name] = paired(name, tensor.data, scales, block, suffix, original, is_ours=is_ours)
