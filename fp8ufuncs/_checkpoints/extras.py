"""Finds the tensors of a layout that no weight needs: zero points, and scales of activations."""

import math
import re
from collections.abc import Mapping

from .._base.known_dtypes import WIDE_FLOATS
from .._io.errors import bad_file
from .._io.stored import Tensor
from .advice import OTHER_LIBRARY, contradiction
from .checkpoint import Extra
from .codes import CACHE_SCALE, is_all
from .layouts.record import Description, Layout, Use, layer_of, name_in

# In any layout, a layer may have tensors with these names. Each maps to its `Extra.part`.
_PARTS = {
    "input_scale": "input",
    "activation_scale": "input",
    "output_scale": "output",
    **{f"{part}_zero_point": None for part in ("weight", "input", "output")},
}
_OF_STACKED_EXPERTS = re.compile(r"(.+)_(activation|input)_scale", re.DOTALL)


def extras_in(
    layout: Layout, description: Description, tensors: Mapping[str, Tensor]
) -> dict[str, Extra]:
    """The weights in `tensors` must have been paired with their scales already."""
    parts, found = _PARTS | dict.fromkeys(layout.input_scales, "input"), {}
    for name, tensor in tensors.items():
        if tensor.scaling or not ("scale" in name or name.endswith("zero_point")):
            continue
        layer, _, leaf = name.rpartition(".")
        is_in_layer = name_in(layer, "weight") in tensors or layer in description.layers
        stacked = _OF_STACKED_EXPERTS.fullmatch(name)
        if extra := _of_attention(layout, description, name, tensor):
            found[name] = extra
        elif leaf == layout.inverse_input_scale and is_in_layer and description.packed_of:
            found[name] = Extra(layer, "input", description.inputs_of(layer), is_inverse=True)
        elif leaf in parts and is_in_layer:
            is_trusted = layout.is_lenient and not tensor.holds_codes
            if leaf == "weight_zero_point" and not (is_trusted or is_all(tensor, 0)):
                raise bad_file(tensor.data.path, f"{name!r} is not zero. {OTHER_LIBRARY}")
            found[name] = Extra(layer, parts[leaf], description.inputs_of(layer))
        elif stacked and stacked[1] in tensors and tensors[stacked[1]].scaling:
            found[name] = Extra(stacked[1], "input", description.inputs_of(layer))
        elif _is_unused_scale(layout, name, tensors):
            found[name] = Extra(layer, None)
    return found


def _of_attention(
    layout: Layout, description: Description, name: str, tensor: Tensor
) -> Extra | None:
    if layout.cache_scales is None:
        return None
    for ending, part in {**layout.cache_scales, **description.cache_scales}.items():
        if (module := layer_of(name, ending)) is not None:
            return Extra(module, part, description.cache, is_of_attention=True)
    module, _, leaf = name.rpartition(".")
    # An ordinary parameter may be called `k_scale` too, so the name alone is not enough.
    is_certain = description.settings.get("kv_cache_scheme") or math.prod(tensor.data.shape) == 1
    if is_certain and (match := CACHE_SCALE.fullmatch(leaf)):
        if match[2] != "scale":
            return Extra(module, None, Use.NOT_E4M3)
        return Extra(module, match[1], description.cache, is_of_attention=True)
    return None


def _is_unused_scale(layout: Layout, name: str, tensors: Mapping[str, Tensor]) -> bool:
    """Whether `name` is a weight's scale that can be dropped. Refuses one that might matter."""
    for ending in layout.weight_scales:
        if (layer := layer_of(name, ending)) is None:
            continue
        weight = tensors.get(weight_name := name_in(layer, "weight"))
        if layout.is_lenient:  # `Review` refuses it later, if its weight looks like codes
            return weight is not None
        if weight is None:
            raise contradiction(tensors[name].data.path, f"{name!r} has no weight to scale")
        if weight.holds_codes:  # `Review` refuses it later, as an unexplained companion
            return False
        if weight.data.dtype in WIDE_FLOATS and is_all(tensors[name], 1):
            return True
        raise bad_file(
            weight.data.path,
            f"{name!r} seems to scale {weight_name!r}, which is {weight.data.dtype} and not fp8. "
            + OTHER_LIBRARY,
        )
    return False
