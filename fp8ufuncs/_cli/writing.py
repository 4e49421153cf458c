"""quantize, dequantize and requantize: each plans a step for every tensor, then writes."""

import math
from argparse import Namespace
from typing import Any

import numpy as np

from .._core.catalogue import OURS
from .._formats import FORMATS
from .._io.layouts import COMPRESSED_TENSORS, FINE_GRAINED, SCALE_SUFFIXES
from .._io.sources import Source, open_source
from .._io.stored import Scaling, Tensor
from .._scaled.blocks import Shape, block_keeping, full_block, scales_shape
from .._scaled.items import FLOAT32
from .._scaled.recipe import E8M0, Recipe
from . import models, steps
from .output import Output, holds_scales
from .selection import (
    Patterns,
    holds_codes,
    loose_scales,
    matches,
    reason_not_to_quantize,
    refuse_loose_scales,
    with_columns,
)
from .steps import Step
from .summary import Row, Summary, progress, some_of

_MX_BLOCK, _FINE_BLOCK = (32,), (128, 128)


def _open(arguments: Namespace) -> tuple[Source, Output]:
    paths = arguments.source, arguments.destination
    if arguments.scheduler:  # its workers have other current folders
        paths = arguments.source.absolute(), arguments.destination.absolute()
    source = with_columns(open_source(paths[0]), arguments.column, needs_choice=True)
    return source, Output(source, paths[1], force=arguments.force, scheduler=arguments.scheduler)


def quantize(arguments: Namespace) -> Summary:
    source, output = _open(arguments)
    if source.config is not None and output.is_file:
        raise ValueError(f"{arguments.destination}: a model needs a folder, for its config.json")
    if source.config is None and arguments.layout:
        raise ValueError(f"{source.path}: --layout is for a model folder, with a config.json")
    if source.config and source.config.get("quantization_config") is not None:
        return _pass_through(arguments, source, output)

    models.refuse_model_parts(source)

    layout = arguments.layout or COMPRESSED_TENSORS
    patterns = Patterns(arguments.include, arguments.exclude)
    scale = _scale_of(arguments)
    recipe = Recipe(FORMATS[arguments.format or "e4m3fn"], E8M0 if scale == "mx" else FLOAT32)
    model, notes = None, []
    if source.config is not None:
        notes = models.check_format(source.path, recipe.format, allows_fnuz=layout == FINE_GRAINED)
        model = models.ModelPlan(source, source.config, layout, scale, patterns)

    plan, loose = {}, loose_scales(source.tensors)
    for name, tensor in source.tensors.items():
        reason = "already quantized" if name in loose else reason_not_to_quantize(tensor)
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
    formats = {step.dtype for step in plan.values() if holds_codes(step.tensor)}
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
    source, output = _open(arguments)
    refuse_loose_scales(source.tensors)

    def step(tensor: Tensor) -> Step:
        if not holds_codes(tensor):
            return steps.keeping(tensor, "not quantized")
        if arguments.dtype != "original":
            return steps.dequantizing(tensor, np.dtype(arguments.dtype))
        original = tensor.scaling.original if tensor.scaling else None
        return steps.dequantizing(tensor, FLOAT32 if original is None else original)

    config = None if source.config is None else dict(source.config)
    settings = config.pop("quantization_config", None) if config else None
    dropped = models.activation_scales(source.tensors, settings) if settings else set()
    plan = {name: step(tensor) for name, tensor in source.tensors.items() if name not in dropped}
    notes = []
    if dropped:
        notes.append(f"Dropped {len(dropped)} scale(s) of activations: a plain model has none.")
    if unscaled := sum(not (each.reason or each.tensor.scaling) for each in plan.values()):
        notes.append(f"Found no scales for {unscaled} tensor(s), so took their codes as values.")
    return _carry_out("dequantized", source, output, plan, config, notes)


def requantize(arguments: Namespace) -> Summary:
    source, output = _open(arguments)
    target = FORMATS[arguments.format]
    refuse_loose_scales(source.tensors)
    if not any(map(holds_codes, source.tensors.values())):
        raise ValueError(f"{source.path}: has no fp8 tensor: use quantize")
    notes = (
        [] if source.config is None else models.check_format(source.path, target, allows_fnuz=True)
    )
    may_add_scale = holds_scales(arguments.destination) and source.config is None

    def step(tensor: Tensor) -> Step:
        if not holds_codes(tensor):
            return steps.keeping(tensor, "not quantized")
        if tensor.data.dtype == OURS[target]:
            return steps.keeping(tensor, f"already {target.suffix}")
        return steps.requantizing(tensor, target, may_add_scale=may_add_scale)

    plan = {name: step(tensor) for name, tensor in source.tensors.items()}
    return _carry_out("requantized", source, output, plan, source.config, notes)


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
    if skipped := {path.relative_to(source.path).parts[0] for path in output.skipped_files}:
        notes.append(f"Not copied: {some_of(sorted(skipped))}.")
    if left_out := {name for file in source.files for name in file.left_out}:
        notes.append(f"Columns and datasets left out: {some_of(sorted(left_out))}.")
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
    return summary
