"""quantize, dequantize and requantize: each plans a step for every tensor, then writes."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._base.formats import FORMATS
from .._base.known_dtypes import DTYPES, WIDE_FLOATS, Descriptor, format_of
from .._checkpoints import models
from .._checkpoints.codes import is_activation_scale
from .._checkpoints.descriptions import without_settings
from .._checkpoints.layers import Patterns, matches
from .._checkpoints.layouts import DEFAULT_LAYOUT, KEY, WRITABLE_LAYOUTS
from .._checkpoints.pairing import BARE_CODES
from .._checkpoints.review import Review
from .._io.stored import Scaling, Source, Tensor
from .._scaled.blocks import BY_ROW, BY_TENSOR, Blocking
from .._scaled.flat import FLOAT32
from .._scaled.scheme import E8M0, ScaleRounding, Scheme
from . import steps
from .output import Output
from .sources import some_of
from .steps import Step
from .summary import Summary
from .workers import Progress, no_progress

# The blocking and the type of scale for each word that `scale` may be, besides a block.
_SCALES = {
    "row": (BY_ROW, FLOAT32),
    "tensor": (BY_TENSOR, FLOAT32),
    "mx": (Blocking(sizes=(32,), adapts=True), E8M0),
    "none": (None, FLOAT32),
}
SCALE_SYNTAX = "row|tensor|block:128x128|mx|none"
_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "c": "complex"}
_FORMAT_NOTES = {
    "e4m3": "e4m3 is the rare IEEE-style format, which has Inf and whose largest value is 240. "
    "For what most papers and vendors call E4M3, use --format e4m3fn."
}


def parse_scale(text: str) -> tuple[Blocking | None, Descriptor]:
    if text in _SCALES:
        return _SCALES[text]
    if not re.fullmatch(r"block:[1-9][0-9]{0,17}(x[1-9][0-9]{0,17})*", text):
        raise ValueError(f"expected one of {SCALE_SYNTAX}, not {text!r}")
    sizes = tuple(map(int, text.removeprefix("block:").split("x")))
    return Blocking(sizes=sizes, adapts=True), FLOAT32


def _format_notes(suffix: str | None) -> list[str]:
    return [_FORMAT_NOTES[suffix]] if suffix in _FORMAT_NOTES else []


def quantize(
    source: Path,
    destination: Path,
    *,
    format: str | None = None,
    scale: str | None = None,
    layout: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    column: Sequence[str] = (),
    force: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Summary:
    output = Output(source, destination, column, force, scheduler)
    opened, patterns = output.source, Patterns(include, exclude)
    if opened.config is not None and output.kind:
        raise ValueError(f"{destination}: a model needs a folder, for its config.json")
    if opened.config is None and layout:
        raise ValueError(f"{opened.path}: --layout is for a model folder, with a config.json")
    models.refuse_model_parts(opened)
    notes = (review := Review(opened)).check_for_quantizing() + _format_notes(format)
    if opened.config and opened.config.get(KEY) is not None:
        if format or scale or layout or include or exclude:
            raise ValueError(
                f"{opened.path}: is already quantized: "
                "to change how, use requantize or the original"
            )
        kept = {
            name: steps.keeping(each, _reason_not_to_quantize(each) or "left alone by its config")
            for name, each in opened.tensors.items()
        }
        return output.carry_out("quantized", [], kept, opened.config, progress)
    if not output.holds_scales and scale not in (None, "none"):
        raise ValueError(f"{destination}: holds codes alone: scales need .safetensors")

    chosen = WRITABLE_LAYOUTS[layout] if layout else DEFAULT_LAYOUT
    default = chosen.default_blocking if output.holds_scales else None, FLOAT32
    scheme = Scheme(FORMATS[format or "e4m3fn"], *(parse_scale(scale) if scale else default))
    model = None
    if opened.config is not None:
        notes += models.check_format(opened.path, scheme.format, chosen)
        model = models.ModelPlan(opened, opened.config, chosen, scheme, patterns)

    plan = {}
    scales = {opened.full_name(f, n) for f in opened.files for n in f.tensors if n in review.scales}
    for name, tensor in opened.tensors.items():
        reason = _reason_not_to_quantize(tensor)
        reason = reason or ("already quantized" if name in scales else None)
        reason = reason or (model.reason_to_keep(name, tensor) if model else None)
        if reason := reason or patterns.reason_to_keep(name):
            plan[name] = steps.keeping(tensor, reason)
            continue
        scaling = None
        if scheme.blocking:
            block = scheme.block_for(tensor.data.shape)
            file_shape = (1,) if model and scheme.blocking == BY_TENSOR else None
            scaling = Scaling(
                block, scheme.scale_dtype, tensor.data.dtype, chosen.scale_suffix, file_shape
            )
            if model:
                model.check_shape(name, tensor.data.shape, block)
        plan[name] = steps.quantizing(tensor, scheme, scaling)

    notes += _check_patterns(opened, patterns, plan)
    formats = {step.dtype for step in plan.values() if step.tensor.holds_codes}
    if format and formats - {DTYPES[scheme.format]}:
        notes.append("Some tensors were already in another fp8 format: requantize changes those.")
    config = model.new_config({name for name in plan if not plan[name].reason}) if model else None
    return output.carry_out("quantized", notes, plan, config, progress)


def _reason_not_to_quantize(tensor: Tensor) -> str | None:
    dtype = tensor.data.dtype
    if format_of(dtype):
        return "already quantized"
    return None if dtype in WIDE_FLOATS else _KINDS.get(dtype.kind, dtype.name)


def _check_patterns(source: Source, patterns: Patterns, plan: dict[str, Step]) -> list[str]:
    for pattern in patterns.include:
        reasons = {step.reason for name, step in plan.items() if matches(name, pattern)}
        if not reasons & {None, "excluded"}:
            listed = ", ".join(sorted(map(str, reasons)))
            found = f"only what is kept ({listed})" if reasons else "no tensor"
            raise ValueError(f"{source.path}: --include {pattern!r} matches {found}")
    return [
        f"--exclude {pattern!r} matched no tensor."
        for pattern in patterns.exclude
        if not any(matches(name, pattern) for name in plan)
    ]


def dequantize(
    source: Path,
    destination: Path,
    *,
    dtype: str = "float32",
    bare_codes: bool = False,
    column: Sequence[str] = (),
    force: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Summary:
    output = Output(source, destination, column, force, scheduler, follows_config=not bare_codes)
    opened = output.source
    notes = [] if bare_codes else Review(opened).check(BARE_CODES)

    def step(tensor: Tensor) -> Step:
        if not tensor.holds_codes:
            return steps.keeping(tensor, "not quantized")
        if dtype != "original":
            return steps.dequantizing(tensor, np.dtype(dtype))
        original = tensor.scaling.original if tensor.scaling else None
        return steps.dequantizing(tensor, FLOAT32 if original is None else original)

    settings, tensors, dropped = (opened.config or {}).get(KEY), opened.tensors, set()
    if settings and not bare_codes:
        dropped = {name for name in tensors if is_activation_scale(name, tensors, settings)}
    plan = {name: step(tensor) for name, tensor in tensors.items() if name not in dropped}
    if dropped:
        notes.append(
            f"Dropped {len(dropped)} scale(s) or zero point(s), as a plain model has none: "
            f"{some_of(sorted(dropped))}."
        )
    unscaled = [name for name, each in plan.items() if not (each.reason or each.tensor.scaling)]
    if unscaled:
        verb = "Used" if bare_codes else "Found"
        notes.append(
            f"{verb} no scales for {len(unscaled)} tensor(s), so took their codes as values: "
            f"{some_of(unscaled)}."
        )
    config = opened.config and without_settings(opened.config)
    return output.carry_out("dequantized", notes, plan, config, progress)


def requantize(
    source: Path,
    destination: Path,
    *,
    format: str,
    scale_rounding: ScaleRounding | None = None,
    bare_codes: bool = False,
    column: Sequence[str] = (),
    force: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Summary:
    output = Output(source, destination, column, force, scheduler, follows_config=not bare_codes)
    opened = output.source
    notes = [] if bare_codes else Review(opened).check(BARE_CODES)
    target, tensors = FORMATS[format], opened.tensors
    if not any(each.holds_codes for each in tensors.values()):
        among = " among those picked" if column else ""
        raise ValueError(f"{opened.path}: has no fp8 tensor{among}: use quantize")
    has_powers = any(each.scaling and each.scaling.dtype == E8M0 for each in tensors.values())
    if scale_rounding and not has_powers:
        raise ValueError(f"{opened.path}: --scale-rounding is for e8m0 scales, and it has none")
    notes += _format_notes(format)
    if opened.config is not None:
        notes += models.check_format(opened.path, target, None)
    names = {name for file in opened.files for name in file.tensors}
    may_add_scale = output.holds_scales and opened.config is None

    def step(name: str, tensor: Tensor) -> Step:
        if not tensor.holds_codes:
            return steps.keeping(tensor, "not quantized")
        if tensor.data.dtype == DTYPES[target]:
            return steps.keeping(tensor, f"already {target.suffix}")
        # With --bare-codes, a scale that was passed over may have the usual name.
        suffixes = ("_scale" + "_" * count for count in itertools.count())
        suffix = next(each for each in suffixes if name + each not in names)
        return steps.requantizing(tensor, target, scale_rounding, suffix if may_add_scale else None)

    plan = {
        opened.full_name(file, name): step(name, tensor)
        for file in opened.files
        for name, tensor in file.tensors.items()
    }
    config = opened.config
    if config and bare_codes:  # it would pair the new codes with the old scales
        config = without_settings(config)
    return output.carry_out("requantized", notes, plan, config, progress)
