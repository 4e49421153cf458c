"""The plan of `quantize`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from ..._base.formats import Format
from ..._base.known_dtypes import DTYPES, WIDE_FLOATS, Descriptor, format_of
from ..._checkpoints import choosing, models, servers, writable
from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.layers import Patterns, matches
from ..._checkpoints.layouts import DEFAULT_LAYOUT, WRITABLE_LAYOUTS
from ..._checkpoints.layouts.record import Activations, Group, Layout
from ..._checkpoints.reading import Follows
from ..._checkpoints.review import Review
from ..._io.stored import Source, Tensor
from ..._scaled.blocks import BY_ROW, BY_TENSOR, Blocking
from ..._scaled.flat import FLOAT32
from ..._scaled.named import E8M0, NamedScheme
from ..._scaled.scheme import ScaleRounding, Scheme
from .. import steps
from ..output import Common, Output
from ..sources import some_of
from ..steps import Step
from ..summary import Summary
from ..workers import Progress, no_progress
from .notes import format_notes
from .targets import DEFAULT_TARGET, target_named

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
        raise ValueError(f"for the scale, expected one of {SCALE_SYNTAX}, not {text!r}")
    sizes = tuple(map(int, text.removeprefix("block:").split("x")))
    return Blocking(sizes=sizes, adapts=True), FLOAT32


def quantize(
    source: Path,
    destination: Path,
    *,
    format: str | None = None,
    scale: str | None = None,
    scale_rounding: ScaleRounding | None = None,
    search: bool = False,
    layout: str | None = None,
    activations: Activations | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    progress: Progress = no_progress,
    **common: Unpack[Common],
) -> Summary:
    # A default becomes false, so that --update sees no difference if the user spells it out.
    options = {
        "format": format != DEFAULT_TARGET and format,
        "scale": scale != "row" and scale,
        "scale_rounding": scale_rounding != "floor" and scale_rounding,
        "search": search,
        "layout": layout != DEFAULT_LAYOUT.name and layout,
        "activations": activations,
        "include": sorted({*include}),
        "exclude": sorted({*exclude}),
    }
    output = Output("quantize", options, source, destination, Follows.EVERYTHING, **common)
    opened, patterns = output.source, Patterns(include, exclude)
    if opened.config is not None:
        output.check_holds_model()
    elif layout or activations:
        flag = "--layout" if layout else "--activations"
        raise ValueError(
            f"{opened.path}: {flag} is for a model folder, with a config.json beside its weights, "
            f"and this is not one: give such a folder, or leave out {flag}"
        )
    models.refuse_model_parts(opened)
    notes = (review := Review(opened)).check_for_quantizing() + format_notes(format)
    if opened.config is not None and opened.readings:
        if any([format, scale, scale_rounding, search, layout, activations, include, exclude]):
            raise ValueError(
                f"{opened.path}: is already quantized, so these options would change nothing: "
                "use `fp8ufuncs requantize`, or quantize the original model"
            )
        kept = {
            name: steps.keeping(each, _reason_not_to_quantize(each) or "left alone by its config")
            for name, each in opened.tensors.items()
        }
        return output.carry_out("quantized", [], kept, opened, progress)

    target = target_named(format)
    chosen = WRITABLE_LAYOUTS[layout] if layout else writable.default_layout(opened.config, target)
    scheme = _scheme(output, target, chosen, scale, scale_rounding, search)
    reasons = _reasons_to_keep(opened, review, patterns, chosen)
    if opened.config is None:
        notes += _check_patterns(opened, patterns, reasons)
        picked = (name for name, reason in reasons.items() if not reason)
        plan = {name: _step(opened.tensors[name], scheme) for name in picked}
    else:
        notes += writable.check_format(opened.path, target, chosen)
        named = target if isinstance(target, NamedScheme) else None
        default: Activations = "none" if scheme.format.is_narrow else "dynamic"
        group = Group(scheme.blocking, activations or default, named)
        model = models.NewModel(opened, chosen)
        groups, more = _checked_groups(model, group, patterns, reasons)
        notes += more
        opened, plan = model.described(groups), _model_steps(model, groups, scheme)
    plan = {
        name: steps.keeping(tensor, reason) if (reason := reasons[name]) else plan[name]
        for name, tensor in opened.tensors.items()
    }
    formats = {step.dtype for step in plan.values() if step.tensor.holds_codes}
    if format and formats - {DTYPES[scheme.format]}:
        notes.append("Some tensors were already in another format: requantize changes those.")
    return output.carry_out("quantized", notes, plan, opened, progress)


def _scheme(
    output: Output,
    target: Format | NamedScheme,
    layout: Layout,
    scale: str | None,
    scale_rounding: ScaleRounding | None,
    search: bool,
) -> Scheme:
    blocking: Blocking | None
    if not isinstance(target, NamedScheme):
        default = layout.default_blocking if output.holds_scales else None, FLOAT32
        fmt, (blocking, scale_dtype) = target, parse_scale(scale) if scale else default
    elif scale and parse_scale(scale) != (target.blocking, target.scale_dtype):
        raise ValueError(
            f"--format {target.name} has its own blocks and scales: leave out --scale, or use "
            f"--format {target.format.suffix} for the same codes with scales of your choice"
        )
    else:
        fmt, blocking, scale_dtype = target.format, target.blocking, target.scale_dtype
    if blocking or search:
        output.check_holds_scales()
    if search and not blocking:
        raise ValueError(
            "--search chooses scales, so it cannot go with --scale none: leave out one of the two"
        )
    if scale_rounding and scale_dtype != E8M0:
        raise ValueError(
            "--scale-rounding is for powers of two, but these options make no such scales: leave "
            "it out, or use an MX format such as --format mxfp8, or --scale mx"
        )
    return Scheme(fmt, blocking, scale_dtype, scale_rounding, search=search)


def _step(tensor: Tensor, scheme: Scheme) -> Step:
    data = tensor.data
    scaling = steps.scaling_for(scheme, data.shape, data.dtype) if scheme.blocking else None
    return steps.quantizing(tensor, scheme, scaling)


def _model_steps(
    model: models.NewModel, groups: Mapping[str, Group], scheme: Scheme
) -> dict[str, Step]:
    """A step for each weight. Layers that servers join share a tensor scale, as they keep one."""
    found = {}
    for layer, group in groups.items():
        tensor = model.source.tensors[model.weight_name(layer)]
        scaling = model.scaling_of(layer, group, scheme.scale_dtype, tensor.data.dtype)
        found[layer] = steps.quantizing(tensor, scheme, scaling)
    kinds = (*servers.FUSED, *servers.FUSED_IN_SOME_MODELS) if scheme.needs_tensor_scale else ()
    for members in servers.fused_sets(groups, kinds):
        peak = steps.SharedPeak([found[layer].tensor for layer in members], scheme)
        found |= {layer: replace(found[layer], shared_peak=peak) for layer in members}
    return {model.weight_name(layer): step for layer, step in found.items()}


def quantized_by_default(source: Checkpoint) -> list[str]:
    """The names of the tensors that quantize converts if it is given no options."""
    models.refuse_model_parts(source)
    (review := Review(source)).check_for_quantizing()
    if source.config is not None and source.readings:
        return []
    reasons = _reasons_to_keep(source, review, Patterns((), ()), DEFAULT_LAYOUT)
    return [name for name, reason in reasons.items() if not reason]


def _reasons_to_keep(
    source: Source, review: Review, patterns: Patterns, layout: Layout
) -> dict[str, str | None]:
    """Why each tensor is to be kept as it is, or None for one that is to be quantized."""
    scales = {source.full_name(f, n) for f in source.files for n in f.tensors if n in review.scales}
    is_model, reasons = source.config is not None, {}
    for name, tensor in source.tensors.items():
        reason = _reason_not_to_quantize(tensor)
        reason = reason or ("already quantized" if name in scales else None)
        if is_model:
            reason = reason or choosing.reason_to_keep(name, tensor, patterns, layout)
        reasons[name] = reason or patterns.reason_to_keep(name)
    if is_model:
        reasons |= dict.fromkeys(choosing.joined_with_excluded(reasons, patterns), choosing.JOINED)
    return reasons


def _checked_groups(
    model: models.NewModel, group: Group, patterns: Patterns, reasons: Mapping[str, str | None]
) -> tuple[dict[str, Group], list[str]]:
    """The layers to quantize, and notes for the summary."""
    model.check_group(group)
    notes = _check_patterns(model.source, patterns, reasons)
    groups = choosing.checked_groups(model, reasons, patterns, group)
    if joined := [name for name, reason in reasons.items() if reason == choosing.JOINED]:
        notes.append(
            f"Also left {len(joined)} weight(s) alone, as vLLM and SGLang join each with one that "
            f"was excluded, and need both to have one type: {some_of(joined)}."
        )
    return groups, notes + model.check_shapes(groups) + model.notes(groups)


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
            found = "no tensor: give a whole name or a pattern such as '*part*'"
            if matched:
                found = f"only what is kept ({listed}) and never quantized: pick other tensors"
            raise ValueError(
                f"{source.path}: --include {pattern!r} matches {found}. "
                "`fp8ufuncs inspect` lists the names"
            )
    return [
        f"--exclude {pattern!r} matched no tensor."
        for pattern in patterns.exclude
        if not any(matches(name, pattern) for name in reasons)
    ]
