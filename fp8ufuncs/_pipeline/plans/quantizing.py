"""The plan of `quantize`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._base.formats import FORMATS
from ..._base.known_dtypes import DTYPES, WIDE_FLOATS, Descriptor, format_of
from ..._checkpoints import choosing, models
from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.layers import Patterns, matches
from ..._checkpoints.layouts import DEFAULT_LAYOUT, WRITABLE_LAYOUTS
from ..._checkpoints.layouts.record import Activations, Group
from ..._checkpoints.review import Review
from ..._io.stored import Scaling, Source, Tensor
from ..._scaled.blocks import BY_ROW, BY_TENSOR, Blocking
from ..._scaled.flat import FLOAT32
from ..._scaled.scheme import E8M0, Scheme
from .. import steps
from ..output import Output
from ..sources import some_of
from ..steps import Step
from ..summary import Summary
from ..workers import Progress, no_progress
from .notes import format_notes

# The blocking and the type of scale for each word that `scale` may be, besides a block.
_SCALES = {
    "row": (BY_ROW, FLOAT32),
    "tensor": (BY_TENSOR, FLOAT32),
    "mx": (Blocking(sizes=(32,), adapts=True), E8M0),
    "none": (None, FLOAT32),
}
SCALE_SYNTAX = "row|tensor|block:128x128|mx|none"
_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "c": "complex"}


def parse_scale(text: str) -> tuple[Blocking | None, Descriptor]:
    if text in _SCALES:
        return _SCALES[text]
    if not re.fullmatch(r"block:[1-9][0-9]{0,17}(x[1-9][0-9]{0,17})*", text):
        raise ValueError(f"expected one of {SCALE_SYNTAX}, not {text!r}")
    sizes = tuple(map(int, text.removeprefix("block:").split("x")))
    return Blocking(sizes=sizes, adapts=True), FLOAT32


def quantize(
    source: Path,
    destination: Path,
    *,
    format: str | None = None,
    scale: str | None = None,
    layout: str | None = None,
    activations: Activations | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    column: Sequence[str] = (),
    force: bool = False,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Summary:
    output = Output(source, destination, column, force, scheduler)
    opened, patterns = output.source, Patterns(include, exclude)
    if opened.config is not None:
        output.check_holds_model()
    elif layout or activations:
        flag = "--layout" if layout else "--activations"
        raise ValueError(f"{opened.path}: {flag} is for a model folder, with a config.json")
    models.refuse_model_parts(opened)
    notes = (review := Review(opened)).check_for_quantizing() + format_notes(format)
    if opened.config is not None and opened.readings:
        if format or scale or layout or activations or include or exclude:
            raise ValueError(
                f"{opened.path}: is already quantized: "
                "to change how, use requantize or the original"
            )
        kept = {
            name: steps.keeping(each, _reason_not_to_quantize(each) or "left alone by its config")
            for name, each in opened.tensors.items()
        }
        return output.carry_out("quantized", [], kept, opened, progress)
    if not output.holds_scales and scale not in (None, "none"):
        raise ValueError(f"{destination}: holds codes alone: scales need .safetensors")

    chosen = WRITABLE_LAYOUTS[layout] if layout else DEFAULT_LAYOUT
    default = chosen.default_blocking if output.holds_scales else None, FLOAT32
    scheme = Scheme(FORMATS[format or "e4m3fn"], *(parse_scale(scale) if scale else default))
    reasons = _reasons_to_keep(opened, review, patterns)
    if opened.config is None:
        notes += _check_patterns(opened, patterns, reasons)
    else:
        notes += models.check_format(opened.path, scheme.format, chosen)
        group = Group(scheme.blocking, activations or "dynamic")
        opened, more = _new_model(models.NewModel(opened, chosen), group, patterns, reasons)
        notes += more

    def step(tensor: Tensor, reason: str | None) -> Step:
        if reason:
            return steps.keeping(tensor, reason)
        if not scheme.blocking:
            return steps.quantizing(tensor, scheme, None)
        block, original = scheme.block_for(tensor.data.shape), tensor.data.dtype
        file_shape = (1,) if opened.config is not None and scheme.blocking == BY_TENSOR else None
        scaling = Scaling(block, scheme.scale_dtype, original, chosen.scale_suffix, file_shape)
        return steps.quantizing(tensor, scheme, scaling)

    plan = {name: step(tensor, reasons[name]) for name, tensor in opened.tensors.items()}
    formats = {step.dtype for step in plan.values() if step.tensor.holds_codes}
    if format and formats - {DTYPES[scheme.format]}:
        notes.append("Some tensors were already in another fp8 format: requantize changes those.")
    return output.carry_out("quantized", notes, plan, opened, progress)


def _reasons_to_keep(source: Source, review: Review, patterns: Patterns) -> dict[str, str | None]:
    """For every tensor. Those with None are to be quantized."""
    scales = {source.full_name(f, n) for f in source.files for n in f.tensors if n in review.scales}
    is_model, reasons = source.config is not None, {}
    for name, tensor in source.tensors.items():
        reason = _reason_not_to_quantize(tensor)
        reason = reason or ("already quantized" if name in scales else None)
        reason = reason or (choosing.reason_to_keep(name, tensor, patterns) if is_model else None)
        reasons[name] = reason or patterns.reason_to_keep(name)
    if is_model:
        reasons |= dict.fromkeys(choosing.joined_with_excluded(reasons, patterns), choosing.JOINED)
    return reasons


def _new_model(
    model: models.NewModel, group: Group, patterns: Patterns, reasons: Mapping[str, str | None]
) -> tuple[Checkpoint, list[str]]:
    """The source with its new config, and notes for the summary."""
    model.check_group(group)
    notes = _check_patterns(model.source, patterns, reasons)
    groups = choosing.checked_groups(model, reasons, patterns, group)
    if joined := [name for name, reason in reasons.items() if reason == choosing.JOINED]:
        notes.append(
            f"Also left {len(joined)} weight(s) alone, as vLLM and SGLang join each with one that "
            f"was excluded, and need both to have one type: {some_of(joined)}."
        )
    return model.described(groups), notes + model.check_shapes(groups) + model.notes(groups)


def _reason_not_to_quantize(tensor: Tensor) -> str | None:
    dtype = tensor.data.dtype
    if format_of(dtype):
        return "already quantized"
    return None if dtype in WIDE_FLOATS else _KINDS.get(dtype.kind, dtype.name)


def _check_patterns(
    source: Source, patterns: Patterns, reasons: Mapping[str, str | None]
) -> list[str]:
    for pattern in patterns.include:
        matched = {reason for name, reason in reasons.items() if matches(name, pattern)}
        if not matched & {None, "excluded", choosing.JOINED}:
            listed = ", ".join(sorted(map(str, matched)))
            found = f"only what is kept ({listed})" if matched else "no tensor"
            raise ValueError(f"{source.path}: --include {pattern!r} matches {found}")
    return [
        f"--exclude {pattern!r} matched no tensor."
        for pattern in patterns.exclude
        if not any(matches(name, pattern) for name in reasons)
    ]
