"""ComfyUI's layouts. The old has one marker tensor, and the new has a record of each layer."""

from collections.abc import Iterator
from typing import Any

from ..._io.errors import advising
from ..._io.json_text import json_object
from ..._scaled.blocks import BY_TENSOR
from ..advice import OTHER_LIBRARY
from .record import (
    E4M3,
    Clues,
    Description,
    Layout,
    Weight,
    by_layer,
    check_keys,
    layer_of,
    name_in,
)

_KEY, _OLD_MARKER, _NEW_MARKER = "_quantization_metadata", "scaled_fp8", "comfy_quant"
# mxfp8 is absent because its scales are rearranged in tiles, which their shape does not show.
_FORMATS = {"float8_e4m3fn": E4M3, "float8_e5m2": ("e5m2",)}
_LARGEST_MARKER = 65_536  # bytes


def _records(clues: Clues, markers: dict[str, str]) -> Iterator[tuple[str, Any, str]]:
    """Each layer with its record, and a phrase that tells a message where the record was found."""
    if _KEY in clues.metadata:
        place = f"the metadata key {_KEY!r}"
        with advising(OTHER_LIBRARY):
            found = json_object(clues.path, clues.metadata[_KEY], place)
        check_keys(found, ("format_version", "layers"), place)
        if not isinstance(layers := found.get("layers"), dict):
            raise ValueError(f"{place} needs layers")
        yield from ((layer, record, place) for layer, record in layers.items())
    for name, layer in markers.items():
        data, place = clues.tensors[name].data, f"the tensor {name!r}"
        if data.dtype != "uint8" or data.nbytes > _LARGEST_MARKER:
            raise ValueError(f"{place} must be uint8, with at most {_LARGEST_MARKER:,} bytes")
        text = data.whole().tobytes()
        with advising(OTHER_LIBRARY):
            record = json_object(data.path, text, place)
        yield layer, record, place


def _markers(clues: Clues, leaf: str) -> dict[str, str]:
    return {name: layer for name in clues.tensors if (layer := layer_of(name, leaf)) is not None}


def _read(clues: Clues) -> Description | None:
    old, new = _markers(clues, _OLD_MARKER), _markers(clues, _NEW_MARKER)
    if not (old or new or _KEY in clues.metadata):
        return None
    prefixes = tuple(name.removesuffix(_OLD_MARKER) for name in old)
    formats: dict[str, str] = {}
    for layer, record, place in _records(clues, new):
        record = record if isinstance(record, dict) else {"format": record}
        if (found := str(record.get("format"))) not in _FORMATS:
            raise ValueError(f"{place} has ComfyUI's format {found!r:.80}, which is not supported")
        check_keys(record, ("format", "full_precision_matrix_mult"), place)
        if formats.setdefault(layer, found) != found:
            raise ValueError(f"{place} and the metadata give {layer!r} different formats")

    def weight_of(layer: str) -> Weight | None:
        if layer in formats:
            return Weight([name_in(layer, "weight_scale")], [BY_TENSOR], _FORMATS[formats[layer]])
        if name_in(layer, "weight").startswith(prefixes):
            # Only linear layers have scales. Others, such as convolutions, may be cast.
            return Weight([name_in(layer, "scale_weight")], [BY_TENSOR], None, may_be_cast=True)
        return None

    listed = [name_in(layer, "weight") for layer in formats]
    return Description(by_layer(weight_of), listed=listed, markers=old | new, metadata_keys=[_KEY])


LAYOUT = Layout(
    "comfyui",
    _read,
    needs_config=False,
    weight_scales=("weight_scale", "scale_weight"),
    input_scales=("input_scale", "scale_input"),
)
