"""inspect and compare."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.catalogue import WIDE_FLOATS, format_of
from .._io.sources import Source, open_source
from .._io.stored import Tensor
from .._scaled.errors import Comparison, Errors
from .._scaled.items import FLOAT32, FLOAT64, Items
from .._scaled.tiling import Piece, tiling_of
from .output import check_destination
from .plot import Plot, histogram
from .selection import refuse_loose_scales, with_columns
from .steps import naming
from .summary import Row, Summary, progress


def _is_real(tensor: Tensor) -> bool:
    dtype = tensor.data.dtype
    return dtype in WIDE_FLOATS or dtype.kind in "biu" or format_of(dtype) is not None


def inspect(arguments: Namespace) -> Summary:
    summary = Summary("inspected")
    tensors = with_columns(open_source(arguments.source), arguments.column).tensors
    with progress(sum(tensor.data.nbytes for tensor in tensors.values())) as bar:
        for name, tensor in tensors.items():
            data, absmax, nonfinite = tensor.data, None, 0
            if _is_real(tensor) and data.nbytes:
                with tensor.opened() as items:
                    absmax, nonfinite = _scan(items, data.dtype.itemsize, bar.update)
            summary.rows[name] = Row(
                data.dtype,
                data.shape,
                tensor.scaling,
                tensor.nbytes,
                absmax=absmax,
                nonfinite=nonfinite,
            )
    return summary


def _scan(items: Items, width: int, advance: Callable[[int], object]) -> tuple[float, int]:
    """The largest finite magnitude, and the number of items that are not finite."""
    wide = FLOAT32 if np.can_cast(items.dtype, FLOAT32) else FLOAT64

    def scan(piece: Piece) -> tuple[int, float, int]:
        with np.errstate(all="ignore"):
            sizes = np.abs(items.read(piece.items).astype(wide, copy=False))
        finite = np.isfinite(sizes)
        if nonfinite := sizes.size - int(np.count_nonzero(finite)):
            sizes[~finite] = 0
        return sizes.size, float(sizes.max()), nonfinite

    absmax, nonfinite = 0.0, 0
    for size, peak, count in tiling_of(items.shape, (1,) * len(items.shape)).map(scan):
        absmax, nonfinite = max(absmax, peak), nonfinite + count
        advance(size * width)
    return absmax, nonfinite


def compare(arguments: Namespace) -> Summary:
    original = with_columns(open_source(arguments.source), arguments.column)
    quantized = open_source(arguments.quantized)
    plot = None
    if arguments.plot:
        check_destination(arguments.plot, [original, quantized], force=arguments.force)
        plot = Plot(arguments.plot)
    summary = Summary("compared")
    pairs = _pairs(original, quantized, summary.notes)
    with progress(sum(before.data.nbytes for before, _ in pairs.values())) as bar:
        for name, (before, after) in pairs.items():
            errors, reason = None, "not real numbers"
            if _is_real(before) and _is_real(after):
                with naming(after.data.path, name):
                    errors, counts = _compare(before, after, bar.update, draws=plot is not None)
                    is_same = before.data.dtype == after.data.dtype and not errors.max_error
                    is_same = is_same and (not errors.nonfinite or _are_equal(before, after))
                reason = "unchanged" if is_same else ""
                if plot and not reason:
                    plot.add(name, counts, errors.report())
            summary.rows[name] = Row(
                after.data.dtype,
                after.data.shape,
                after.scaling,
                after.nbytes,
                before.nbytes,
                reason or None,
                errors,
            )
    if plot:
        summary.notes += plot.save(force=arguments.force)
    return summary


def _pairs(
    original: Source, quantized: Source, notes: list[str]
) -> dict[str, tuple[Tensor, Tensor]]:
    befores, afters = original.tensors, quantized.tensors
    refuse_loose_scales(befores)
    refuse_loose_scales(afters)
    is_bare = original.files[0].is_bare or quantized.files[0].is_bare
    if is_bare and len(befores) == len(afters) == 1:  # such a tensor is named after its file
        afters = dict(zip(befores, afters.values(), strict=True))
    pairs = {name: (before, afters[name]) for name, before in befores.items() if name in afters}
    if not pairs:
        raise ValueError(f"{quantized.path}: has no tensor's name in common with {original.path}")
    for source, names in ((original, befores), (quantized, afters)):
        if alone := [name for name in names if name not in pairs]:
            notes.append(f"Only in {source.path}: {', '.join(alone)}.")
    return pairs


def _are_equal(before: Tensor, after: Tensor) -> bool:
    with before.opened() as a, after.opened() as b, np.errstate(invalid="ignore"):
        pieces = tiling_of(a.shape, (1,) * len(a.shape))
        return all(
            np.array_equal(a.read(each.items), b.read(each.items), equal_nan=True)
            for each in pieces
        )


def _compare(
    before: Tensor, after: Tensor, advance: Callable[[int], object], *, draws: bool
) -> tuple[Errors, Any]:
    """With `draws`, the histograms of both too."""
    with before.opened() as original, after.opened() as quantized:
        comparison = Comparison(original, quantized)

        def work(piece: Piece) -> tuple[Errors, Any]:
            sides = (original, quantized) if draws else ()
            return comparison.errors(piece), np.array(
                [histogram(each.read(piece.items)) for each in sides]
            )

        total, counts = Errors(), 0
        for errors, more in comparison.tiling.map(work):
            total, counts = total.joined(errors), counts + more
            advance(errors.size * before.data.dtype.itemsize)
    return total, counts
