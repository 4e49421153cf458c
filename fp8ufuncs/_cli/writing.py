"""quantize, dequantize and requantize: each plans a step for every tensor, then writes."""

import itertools
import math
from argparse import Namespace
from typing import Any

import numpy as np

from .._base.formats import FORMATS
from .._base.known_dtypes import OURS
from .._io.codes import is_activation_scale
from .._io.layouts import (
    BARE_CODES,
    COMPRESSED_TENSORS,
    FINE_GRAINED,
    KEY,
    SCALE_SUFFIXES,
    without_settings,
)
from .._io.review import Review
from .._io.sources import Source, open_source
from .._io.stored import Scaling, Tensor
from .._scaled.blocks import Shape, block_keeping, full_block, scales_shape
from .._scaled.items import FLOAT32
from .._scaled.recipe import E8M0, Recipe
from . import models, steps
from .output import Output, holds_scales
from .selection import (
    Patterns,
    left_out_notes,
    matches,
    reason_not_to_quantize,
    skipped_names,
    with_columns,
)
from .steps import Step
from .summary import Row, Summary, progress, some_of

_MX_BLOCK, _FINE_BLOCK = (32,), (128, 128)
_FORMAT_NOTES = {
    "e4m3": "e4m3 is the rare IEEE-style format, which has Inf and whose largest value is 240. "
    "For what most papers and vendors call E4M3, use --format e4m3fn."
}


def _open(arguments: Namespace, *, follows_config: bool = True) -> tuple[Source, Output]:
    paths = arguments.source, arguments.destination
    if arguments.scheduler:  # its workers have other current folders
        paths = arguments.source.absolute(), arguments.destination.absolute()
    source = open_source(paths[0], follows_config=follows_config)
    source = with_columns(source, arguments.column, needs_choice=True)
    return source, Output(source, paths[1], force=arguments.force, scheduler=arguments.scheduler)


def _open_codes(arguments: Namespace) -> tuple[Source, Output, list[str]]:
    """For the commands that take codes for what they stand for. It returns notes too."""
    source, output = _open(arguments, follows_config=not arguments.bare_codes)
    return source, output, [] if arguments.bare_codes else Review(source).check(BARE_CODES)


def _format_notes(arguments: Namespace) -> list[str]:
    return [_FORMAT_NOTES[arguments.format]] if arguments.format in _FORMAT_NOTES else []


def quantize(arguments: Namespace) -> Summary:
    source, output = _open(arguments)
    if source.config is not None and output.is_file:
        raise ValueError(f"{arguments.destination}: a model needs a folder, for its config.json")
    if source.config is None and arguments.layout:
        raise ValueError(f"{source.path}: --layout is for a model folder, with a config.json")
    models.refuse_model_parts(source)
    notes = (review := Review(source)).check_for_quantizing() + _format_notes(arguments)
    if source.config and source.config.get(KEY) is not None:
        return _pass_through(arguments, source, output)

    layout = arguments.layout or COMPRESSED_TENSORS
    patterns = Patterns(arguments.include, arguments.exclude)
    scale = _scale_of(arguments)
    recipe = Recipe(FORMATS[arguments.format or "e4m3fn"], E8M0 if scale == "mx" else FLOAT32)
    model = None
    if source.config is not None:
        notes += models.check_format(source.path, recipe.format, allows_fnuz=layout == FINE_GRAINED)
        model = models.ModelPlan(source, source.config, layout, scale, patterns)

    plan = {}
    scales = {source.full_name(f, n) for f in source.files for n in f.tensors if n in review.scales}
    for name, tensor in source.tensors.items():
        reason = reason_not_to_quantize(tensor) or ("already quantized" if name in scales else None)
        reason = reason or (model.reason_to_keep(name, tensor) if model else None)
        if reason := reason or patterns.reason_to_keep(name):
            plan[name] = steps.keeping(tensor, reason)
            continue
        scaling = None
        if scale != "none":
            block = _block(scale, tensor.data.shape)
            file_shape = (1,) if model and scale == "tensor" else None
            scaling = Scaling(
                block, recipe.scale_dtype, tensor.data.dtype, SCALE_SUFFIXES[layout], file_shape
            )
            if model:
                model.check_shape(name, tensor.data.shape, block)
        plan[name] = steps.quantizing(tensor, recipe, scaling)

    notes += _check_patterns(source, patterns, plan)
    formats = {step.dtype for step in plan.values() if step.tensor.holds_codes}
    if arguments.format and formats - {OURS[recipe.format]}:
        notes.append("Some tensors were already in another fp8 format: requantize changes those.")
    config = model.new_config({name for name in plan if not plan[name].reason}) if model else None
    return _carry_out("quantized", source, output, plan, config, notes)


def _scale_of(arguments: Namespace) -> str | Shape:
    scale: str | Shape | None = arguments.scale
    if holds_scales(arguments.destination):
        return scale or (_FINE_BLOCK if arguments.layout == FINE_GRAINED else "row")
    if scale not in (None, "none"):
        raise ValueError(f"{arguments.destination}: holds codes alone: scales need .safetensors")
    return "none"


def _block(scale: str | Shape, shape: Shape) -> Shape:
    if scale in ("row", "tensor"):
        return block_keeping(shape, 0 if scale == "row" and len(shape) > 1 else ())
    sizes = _MX_BLOCK if isinstance(scale, str) else scale
    return full_block(shape, sizes[max(len(sizes) - len(shape), 0) :])


def _check_patterns(source: Source, patterns: Patterns, plan: dict[str, Step]) -> list[str]:
    for pattern in patterns.include:
        reasons = {step.reason for name, step in plan.items() if matches(name, pattern)}
        if not reasons & {None, "excluded"}:
            found = (
                f"only what is kept ({', '.join(sorted(map(str, reasons)))})"
                if reasons
                else "no tensor"
            )
            raise ValueError(f"{source.path}: --include {pattern!r} matches {found}")
    return [
        f"--exclude {pattern!r} matched no tensor."
        for pattern in patterns.exclude
        if not any(matches(name, pattern) for name in plan)
    ]


def _pass_through(arguments: Namespace, source: Source, output: Output) -> Summary:
    if any(
        getattr(arguments, flag) for flag in ("format", "scale", "layout", "include", "exclude")
    ):
        raise ValueError(
            f"{source.path}: is already quantized: to change how, use requantize or the original"
        )
    plan = {
        name: steps.keeping(tensor, reason_not_to_quantize(tensor) or "left alone by its config")
        for name, tensor in source.tensors.items()
    }
    return _carry_out("quantized", source, output, plan, source.config, [])


def dequantize(arguments: Namespace) -> Summary:
    source, output, notes = _open_codes(arguments)

    def step(tensor: Tensor) -> Step:
        if not tensor.holds_codes:
            return steps.keeping(tensor, "not quantized")
        if arguments.dtype != "original":
            return steps.dequantizing(tensor, np.dtype(arguments.dtype))
        original = tensor.scaling.original if tensor.scaling else None
        return steps.dequantizing(tensor, FLOAT32 if original is None else original)

    settings, tensors, dropped = (source.config or {}).get(KEY), source.tensors, set()
    if settings and not arguments.bare_codes:
        dropped = {name for name in tensors if is_activation_scale(name, tensors, settings)}
    plan = {name: step(tensor) for name, tensor in tensors.items() if name not in dropped}
    if dropped:
        notes.append(
            f"Dropped {len(dropped)} scale(s) or zero point(s), as a plain model has none: "
            f"{some_of(sorted(dropped))}."
        )
    if unscaled := [
        name for name, each in plan.items() if not (each.reason or each.tensor.scaling)
    ]:
        verb = "Used" if arguments.bare_codes else "Found"
        notes.append(
            f"{verb} no scales for {len(unscaled)} tensor(s), so took their codes as values: "
            f"{some_of(unscaled)}."
        )
    config = source.config and without_settings(source.config)
    return _carry_out("dequantized", source, output, plan, config, notes)


def requantize(arguments: Namespace) -> Summary:
    source, output, notes = _open_codes(arguments)
    target, tensors = FORMATS[arguments.format], source.tensors
    if not any(each.holds_codes for each in tensors.values()):
        among = " among those picked" if arguments.column else ""
        raise ValueError(f"{source.path}: has no fp8 tensor{among}: use quantize")
    rounding = arguments.scale_rounding
    if rounding and not any(
        each.scaling and each.scaling.dtype == E8M0 for each in tensors.values()
    ):
        raise ValueError(f"{source.path}: --scale-rounding is for e8m0 scales, and it has none")
    notes += _format_notes(arguments)
    if source.config is not None:
        notes += models.check_format(source.path, target, allows_fnuz=True)
    names = {name for file in source.files for name in file.tensors}
    may_add_scale = holds_scales(arguments.destination) and source.config is None

    def step(name: str, tensor: Tensor) -> Step:
        if not tensor.holds_codes:
            return steps.keeping(tensor, "not quantized")
        if tensor.data.dtype == OURS[target]:
            return steps.keeping(tensor, f"already {target.suffix}")
        # With --bare-codes, a scale that was passed over may have the usual name.
        suffixes = ("_scale" + "_" * count for count in itertools.count())
        suffix = next(each for each in suffixes if name + each not in names)
        return steps.requantizing(tensor, target, rounding, suffix if may_add_scale else None)

    plan = {
        source.full_name(file, name): step(name, tensor)
        for file in source.files
        for name, tensor in file.tensors.items()
    }
    config = source.config
    if config and arguments.bare_codes:  # it would pair the new codes with the old scales
        config = without_settings(config)
    return _carry_out("requantized", source, output, plan, config, notes)


def _carry_out(
    action: str,
    source: Source,
    output: Output,
    plan: dict[str, Step],
    config: dict[str, Any] | None,
    notes: list[str],
) -> Summary:
    summary = Summary(action, notes)
    with progress(sum(step.tensor.data.nbytes for step in plan.values())) as bar:
        errors = output.write(plan, config, bar.update)
    if output.skipped_files:
        notes.append(f"Not copied: {skipped_names(source, output.skipped_files)}.")
    notes += left_out_notes(source)
    for name, step in plan.items():
        shape, scaling = step.tensor.data.shape, step.scaling
        size = math.prod(shape) * step.dtype.itemsize
        size += (
            math.prod(scales_shape(shape, scaling.block)) * scaling.dtype.itemsize if scaling else 0
        )
        summary.rows[name] = Row(
            step.dtype,
            shape,
            scaling,
            size,
            step.tensor.nbytes,
            step.reason,
            None if step.reason else errors[name],
        )
    summary.add_warnings()
    return summary
