"""The plan of `requantize`, which changes a format, a layout or both."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ..._base.formats import FORMATS, Format
from ..._base.known_dtypes import DTYPES, WIDE_FLOATS, required_format
from ..._checkpoints import models
from ..._checkpoints.advice import BARE_CODES
from ..._checkpoints.checkpoint import Checkpoint, Extra
from ..._checkpoints.layouts import TARGET_LAYOUTS
from ..._checkpoints.layouts.record import E4M3, Use
from ..._checkpoints.moving import moved
from ..._checkpoints.reading import Follows
from ..._checkpoints.review import Review
from ..._checkpoints.rewriting import ACTIVATIONS_KEY, undescribed, with_activations_for
from ..._io.stored import Tensor, TensorFile
from ..._scaled.scheme import E8M0, ScaleRounding
from .. import steps
from ..output import Output
from ..steps import Step
from ..summary import Summary
from ..workers import Progress, no_progress
from .notes import dropped_notes, format_notes

_FN, _FNUZ = (FORMATS[suffix] for suffix in E4M3)


def requantize(
    source: Path,
    destination: Path,
    *,
    format: str | None = None,
    layout: str | None = None,
    scale_rounding: ScaleRounding | None = None,
    bare_codes: bool = False,
    column: Sequence[str] = (),
    force: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Summary:
    if layout and bare_codes:
        raise ValueError(f"{source}: --layout needs the scales that --bare-codes passes over")
    follows = Follows.NOTHING if bare_codes else Follows.EVERYTHING
    output = Output(source, destination, column, force, scheduler, follows)
    opened, target = output.source, FORMATS[format or _FN.suffix]
    notes = [] if bare_codes else Review(opened).check(BARE_CODES)
    tensors = opened.tensors.values()
    if not any(each.holds_codes for each in tensors):
        among = " among those picked" if column else ""
        raise ValueError(f"{opened.path}: has no fp8 tensor{among}: use quantize")
    if scale_rounding and not any(each.scaling and each.scaling.dtype == E8M0 for each in tensors):
        raise ValueError(f"{opened.path}: --scale-rounding is for e8m0 scales, and it has none")
    notes += format_notes(format)
    if opened.config is not None:
        notes += models.check_format(opened.path, target, None)

    if layout:
        opened, dropped, more = moved(opened, TARGET_LAYOUTS[layout])
        output.check_holds_model()
        origin = output.source.distinct_readings[0].layout.name
        notes.append(f"Moved the model from the {origin} layout to {layout}.")
        notes += dropped_notes(dropped, "the new layout does not use them") + more
    elif bare_codes or not output.holds_description:
        opened = undescribed(opened)  # it would pair the new codes with the old scales
    else:
        _check_described_formats(opened, target)

    may_add_scale = output.holds_scales and opened.config is None
    plan = _plan(opened, target, scale_rounding, may_add_scale=may_add_scale)
    if rescaled := _rescaling_steps(opened, target):
        plan |= rescaled
        opened = with_activations_for(opened, target.suffix if target is _FNUZ else None)
        verb = "Doubled" if target is _FNUZ else "Halved"
        notes.append(f"{verb} {len(rescaled)} scale(s) of activations, to suit {target.suffix}.")
    return output.carry_out("requantized", notes, plan, opened, progress)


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
                    f"become {target.suffix}: dequantize the source, and quantize that"
                )


def _plan(
    source: Checkpoint, target: Format, scale_rounding: ScaleRounding | None, *, may_add_scale: bool
) -> dict[str, Step]:
    names = {name for file in source.files for name in file.tensors}

    def step(file: TensorFile, name: str, tensor: Tensor) -> Step:
        reading = source.readings.get(file.path)
        if not tensor.holds_codes or (reading and name in reading.description.markers):
            return steps.keeping(tensor, "not quantized")
        if tensor.data.dtype == DTYPES[target]:
            return steps.keeping(tensor, f"already {target.suffix}")
        # With --bare-codes, a scale that was passed over may have the usual name.
        suffixes = ("_scale" + "_" * count for count in itertools.count())
        suffix = next(each for each in suffixes if name + each not in names)
        adds_scale = may_add_scale and not reading  # a layout has no name for it
        return steps.requantizing(tensor, target, scale_rounding, suffix if adds_scale else None)

    return {
        source.full_name(file, name): step(file, name, tensor)
        for file in source.files
        for name, tensor in file.tensors.items()
    }


def _rescaling_steps(source: Checkpoint, target: Format) -> dict[str, Step]:
    """The same bits mean half as much in e4m3fnuz, so static scales of activations are doubled.

    They are halved again only if we doubled them, as nothing else says which format they suit.
    """
    if target not in (_FN, _FNUZ):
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
