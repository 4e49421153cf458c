"""Chooses the weights of a model that `quantize` changes."""

import re
from collections.abc import Mapping

from .._io.errors import bad_file
from .._io.stored import Tensor
from . import layers, servers
from .layers import Patterns, matches
from .layouts.record import Group, Layout
from .models import NewModel

JOINED = "joined with an excluded layer"


def reason_to_keep(name: str, tensor: Tensor, patterns: Patterns, layout: Layout) -> str | None:
    if layout.stacks:
        is_stack = layout.stacks.fullmatch(name) and len(tensor.data.shape) == 3 and tensor.nbytes
        return None if is_stack else "not a stack of experts"
    layer, _, kind = name.rpartition(".")
    if kind != "weight" or len(tensor.data.shape) != 2 or not tensor.nbytes:
        return "not a linear layer's weight"
    if role := layers.special_role(layer):
        return role
    leaf = layer.rpartition(".")[2]
    is_named = any(
        leaf in re.split(r"[.*]", pattern) and matches(name, pattern)
        for pattern in patterns.include
    )
    return None if is_named or layers.is_linear(leaf) else "not known to be a linear layer"


def joined_with_excluded(reasons: Mapping[str, str | None], patterns: Patterns) -> list[str]:
    """The weights that must stay wide because servers join them with one that was excluded."""
    weights = {name.removesuffix(".weight"): name for name in reasons if name.endswith(".weight")}
    chosen, wanted = {name for name in reasons if not reasons[name]}, Patterns(patterns.include, ())
    found = []
    for members in servers.fused_sets(weights, servers.FUSED):
        names = [weights[layer] for layer in members]
        if any(reasons[name] == "excluded" and not wanted.reason_to_keep(name) for name in names):
            found += [name for name in names if name in chosen]
    # If nothing else is left, these are what the user asked for. The summary then warns.
    return found if len(found) < len(chosen) else []


def checked_groups(
    model: NewModel, reasons: Mapping[str, str | None], patterns: Patterns, group: Group
) -> dict[str, Group]:
    """Maps each layer to be quantized to `group`. Refuses a choice that loaders would misread."""
    groups = {name.removesuffix(".weight"): group for name in reasons if not reasons[name]}
    if stacks := model.layout.stacks:
        kept = [name for name in reasons if stacks.fullmatch(name) and reasons[name]]
        if kept or not groups:
            found = "there is none among this model's tensors: use --layout compressed-tensors"
            if kept:
                found = (
                    f"{kept[0]!r} would be kept ({reasons[kept[0]]}): leave out --include and "
                    "--exclude, or use --layout compressed-tensors"
                )
            raise model.refusal(
                f"the {model.layout.name} layout must have all experts quantized, but {found}"
            )
    if not groups:
        raise model.refusal(
            "no linear layer is left to quantize: check any --exclude against the names that "
            "`fp8ufuncs inspect` lists. Linear layers are recognised by name, so if yours are "
            "called NAME, add --include '*.NAME'"
        )
    for name, tensor in model.source.tensors.items():
        is_matrix = layers.is_weight_matrix(name, tensor.data.shape)
        if tensor.holds_codes or (is_matrix and tensor.data.dtype.itemsize == 1):
            raise bad_file(
                tensor.data.path,
                f"{name!r} is {tensor.data.dtype}, but config.json does not say how it "
                "was quantized: start from the original weights",
            )
    left_out = [
        layer
        for layer in model.kept_layers(groups)
        if patterns.reason_to_keep(name := f"{layer}.weight") or reasons[name] == JOINED
    ]
    model.check_left_out(left_out, list(groups))
    return groups
