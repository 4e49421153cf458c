"""What a command tells: its progress, and then a summary as text or as JSON."""

import dataclasses
import json
import math
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NoReturn

from tqdm import tqdm

from .._base.known_dtypes import Descriptor
from .._io.stored import Scaling
from .._scaled.blocks import Shape
from .._scaled.errors import ErrorReport, Errors

_MOST_ROWS = 10  # after a command that writes
_ERROR_HEADINGS = ["SNR dB", "max error", "saturated", "flushed", "non-finite"]


def plain(text: str) -> str:
    """With control characters spelt out, so that a name cannot move the cursor or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def progress(total_bytes: int) -> "tqdm[NoReturn]":
    """Shown only on a terminal."""
    hidden = not (sys.stderr and sys.stderr.isatty())
    return tqdm(total=total_bytes, unit="B", unit_scale=True, disable=hidden, leave=False)


def some_of(names: list[str]) -> str:
    more = len(names) - _MOST_ROWS
    return ", ".join(names[:_MOST_ROWS]) + (f" and {more} more" if more > 0 else "")


def _bytes(count: float) -> str:
    return tqdm.format_sizeof(count, "B") if count >= 1000 else f"{count:.0f}B"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _table(lines: list[list[str]], text_columns: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]


def worst_first(report: ErrorReport) -> float:
    """A key for sorting, which NaN would upset."""
    return -math.inf if math.isnan(report.snr_db) else report.snr_db


def _error_line(report: ErrorReport) -> str:
    if report.max_error:
        figures = f"SNR {report.snr_db:.1f} dB, max {report.max_error:.3g}"
        return f"Error: {figures}, RMS {report.rms_error:.3g}."
    if math.isnan(report.snr_db):
        return "Error: unknown, as no value could be compared."
    return "Error: zero in the values that stayed finite." if report.nonfinite else "Error: none."


def _error_fields(errors: Errors) -> dict[str, Any]:
    """JSON has no Inf and no NaN."""
    fields = dataclasses.asdict(errors.report())
    return {key: value if math.isfinite(value) else None for key, value in fields.items()}


@dataclass(frozen=True)
class Row:
    dtype: Descriptor
    shape: Shape
    scaling: Scaling | None
    nbytes: int
    original_nbytes: int | None = None
    reason: str | None = None  # for which it was kept, and counts in no total of errors
    errors: Errors | None = None
    absmax: float | None = None
    nonfinite: int = 0

    def description(self) -> list[str]:
        block = "x".join(map(str, self.scaling.block)) if self.scaling else "-"
        return [plain(str(self.dtype)), "x".join(map(str, self.shape)) or "scalar", block or "1"]

    def error_cells(self) -> list[str]:
        report = (self.errors or Errors()).report()
        counts = report.saturated, report.flushed, report.nonfinite
        return [f"{report.snr_db:.1f}", f"{report.max_error:.3g}", *(f"{n:,}" for n in counts)]


@dataclass
class Summary:
    """`action` is what was done to the tensors: "inspected", "compared", "quantized" and so on."""

    action: str
    notes: list[str] = field(default_factory=list)
    rows: dict[str, Row] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)

    def add_warnings(self) -> None:
        """Names the tensors whose loss the total could hide."""
        found = {
            name: row.errors for name, row in self.rows.items() if row.errors and not row.reason
        }
        if names := [name for name, errors in found.items() if errors.hides_variation]:
            self.notes.append(
                f"The RMS error is at least half the standard deviation in {', '.join(names)}. "
                "Such data does not suit fp8: quantize leaves it alone with --exclude."
            )
        if names := [name for name, errors in found.items() if errors.size and not errors.compared]:
            self.notes.append(
                f"Nothing could be compared in {', '.join(names)}: "
                "each value is NaN or Inf, before or after."
            )

    def _total_errors(self) -> Errors:
        found = [row.errors for row in self.rows.values() if row.errors and not row.reason]
        return reduce(Errors.joined, found, Errors())

    def _total(self) -> dict[str, Any]:
        rows = self.rows.values()
        total: dict[str, Any] = {"tensors": len(rows), "bytes": sum(row.nbytes for row in rows)}
        if self.action == "inspected":
            total["size"] = sum(math.prod(row.shape) for row in rows)
            total["nonfinite"] = sum(row.nonfinite for row in rows)
        else:
            total["original_bytes"] = sum(row.original_nbytes or 0 for row in rows)
            total |= _error_fields(self._total_errors())
        return total | {"seconds": time.perf_counter() - self.started, "notes": self.notes}

    def _fields(self, row: Row) -> dict[str, Any]:
        fields = {
            "dtype": str(row.dtype),
            "shape": row.shape,
            "block": row.scaling.block if row.scaling else None,
            "scale_dtype": str(row.scaling.dtype) if row.scaling else None,
            "bytes": row.nbytes,
            "size": math.prod(row.shape),
        }
        if self.action == "inspected":
            return fields | {"absmax": row.absmax, "nonfinite": row.nonfinite}
        fields |= {"original_bytes": row.original_nbytes, "kept": row.reason}
        return fields | (_error_fields(row.errors) if row.errors else {})

    def as_json(self) -> str:
        tensors = {name: self._fields(row) for name, row in self.rows.items()}
        return json.dumps({"tensors": tensors, "total": self._total()}, indent=2, allow_nan=False)

    def as_text(self) -> str:
        lines = self._contents() if self.action == "inspected" else self._changes()
        return "\n".join([*lines, *map(plain, self.notes)])

    def _contents(self) -> list[str]:
        lines = [["tensor", "dtype", "shape", "block", "bytes", "absmax", "non-finite"]]
        for name, row in self.rows.items():
            absmax = "-" if row.absmax is None else f"{row.absmax:.4g}"
            lines.append(
                [plain(name), *row.description(), _bytes(row.nbytes), absmax, f"{row.nonfinite:,}"]
            )
        total = self._total()
        return [
            *_table(lines, 4),
            "",
            f"{_count(total['tensors'], 'tensor')}, {_count(total['size'], 'value')}, "
            f"{_bytes(total['bytes'])}, {total['nonfinite']:,} non-finite.",
        ]

    def _changes(self) -> list[str]:
        changed = {name: row for name, row in self.rows.items() if not row.reason}
        names, lines = list(changed), []
        if self.action != "compared" and len(names) > _MOST_ROWS:
            names.sort(key=lambda name: worst_first((changed[name].errors or Errors()).report()))
            del names[_MOST_ROWS:]
            lines.append(f"The {_MOST_ROWS} least accurate tensors (--json has all):")
        if names:
            cells = [
                [plain(n), *changed[n].description(), *changed[n].error_cells()] for n in names
            ]
            lines += [
                *_table([["tensor", "dtype", "shape", "block", *_ERROR_HEADINGS], *cells], 4),
                "",
            ]

        total, report = self._total(), self._total_errors().report()
        before, after, seconds = total["original_bytes"], total["bytes"], total["seconds"]
        share = f" ({after / before:.0%})" if before else ""
        lines.append(
            f"{self.action.capitalize()} {len(changed):,} of {_count(len(self.rows), 'tensor')}: "
            f"{_bytes(before)} to {_bytes(after)}{share} "
            f"in {seconds:.2f} s, {_bytes(before / seconds)}/s."
        )
        if changed:
            lines.append(_error_line(report))
            lines.append(
                f"Of {_count(report.size, 'value')}: {report.saturated:,} saturated, "
                f"{report.flushed:,} flushed to zero, {report.nonfinite:,} non-finite."
            )
        if reasons := Counter(row.reason for row in self.rows.values() if row.reason):
            kept = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
            fate = "Not counted" if self.action == "compared" else "Passed through unchanged"
            lines.append(f"{fate}: {kept}.")
        return lines
