"""Joins a model's codes with their scales, as its description says."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from .._base.known_dtypes import narrow_format, required_format
from .._io.errors import FileFormatError, advising, bad_file
from .._io.stored import Stored, Tensor, paired, scales_fit
from .._scaled.blocks import Shape, full_block
from .._scaled.named import E8M0
from .advice import (
    BARE_CODES,
    GIVE_FOLDER,
    OTHER_LIBRARY,
    THEY_DISAGREE,
    contradiction,
    wrong_scales,
)
from .checkpoint import Pair
from .codes import looks_scaled
from .layouts.record import Description, Layout, Weight
from .packed_weights import check_none_left, pair_packed


def pair_scales(
    path: Path, layout: Layout, description: Description, tensors: dict[str, Tensor]
) -> tuple[dict[str, Pair], bool]:
    """Puts each weight in `tensors` under its plain name, in place of its codes and its scales.

    `path` is the file that holds the description. Returns what is known of each weight, and whether
    every scale has a usual name and type, without which `f8.load` is not lenient.
    """
    _check_listed(path, description, tensors)
    pairs, is_usual = pair_packed(description, tensors), True
    for name in list(tensors):
        tensor = tensors.get(name)
        if not tensor or not tensor.holds_codes or name.endswith("_zero_point") or name in pairs:
            continue
        try:
            weight = description.weight_of(name, tensor.data.shape)
        except ValueError as error:
            raise bad_file(path, f"{error}. {OTHER_LIBRARY}") from None
        if not weight or not (found := _take_scales(name, tensor, weight, tensors)):
            continue
        scale_name, scales = found
        is_usual &= scale_name not in weight.other_scales and scales.dtype != np.uint8
        is_usual &= weight.powers != "required"
        plain_name = weight.name or name
        del tensors[name]
        if plain_name in tensors:
            raise contradiction(
                tensor.data.path, f"has both {plain_name!r} and its codes, {name!r}"
            )
        tensors[plain_name], pairs[plain_name] = _joined(path, name, tensor, weight, *found)
    if not pairs and not layout.is_lenient:
        kind = "a packed" if description.packed_of else "an fp8"
        raise contradiction(
            path, f"describes the {layout.name} layout, but no tensor is {kind} weight with scales"
        )
    if description.packed_of:
        check_none_left(tensors)
    return pairs, is_usual


def _check_listed(path: Path, description: Description, tensors: dict[str, Tensor]) -> None:
    for name in description.listed:
        if name not in tensors:
            raise bad_file(path, f"describes {name!r}, which is missing. {GIVE_FOLDER}")
        if not tensors[name].holds_codes:
            raise contradiction(
                path, f"describes {name!r} as fp8, but it is {tensors[name].data.dtype}"
            )


def _take_scales(
    name: str, tensor: Tensor, weight: Weight, tensors: dict[str, Tensor]
) -> tuple[str, Stored] | None:
    if tensor.scales and (scaling := tensor.scaling):
        # With --bare-codes we may have written scales of our own, which no description concerns.
        is_described = name + scaling.suffix in (*weight.scales, *weight.other_scales)
        return (name + scaling.suffix, tensor.scales) if is_described and not weight.name else None
    found = [each for each in weight.scales if each in tensors]
    found = found or [each for each in weight.other_scales if each in tensors]
    if len(found) == 1:
        return found[0], tensors.pop(found[0]).data
    if weight.may_be_cast and not looks_scaled(tensor):
        return None
    fault = wrong_scales(weight.scales, found)
    raise bad_file(
        tensor.data.path, f"fp8 tensor {name!r} has {fault}. {OTHER_LIBRARY}. {BARE_CODES}"
    )


def _disagreement(path: Path, name: str, found: object, expected: str) -> FileFormatError:
    return contradiction(path, f"says that {name!r} is {expected}, but it is {found}")


def _joined(
    path: Path, name: str, tensor: Tensor, weight: Weight, scale_name: str, stored: Stored
) -> tuple[Tensor, Pair]:
    data, old, scales = tensor.data, tensor.scaling, stored
    suffix = required_format(data.dtype).suffix
    if narrow_format(data.dtype):
        raise _disagreement(path, name, data.dtype, "fp8")
    if weight.formats and suffix not in weight.formats:
        raise _disagreement(path, name, suffix, weight.formats[0])
    if is_bytes := stored.dtype == np.uint8 and weight.powers != "unstated":
        scales = replace(scales, file_dtype=E8M0)
    if weight.powers == "required" and scales.dtype != E8M0:
        raise _disagreement(path, scale_name, scales.dtype, "powers of two, in U8 or F8_E8M0")
    if is_spaced := weight.has_spaced_axes and stored.shape[1::2] == (1,) * len(data.shape):
        scales = replace(scales, shape=stored.shape[::2])

    blocks = {each: each.trailing_sizes(data.shape) for each in weight.blockings}
    fitting = {each: block for each, block in blocks.items() if scales_fit(data, scales, block)}
    if old:  # if several blocks fit, prefer the one that our own metadata records
        ours = _within(data.shape, old.block)
        fitting = {k: v for k, v in fitting.items() if _within(data.shape, v) == ours} or fitting
    if len({_within(data.shape, block) for block in fitting.values()}) > 1:
        raise contradiction(path, f"several of its blocks fit the scales of {name!r}")

    block = next(iter((fitting or blocks).values()))
    original = old.original if old else weight.original
    with advising(THEY_DISAGREE):
        result = paired(name, data, scale_name, scales, block, original, is_ours=tensor.is_ours)
    assert result.scaling
    scaling = replace(result.scaling, file_shape=stored.shape, is_bytes=is_bytes)
    if old:
        scaling = replace(scaling, file_shape=old.file_shape, is_bytes=old.is_bytes)
    if weight.name or is_spaced or not scale_name.startswith(name):
        scaling = replace(scaling, names=(name, scale_name))
    return replace(result, scaling=scaling), Pair(name, list(fitting), weight.formats)


def _within(shape: Shape, block: Shape) -> Shape:
    """The block cut down to the tensor's shape, so that blocks with one effect compare equal."""
    return tuple(map(min, shape, full_block(shape, block)))
