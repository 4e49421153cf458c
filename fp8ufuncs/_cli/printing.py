"""What a command prints: its progress, and then a summary as text or as JSON."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tqdm import tqdm

from .._checking.values import counted
from .._pipeline.summary import Summary, TensorSummary, printable, worst_first
from .._pipeline.workers import Advance
from .._scaled.accuracy import ErrorReport, Errors

_MOST_ROWS = 10  # after a command that writes
_ERROR_HEADINGS = ["SNR dB", "max error", "saturated", "flushed", "non-finite"]


class Answer(NamedTuple):
    """What a command that has no tensors to summarize prints, without and with --json."""

    text: str
    fields: dict[str, Any]


@contextmanager
def progress_bar(total_bytes: int) -> Iterator[Advance]:
    """Shown only on a terminal."""
    hidden = not (sys.stderr and sys.stderr.isatty())
    with tqdm(total=total_bytes, unit="B", unit_scale=True, disable=hidden, leave=False) as bar:
        yield bar.update


def as_json(summary: Summary | Answer) -> str:
    fields = summary.fields if isinstance(summary, Answer) else summary.as_dict()
    return json.dumps(fields, indent=2, allow_nan=False)


def as_text(summary: Summary | Answer) -> str:
    if isinstance(summary, Answer):
        return summary.text
    lines = _contents(summary) if summary.action == "inspected" else _changes(summary)
    lines = [] if summary.files and not summary.tensors else lines
    return "\n".join([*lines, *map(printable, summary.notes)])


def as_bytes(count: float) -> str:
    return tqdm.format_sizeof(count, "B") if count >= 1000 else f"{count:.0f}B"


def aligned(lines: list[list[str]], text_columns: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]


def _description(name: str, tensor: TensorSummary) -> list[str]:
    shape = "x".join(map(str, tensor.shape)) or "scalar"
    block = "x".join(map(str, tensor.scaling.block)) if tensor.scaling else "-"
    return [printable(name), printable(str(tensor.dtype)), shape, block or "1"]


def _error_cells(tensor: TensorSummary) -> list[str]:
    report = (tensor.errors or Errors()).report()
    counts = report.saturated, report.flushed, report.nonfinite
    return [f"{report.snr_db:.1f}", f"{report.max_error:.3g}", *(f"{n:,}" for n in counts)]


def _error_line(report: ErrorReport) -> str:
    if report.max_error:
        figures = f"SNR {report.snr_db:.1f} dB, max {report.max_error:.3g}"
        return f"Error: {figures}, RMS {report.rms_error:.3g}."
    if math.isnan(report.snr_db):
        return "Error: unknown, as no value could be compared."
    return "Error: zero in the values that stayed finite." if report.nonfinite else "Error: none."


def _contents(summary: Summary) -> list[str]:
    total = summary.total()
    lines = [["tensor", "dtype", "shape", "block", "bytes", "absmax", "non-finite"]]
    for name, each in summary.tensors.items():
        absmax = "-" if each.absmax is None else f"{each.absmax:.4g}"
        lines.append(
            [*_description(name, each), as_bytes(each.nbytes), absmax, f"{each.nonfinite:,}"]
        )
    return [
        *aligned(lines, 4),
        "",
        f"{counted(total['tensors'], 'tensor')}, {counted(total['size'], 'value')}, "
        f"{as_bytes(total['bytes'])}, {total['nonfinite']:,} non-finite.",
        *([f"The layout is {summary.layout}."] if summary.layout else []),
    ]


def _changes(summary: Summary) -> list[str]:
    tensors, is_comparison = summary.tensors, summary.action == "compared"
    changed = {name: each for name, each in tensors.items() if not each.reason}
    names, lines = list(changed), []
    if not is_comparison and len(names) > _MOST_ROWS:
        names.sort(key=lambda name: worst_first((changed[name].errors or Errors()).report()))
        del names[_MOST_ROWS:]
        lines.append(f"The {_MOST_ROWS} least accurate tensors (--json has all):")
    if cells := [[*_description(n, changed[n]), *_error_cells(changed[n])] for n in names]:
        lines += [
            *aligned([["tensor", "dtype", "shape", "block", *_ERROR_HEADINGS], *cells], 4),
            "",
        ]

    total, report = summary.total(), summary.total_errors().report()
    before, after, seconds = total["original_bytes"], total["bytes"], total["seconds"]
    share = f" ({after / before:.0%})" if before else ""
    lines.append(
        f"{summary.action.capitalize()} {len(changed):,} of {counted(len(tensors), 'tensor')}: "
        f"{as_bytes(before)} to {as_bytes(after)}{share} "
        f"in {seconds:.2f} s, {as_bytes(before / seconds)}/s."
    )
    if changed:
        lines.append(_error_line(report))
        lines.append(
            f"Of {counted(report.size, 'value')}: {report.saturated:,} saturated, "
            f"{report.flushed:,} flushed to zero, {report.nonfinite:,} non-finite."
        )
    if reasons := Counter(each.reason for each in tensors.values() if each.reason):
        kept = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        lines.append(f"{'Not counted' if is_comparison else 'Passed through unchanged'}: {kept}.")
    return lines
