"""Weights of four or six bits: how a model's packed codes go with their scales."""

from dataclasses import replace
from pathlib import Path

from .._base.known_dtypes import DTYPES, Descriptor
from .._io.derived import as_packed, with_axes_swapped
from .._io.errors import advising, bad_file
from .._io.stored import Packing, Scaling, SecondLevel, Stored, Tensor, TensorScaleForm, paired
from .._scaled.blocks import Shape, full_block, scales_shape
from .._scaled.flat import swapped_shape
from .._scaled.named import E8M0, NamedScheme
from .._scaled.packed import BYTE, byte_count
from .advice import GIVE_FOLDER, OTHER_LIBRARY, THEY_DISAGREE, contradiction, wrong_scales
from .checkpoint import Pair
from .layouts.record import Description, PackedWeight


def pair_packed(description: Description, tensors: dict[str, Tensor]) -> dict[str, Pair]:
    """Puts each weight in `tensors` under its plain name, in place of its codes and its scales."""
    pairs = {}
    for name, tensor in list(tensors.items()) if description.packed_of else ():
        is_bytes = tensor.data.dtype.kind in "iu" and tensor.data.dtype.itemsize == 1
        if not (is_bytes and description.packed_of and (weight := description.packed_of(name))):
            continue
        joined, scheme = _joined(weight, tensors.pop(name).data, tensors)
        if weight.name in tensors:
            raise contradiction(
                tensor.data.path, f"has both {weight.name!r} and its codes, {name!r}"
            )
        tensors[weight.name] = joined
        pairs[weight.name] = Pair(name, [scheme.blocking], [scheme.format.suffix], scheme)
    return pairs


def _only_name(
    weight: PackedWeight, path: Path, names: list[str], tensors: dict[str, Tensor]
) -> str:
    """The one of `names` that is in `tensors`. It is an error if there are none or several."""
    if len(found := [each for each in names if each in tensors]) != 1:
        fault = wrong_scales(names, found)
        raise bad_file(path, f"packed tensor {weight.codes!r} has {fault}. {OTHER_LIBRARY}")
    return found[0]


def _codes_shape(weight: PackedWeight, scheme: NamedScheme, shape_of_scales: Shape) -> Shape:
    """The shape that the stored bytes must have, for a weight with blocks along its last axis."""
    *outer, blocks = shape_of_scales
    size = byte_count(DTYPES[scheme.format], scheme.length)
    return (*outer, blocks, size) if weight.has_axis_of_blocks else (*outer, blocks * size)


def _scheme_for(weight: PackedWeight, codes: Stored, name: str, scales: Stored) -> NamedScheme:
    """The scheme whose type of scale and size of block fit the stored scales and codes exactly."""
    found, expected = E8M0 if scales.dtype == BYTE else scales.dtype, []
    for scheme in weight.schemes if len(scales.shape) > 1 else ():
        needed = _codes_shape(weight, scheme, scales.shape)
        if codes.shape == needed and found == scheme.scale_dtype:
            return scheme
        expected.append(f"{scheme.name} would have {needed} bytes and {scheme.scale_dtype} scales")
    raise contradiction(
        codes.path,
        f"packed tensor {weight.codes!r} has the shape {codes.shape}, and {name!r} is "
        f"{scales.dtype} of the shape {scales.shape}. They do not fit each other, or one is "
        f"truncated: {'; '.join(expected) or 'scales need two axes or more'}",
    )


def _joined(
    weight: PackedWeight, codes: Stored, tensors: dict[str, Tensor]
) -> tuple[Tensor, NamedScheme]:
    scale_name = _only_name(weight, codes.path, list(weight.scales), tensors)
    stored = tensors.pop(scale_name).data
    scheme, second_level = _scheme_for(weight, codes, scale_name, stored), None
    if scheme.has_tensor_scale:
        assert weight.tensor_scale
        name = _only_name(weight, codes.path, [weight.tensor_scale], tensors)
        with advising(THEY_DISAGREE):
            second_level = SecondLevel.checked(name, tensors.pop(name).data, weight.is_inverse)

    dtype, outer = DTYPES[scheme.format], stored.shape[:-1]
    shape = (*outer, stored.shape[-1] * scheme.length)
    stream = replace(codes, shape=(*outer, byte_count(dtype, shape[-1])))
    scales = replace(stored, file_dtype=scheme.scale_dtype)
    block = (scheme.length,)
    with advising(THEY_DISAGREE):
        data = as_packed(weight.codes, stream, dtype, shape)
        tensor = paired(
            weight.name, data, scale_name, scales, block, None, second_level, is_ours=False
        )
    assert tensor.scaling
    scaling = replace(
        tensor.scaling,
        is_bytes=stored.dtype == BYTE,
        names=(weight.codes, scale_name),
        packing=Packing(codes.dtype, codes.shape),
    )
    tensor = replace(tensor, scaling=scaling)
    return with_axes_swapped(tensor) if weight.is_swapped else tensor, scheme


def check_none_left(tensors: dict[str, Tensor]) -> None:
    """Refuses scales whose codes were not found, once every weight has been paired."""
    for name, tensor in tensors.items():
        data = tensor.data
        is_of_blocks = data.dtype.itemsize == 1 and len(data.shape) > 1
        if is_of_blocks and "scale" in name.rpartition(".")[2] and not tensor.scaling:
            raise bad_file(
                data.path,
                f"{name!r} seems to scale packed codes, but those are missing or are not bytes. "
                + OTHER_LIBRARY,
            )


def as_stored(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Undoes the pairing of packed codes by our own metadata, so that a description can do it."""
    found: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        found |= {k: Tensor(v) for k, v in tensor.parts.items()} if tensor.parts else {name: tensor}
    return found


def confirm_ours(path: Path, ours: dict[str, Tensor], tensors: dict[str, Tensor]) -> None:
    """Refuses a description that pairs packed codes otherwise than our own metadata does."""

    def meaning(tensor: Tensor) -> object:
        scaling = tensor.scaling and replace(tensor.scaling, original=None)
        return tensor.data.dtype, tensor.data.shape, scaling

    for name, tensor in ours.items():
        if not tensor.parts:
            continue
        if name not in tensors or meaning(tensors[name]) != meaning(tensor):
            raise bad_file(
                path,
                f"does not describe {name!r} as the {tensor.data.dtype} codes that its own file "
                f"says it is. {GIVE_FOLDER}",
            )
        tensors[name] = tensor


def packed_scaling(
    weight: PackedWeight, scheme: NamedScheme, shape: Shape, original: Descriptor | None
) -> Scaling:
    """How to write a packed weight and its scales. `shape` is its shape in a plain model."""
    shape = swapped_shape(shape) if weight.is_swapped else shape
    block = full_block(shape, scheme.length)
    file_shape = scales_shape(shape, block)
    form = TensorScaleForm(weight.tensor_scale, weight.is_inverse, (1,))
    return Scaling(
        swapped_shape(block) if weight.is_swapped else block,
        scheme.scale_dtype,
        original,
        file_shape=file_shape,
        is_bytes=scheme.scale_dtype == E8M0,
        names=(weight.codes, weight.scales[0]),
        tensor_scale=form if scheme.has_tensor_scale else None,
        packing=Packing(BYTE, _codes_shape(weight, scheme, file_shape), weight.is_swapped),
    )
