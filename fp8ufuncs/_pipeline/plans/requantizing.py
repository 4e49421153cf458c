"""The plan of `requantize`, which changes a format, a layout or both."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Unpack

from ..._base.formats import FORMATS, Format
from ..._base.known_dtypes import DTYPES, WIDE_FLOATS, narrow_format, required_format
from ..._checkpoints.advice import BARE_CODES, DEQUANTIZE_FIRST
from ..._checkpoints.checkpoint import Checkpoint, Extra
from ..._checkpoints.layouts import TARGET_LAYOUTS
from ..._checkpoints.layouts.record import E4M3, Use
from ..._checkpoints.moving import moved
from ..._checkpoints.reading import Follows
from ..._checkpoints.review import Review
from ..._checkpoints.rewriting import ACTIVATIONS_KEY, undescribed, with_activations_for
from ..._checkpoints.writable import check_format
from ..._io.stored import Tensor, TensorFile
from ..._scaled.blocks import full_block
from ..._scaled.flat import swapped_shape
from ..._scaled.named import E8M0, NamedScheme
from ..._scaled.scheme import ScaleRounding
from .. import steps
from ..output import Common, Output
from ..steps import Step
from ..summary import Summary
from ..workers import Progress, no_progress
from .notes import dropped_notes, format_notes
from .targets import target_named

_FN, _FNUZ = (FORMATS[suffix] for suffix in E4M3)


def requantize(
    source: Path,
    destination: Path,
    *,
    format: str | None = None,
    layout: str | None = None,
    scale_rounding: ScaleRounding | None = None,
    search: bool = False,
    bare_codes: bool = False,
    progress: Progress = no_progress,
    **common: Unpack[Common],
) -> Summary:
    if layout and bare_codes:
        raise ValueError(
            f"{source}: --layout needs the model's scales, and --bare-codes ignores them: "
            "leave out one of the two"
        )
    follows = Follows.NOTHING if bare_codes else Follows.EVERYTHING
    options = {
        "format": format,
        "layout": layout,
        "scale_rounding": scale_rounding != "ceil" and scale_rounding,
        "search": search,
        "bare_codes": bare_codes,
    }
    output = Output("requantize", options, source, destination, follows, reads_codes=True, **common)
    opened, target = output.source, target_named(format)
    notes = [] if bare_codes else Review(opened).check(BARE_CODES)
    tensors = opened.tensors.values()
    if not any(each.holds_codes for each in tensors):
        among = " among those picked" if opened.picked_from else ""
        raise ValueError(
            f"{opened.path}: has no fp8 tensor{among}, nor any of fp6 or fp4, so there is nothing "
            "to requantize: use quantize to convert wider floats"
        )
    scale_dtypes = [each.scaling.dtype for each in tensors if each.scaling]
    if isinstance(target, NamedScheme):
        scale_dtypes = [target.scale_dtype]
        output.check_holds_scales()
    if search and not (format and output.holds_scales):
        cause = "the destination cannot hold any" if format else "only --format changes the scales"
        raise ValueError(
            f"{opened.path}: --search chooses new scales, but {cause}: leave out --search"
        )
    if scale_rounding and E8M0 not in scale_dtypes:
        raise ValueError(
            f"{opened.path}: --scale-rounding is for e8m0 scales, which are powers of two, and the "
            "result would have none: leave it out, or use an MX format such as --format mxfp8"
        )
    notes += format_notes(format)
    if opened.config is not None:
        notes += check_format(opened.path, target, None)
    if format and (layout or (output.holds_description and not bare_codes)):
        _check_described_schemes(opened, target)

    if layout:
        opened, dropped, more = moved(opened, TARGET_LAYOUTS[layout])
        output.check_holds_model()
        origin = output.source.distinct_readings[0].layout.name
        notes.append(f"Moved the model from the {origin} layout to {layout}.")
        notes += dropped_notes(dropped, "the new layout does not use them") + more
    elif bare_codes or not output.holds_description:
        opened = undescribed(opened)  # the old description would be untrue of the result
    elif isinstance(target, Format):
        _check_described_formats(opened, target)

    may_add_scale = output.holds_scales and opened.config is None
    change = partial(steps.requantizing, scale_rounding=scale_rounding, search=search)
    plan = _plan(opened, target, change, may_add_scale=may_add_scale, keeps_packed=not format)
    if rescaled := _rescaling_steps(opened, target):
        assert isinstance(target, Format)
        plan |= rescaled
        opened = with_activations_for(opened, target.suffix if target is _FNUZ else None)
        verb = "Doubled" if target is _FNUZ else "Halved"
        notes.append(f"{verb} {len(rescaled)} scale(s) of activations, to suit {target.suffix}.")
    return output.carry_out("requantized", notes, plan, opened, progress)


def _is_in(tensor: Tensor, target: Format | NamedScheme) -> bool:
    if not isinstance(target, NamedScheme):
        return tensor.data.dtype == DTYPES[target]
    shape, scaling = tensor.data.shape, tensor.scaling
    if not scaling:
        return False
    block = full_block(shape, target.blocking.trailing_sizes(shape))
    block = swapped_shape(block) if scaling.packing.is_swapped else block
    wanted = DTYPES[target.format], target.scale_dtype, block
    return (tensor.data.dtype, scaling.dtype, scaling.block) == wanted


def _check_described_schemes(source: Checkpoint, target: Format | NamedScheme) -> None:
    """Refuses new blocks or another width of code, which would make the description untrue."""
    changes_all = isinstance(target, NamedScheme) or target.is_narrow
    for file in source.files:
        is_described = source.config is not None or file.path in source.readings
        for name, tensor in file.tensors.items() if is_described else ():
            is_changed = tensor.holds_codes and not _is_in(tensor, target)
            if is_changed and (changes_all or narrow_format(tensor.data.dtype)):
                raise ValueError(
                    f"{source.path}: its layout has {name!r} as {tensor.data.dtype}, and would no "
                    f"longer describe it as {target.name}: {DEQUANTIZE_FIRST}"
                )


def _check_described_formats(source: Checkpoint, target: Format) -> None:
    for file in source.files:
        if not (reading := source.readings.get(file.path)):
            continue
        for name in filter(reading.weights.__contains__, file.tensors):
            suffix = required_format(file.tensors[name].data.dtype).suffix
            # Where no format is stated, a file's own loader still expects the one that it had.
            unstated = E4M3 if suffix in E4M3 or source.config is not None else [suffix]
            if target.suffix not in (allowed := reading.weights[name].formats or unstated):
                raise ValueError(
                    f"{reading.path}: describes {name!r} as {allowed[0]}, so it cannot "
                    f"become {target.suffix}: {DEQUANTIZE_FIRST}"
                )


def _plan(
    source: Checkpoint,
    target: Format | NamedScheme,
    change: Callable[..., Step],
    *,
    may_add_scale: bool,
    keeps_packed: bool,
) -> dict[str, Step]:
    names = {name for file in source.files for name in file.tensors}

    def step(file: TensorFile, name: str, tensor: Tensor) -> Step:
        reading = source.readings.get(file.path)
        if not tensor.holds_codes or (reading and name in reading.description.markers):
            return steps.keeping(tensor, "not quantized")
        if _is_in(tensor, target) or (keeps_packed and narrow_format(tensor.data.dtype)):
            return steps.keeping(tensor, f"already {required_format(tensor.data.dtype).suffix}")
        # With --bare-codes, a scale that was passed over may have the usual name.
        suffixes = ("_scale" + "_" * count for count in itertools.count())
        suffix = next(each for each in suffixes if name + each not in names)
        adds_scale = may_add_scale and not reading  # a layout has no name for a new scale
        return change(tensor, target, new_suffix=suffix if adds_scale else None)

    return {
        source.full_name(file, name): step(file, name, tensor)
        for file in source.files
        for name, tensor in file.tensors.items()
    }


def _rescaling_steps(source: Checkpoint, target: Format | NamedScheme) -> dict[str, Step]:
    """The same bits mean half as much in e4m3fnuz, so static scales of activations are doubled.

    They are halved again only if we doubled them, as nothing else says which format they suit.
    """
    if not isinstance(target, Format) or target not in (_FN, _FNUZ):
        return {}
    old = _FN if target is _FNUZ else _FNUZ
    tensors = {name: each for file in source.files for name, each in file.tensors.items()}
    has_old_codes = any(
        each.scaling and each.data.dtype == DTYPES[old] for each in tensors.values()
    )

    def follows_weights(extra: Extra) -> bool:
        weight = tensors.get(f"{extra.owner}.weight")
        is_other = weight and weight.holds_codes and weight.data.dtype != DTYPES[old]
        return bool(extra.part) and extra.use is not Use.NOT_E4M3 and not is_other

    return {
        source.full_name(file, name): steps.rescaling(tensor, old, target)
        for file in source.files
        if has_old_codes and file.metadata.get(ACTIVATIONS_KEY, _FN.suffix) == old.suffix
        for name, tensor in file.tensors.items()
        if (extra := source.extras_of(file).get(name)) and follows_weights(extra)
        if tensor.data.dtype in (*WIDE_FLOATS, E8M0)
    }
