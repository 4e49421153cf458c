"""What the commands that read tensors print: a table of the tensors, and then the totals."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._checking.values import counted
from .._pipeline.summary import Summary, TensorSummary, printable, worst_first
from .._scaled.accuracy import ErrorReport, Errors
from .grouping import Group, each_alone, grouped, shared_parts
from .page import Column, Page, Table
from .printing import as_bytes

_MOST_UNGROUPED = 10
_MOST_ROWS = 30


def page_of(summary: Summary, shows_all: bool) -> Page:
    describe = _contents if summary.action == "inspected" else _changes
    nothing_was_updated = summary.files and not summary.tensors
    page = [] if nothing_was_updated else describe(summary, shows_all)
    return [*page, *map(printable, summary.notes)]


def _rows(
    tensors: Mapping[str, TensorSummary], rank: Callable[[TensorSummary], Any], shows_all: bool
) -> tuple[list[Group], list[str]]:
    """The rows by their worst tensor, and sentences on how they fall short of listing each one."""
    is_short = shows_all or len(tensors) <= _MOST_UNGROUPED
    groups = each_alone(tensors) if is_short else grouped(tensors)
    groups.sort(key=lambda group: min(map(rank, group.tensors)))
    shown, remarks = groups if shows_all else groups[:_MOST_ROWS], []
    if any(len(group.tensors) > 1 for group in shown):
        remarks.append("A * stands for any number.")
    if hidden := len(tensors) - sum(len(group.tensors) for group in shown):
        remarks.append(f"The table leaves out {counted(hidden, 'tensor')}.")
    return shown, [" ".join([*remarks, "Add --all to list every tensor."])] if remarks else []


def _description(groups: Sequence[Group]) -> list[Column]:
    def block(group: Group) -> str:
        blocks = [tensor.scaling.block for tensor in group.tensors if tensor.scaling]
        return "x".join(shared_parts(blocks)) or "1" if blocks else "-"

    def shape(group: Group) -> str:
        return "x".join(shared_parts(tensor.shape for tensor in group.tensors)) or "scalar"

    counts = [len(group.tensors) for group in groups]
    return [
        Column("tensor", [printable(group.name) for group in groups], holds_names=True),
        *([_counts("count", counts)] if max(counts) > 1 else []),
        Column("dtype", [printable(str(group.tensors[0].dtype)) for group in groups]),
        Column("shape", list(map(shape, groups))),
        Column("block", list(map(block, groups))),
    ]


def _counts(heading: str, counts: Sequence[int]) -> Column:
    return Column(heading, [f"{count:,}" for count in counts], is_number=True, is_count=True)


def _contents(summary: Summary, shows_all: bool) -> Page:
    total = summary.total()
    groups, remarks = _rows(summary.tensors, lambda tensor: -tensor.nonfinite, shows_all)
    table: Page = [_table_of_contents(groups), *remarks, ""] if groups else []
    return [
        *table,
        f"{counted(total['tensors'], 'tensor')}, {counted(total['size'], 'value')}, "
        f"{as_bytes(total['bytes'])}, {total['nonfinite']:,} non-finite.",
        *([f"The layout is {summary.layout}."] if summary.layout else []),
    ]


def _table_of_contents(groups: Sequence[Group]) -> Table:
    def absmax(group: Group) -> str:
        found = [tensor.absmax for tensor in group.tensors if tensor.absmax is not None]
        return f"{max(found):.4g}" if found else "-"

    sizes = [as_bytes(sum(tensor.nbytes for tensor in group.tensors)) for group in groups]
    nonfinite = _counts("non-finite", [sum(t.nonfinite for t in each.tensors) for each in groups])
    figures = [Column("bytes", sizes, True), Column("absmax", list(map(absmax, groups)), True)]
    return Table([*_description(groups), *figures, nonfinite], expendable=["bytes"])


def _report(tensor: TensorSummary) -> ErrorReport:
    return (tensor.errors or Errors()).report()


def _rank_by_error(tensor: TensorSummary) -> tuple[bool, float]:
    """The SNR leaves out NaN and Inf, so a tensor that has them could otherwise look good."""
    report = _report(tensor)
    return not report.nonfinite, worst_first(report)


def _table_of_errors(groups: Sequence[Group]) -> Table:
    reports = [list(map(_report, group.tensors)) for group in groups]
    least_snrs = [f"{min(each, key=worst_first).snr_db:.1f}" for each in reports]
    max_errors = [f"{max(report.max_error for report in each):.3g}" for each in reports]
    counts = [
        _counts("saturated", [sum(report.saturated for report in each) for each in reports]),
        _counts("flushed", [sum(report.flushed for report in each) for each in reports]),
        _counts("non-finite", [sum(report.nonfinite for report in each) for each in reports]),
    ]
    figures = [Column("SNR dB", least_snrs, True), Column("max error", max_errors, True)]
    return Table([*_description(groups), *figures, *counts], expendable=["block", "shape", "dtype"])


def _changes(summary: Summary, shows_all: bool) -> Page:
    changed = {name: tensor for name, tensor in summary.tensors.items() if not tensor.reason}
    reasons = {name: tensor.reason for name, tensor in summary.tensors.items() if tensor.reason}
    is_comparison = summary.action == "compared"
    kept = "Not counted" if is_comparison else "Passed through unchanged"
    page: list[str | Table] = []
    if changed:
        page += [*_errors_by_tensor(changed, shows_all), ""]
    if reasons and shows_all:
        names = Column("tensor", list(map(printable, reasons)), holds_names=True)
        page += [f"{kept}:", Table([names, Column("reason", list(reasons.values()))]), ""]

    total, report = summary.total(), summary.total_errors().report()
    before, after, seconds = total["original_bytes"], total["bytes"], total["seconds"]
    share = f" ({after / before:.0%})" if before else ""
    page.append(
        f"{summary.action.capitalize()} {len(changed):,} of {counted(total['tensors'], 'tensor')}: "
        f"{as_bytes(before)} to {as_bytes(after)}{share} "
        f"in {seconds:.2f} s, {as_bytes(before / seconds)}/s."
    )
    if changed:
        page.append(_error_line(report, is_comparison))
        page.append(
            f"Of {counted(report.size, 'value')}: {report.saturated:,} saturated, "
            f"{report.flushed:,} flushed to zero, {report.nonfinite:,} non-finite."
        )
    if counts := Counter(reasons.values()):
        listed = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
        page.append(f"{kept}, by reason: {listed}.")
    if summary.action == "quantized" and any(map(_needed_scales, changed.values())):
        page.append(
            "Values were lost because they were written without scales. A .npy or .npz file cannot "
            "hold scales, so write a .safetensors file, and do not use --scale none."
        )
    return page


def _needed_scales(tensor: TensorSummary) -> bool:
    """A few values near zero are flushed even where the format's range suits the data."""
    report = _report(tensor)
    return not tensor.scaling and bool(report.saturated or report.flushed > report.size / 20)


def _errors_by_tensor(tensors: Mapping[str, TensorSummary], shows_all: bool) -> Page:
    groups, remarks = _rows(tensors, _rank_by_error, shows_all)
    if not any(each.max_error or each.nonfinite for each in map(_report, tensors.values())):
        return [Table(_description(groups), expendable=["block"]), *remarks]
    heading = ["The least accurate tensors come first."] if len(tensors) > 1 else []
    if any(len(group.tensors) > 1 for group in groups):
        heading = ["The least accurate tensors come first, and each row shows its worst SNR."]
    if len(groups[0].tensors) > 1:
        worst = min(tensors, key=lambda name: _rank_by_error(tensors[name]))
        remarks.append(f"The least accurate of all is {printable(worst)}.")
    return [*heading, _table_of_errors(groups), *remarks]


def _error_line(report: ErrorReport, is_comparison: bool) -> str:
    if report.max_error:
        return (
            f"Signal-to-noise ratio (SNR): {report.snr_db:.1f} dB. "
            f"Error: max {report.max_error:.3g}, RMS {report.rms_error:.3g}."
        )
    if math.isnan(report.snr_db):
        return "Error: unknown, as no value could be compared."
    if report.nonfinite:
        return "Error: zero in the values that stayed finite."
    return "Error: none." if is_comparison else "This step added no error to the source's values."
