"""The commands `inspect` and `compare`, which read every value and report on each tensor."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.known_dtypes import WIDE_FLOATS, format_of
from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.folders import WEIGHT_ENDINGS
from .._checkpoints.reading import Follows
from .._checkpoints.review import Review
from .._io.kinds import KINDS
from .._io.stored import Source, Stored, Tensor
from .._scaled.accuracy import Comparison, Errors
from .._scaled.flat import FLOAT32, FLOAT64, FlatData
from .._scaled.tiling import Piece, tiling_of
from .destinations import check_destination
from .plot import Plot, histogram
from .sources import left_out_notes, open_source, skipped_names, with_columns
from .steps import naming
from .summary import Summary, TensorSummary
from .workers import Advance, Progress, no_progress


def _is_real(tensor: Tensor) -> bool:
    dtype = tensor.data.dtype
    return dtype in WIDE_FLOATS or dtype.kind in "biu" or format_of(dtype) is not None


def _unread_notes(source: Source) -> list[str]:
    endings = (*WEIGHT_ENDINGS, *KINDS)
    unread = [path for path in source.other_files if path.name.lower().endswith(endings)]
    notes = [f"Not read in {source.path}: {skipped_names(source, unread)}."] if unread else []
    return notes + left_out_notes(source)


def inspect(
    source: Path, *, column: Sequence[str] = (), progress: Progress = no_progress
) -> Summary:
    summary, unscanned = Summary("inspected"), []
    opened = open_source(source)
    summary.layout = layout = opened.layout.name if opened.layout else None
    if layout and column and (opened.config is not None or {*column} - opened.tensors.keys()):
        opened = with_columns(open_source(source, Follows.USUAL_KEY), column)  # by stored names
        notes = ["These tensors are listed as they are stored, so codes are without their scales."]
    else:
        notes = Review(opened := with_columns(opened, column)).notes()
    summary.notes, tensors = notes + _unread_notes(opened), opened.tensors
    with progress(sum(tensor.data.nbytes for tensor in tensors.values())) as advance:
        for name, tensor in tensors.items():
            data, absmax, nonfinite = tensor.data, None, 0
            if not (_is_real(tensor) or data.dtype.kind in "fc"):
                unscanned.append(name)
            elif data.nbytes:
                with tensor.opened() as flat:
                    absmax, nonfinite = _scan(flat, data, advance)
            described = data.dtype, data.shape, tensor.scaling, tensor.nbytes
            absmax = absmax if _is_real(tensor) else None
            summary.tensors[name] = TensorSummary(*described, absmax=absmax, nonfinite=nonfinite)
    if unscanned:
        summary.notes.append(f"Not scanned, as they are not plain numbers: {', '.join(unscanned)}.")
    return summary.finished()


def _scan(flat: FlatData, data: Stored, advance: Advance) -> tuple[float, int]:
    """The largest finite magnitude, and the number of items that are not finite."""
    wide = FLOAT32 if np.can_cast(flat.dtype, FLOAT32) else FLOAT64

    def scan(piece: Piece) -> tuple[int, float, int]:
        with np.errstate(all="ignore"):
            values = flat.read(piece.items)
            sizes = np.abs(values.real.astype(wide, copy=False))
            finite = np.isfinite(sizes if np.can_cast(values.dtype, wide) else values)
        if nonfinite := sizes.size - int(np.count_nonzero(finite)):
            sizes[~finite] = 0
        return sizes.size, float(sizes.max()), nonfinite

    absmax, nonfinite = 0.0, 0
    for size, peak, count in tiling_of(flat.shape, (1,) * len(flat.shape)).map(scan):
        absmax, nonfinite = max(absmax, peak), nonfinite + count
        advance(data.nbytes_of(size))
    return absmax, nonfinite


def compare(
    source: Path,
    quantized: Path,
    *,
    column: Sequence[str] = (),
    plot: Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> Summary:
    original = with_columns(open_source(source), column)
    result, chart = _with_same_columns(open_source(quantized), original), None
    if plot:
        check_destination(plot, [original, result], force=force)
        chart = Plot(plot)
    summary = Summary("compared")
    for each in (original, result):
        unread = [note for note in _unread_notes(each) if note not in summary.notes]
        summary.notes += Review(each).check(judges_magnitudes=False) + unread
    pairs, spoiled, skipped = _pairs(original, result, summary.notes), [], []
    with progress(sum(before.data.nbytes for before, _ in pairs.values())) as advance:
        for name, (before, after) in pairs.items():
            errors = None
            if _is_real(before) and _is_real(after):
                with naming(after.data.path, name):
                    found = _compare(before, after, advance, draws=plot is not None)
                errors = found.errors
                spoiled += [name] if found.in_nonfinite else []
                differs = errors.max_error or found.in_nonfinite or found.in_signs
                reason = "" if differs or before.data.dtype != after.data.dtype else "unchanged"
                if chart and not reason:
                    chart.add(name, found.histograms, errors.report())
            else:
                kinds = {each.data.dtype.kind for each in (before, after) if not _is_real(each)}
                reason = "wider than float64" if kinds == {"f"} else "not real numbers"
                skipped.append(name)
            data, sizes = after.data, (after.nbytes, before.nbytes)
            summary.tensors[name] = TensorSummary(
                data.dtype, data.shape, after.scaling, *sizes, reason or None, errors
            )
    summary.add_warnings()
    if spoiled:
        summary.notes.append(f"The two sides differ in NaN or Inf in {', '.join(spoiled)}.")
    if skipped:
        summary.notes.append(f"Not compared, because of their types: {', '.join(skipped)}.")
    if chart:
        summary.notes += chart.save(force=force)
    return summary.finished()


def _with_same_columns(quantized: Checkpoint, original: Source) -> Checkpoint:
    """If --column picked from the original, nothing else in the other side may stop the command."""
    wanted = {name for file in original.files for name in file.tensors}
    offered = {name for file in quantized.files for name in file.tensors | file.on_request}
    shared = sorted(wanted & offered) if original.picked_from and quantized.config is None else []
    # If the files of a folder share a name, their tensors' full names start with a path. A single
    # file made from that folder has those full names, so picking by column would lose them.
    return with_columns(quantized, shared if original.tensors.keys() == wanted else [])


def _pairs(
    original: Source, quantized: Checkpoint, notes: list[str]
) -> dict[str, tuple[Tensor, Tensor]]:
    befores, afters = original.tensors, quantized.tensors
    is_bare = original.files[0].is_bare or quantized.files[0].is_bare
    if is_bare and len(befores) == len(afters) == 1:  # such a tensor is named after its file
        afters = dict(zip(befores, afters.values(), strict=True))
    pairs = {name: (before, afters[name]) for name, before in befores.items() if name in afters}
    for name in {name for each in quantized.distinct_readings for name in each.extras} & {*pairs}:
        before, after = (each.data for each in pairs[name])
        if {before.shape, after.shape} <= {
            (),
            (1,),
            (1, 1),
        }:  # layouts shape one number differently
            pairs[name] = pairs[name][0], Tensor(replace(after, shape=before.shape))
    if not pairs:
        raise ValueError(
            f"{quantized.path}: has no tensor's name in common with {original.path}, and tensors "
            "are compared by name: `fp8ufuncs inspect` lists the names on each side"
        )
    for source, names in ((original, befores), (quantized, afters)):
        if alone := [name for name in names if name not in pairs]:
            notes.append(f"Only in {source.path}: {', '.join(alone)}.")
    return pairs


class _Differences(NamedTuple):
    """How two tensors differ. `Errors` alone would miss NaN, Inf and the sign of zero."""

    errors: Errors = Errors()
    in_nonfinite: bool = False
    in_signs: bool = False
    histograms: Any = 0

    def joined(self, other: "_Differences") -> "_Differences":
        return _Differences(
            self.errors.joined(other.errors),
            self.in_nonfinite or other.in_nonfinite,
            self.in_signs or other.in_signs,
            self.histograms + other.histograms,
        )


def _compare(before: Tensor, after: Tensor, advance: Advance, *, draws: bool) -> _Differences:
    """Compares two tensors a piece at a time. With `draws`, it also makes a histogram of each."""
    with before.opened() as original, after.opened() as quantized:
        comparison = Comparison(original, quantized)

        def work(piece: Piece) -> _Differences:
            errors = comparison.errors(piece)
            if errors.max_error and not errors.nonfinite and not draws:
                return _Differences(errors)
            a, b = original.read(piece.items), quantized.read(piece.items)
            with np.errstate(all="ignore"):
                is_special = ~(np.isfinite(a) & np.isfinite(b))
                is_same = np.array_equal(a[is_special], b[is_special], equal_nan=True)
                in_signs = np.any((np.signbit(a) != np.signbit(b)) & ~is_special)
            histograms = np.array([histogram(a), histogram(b)]) if draws else 0
            return _Differences(errors, not is_same, bool(in_signs), histograms)

        total = _Differences()
        for found in comparison.tiling.map(work):
            total = total.joined(found)
            advance(before.data.nbytes_of(found.errors.size))
    return total
