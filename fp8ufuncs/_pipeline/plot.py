"""A chart with a row for each tensor: its magnitudes before and after, and its error."""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import needing
from .._checkpoints.advice import either
from .._io.atomic import written_atomically
from .._scaled.accuracy import ErrorReport
from .summary import printable, worst_first

_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_ROWS, _LONGEST_NAME = 400, 60
_BINS = 256  # one for each exponent of a float32
_BEFORE, _AFTER = "#a9b1b8", "#1f6fb2"


def histogram(values: NDArray[Any]) -> NDArray[np.intp]:
    with np.errstate(all="ignore"):
        exponents = values.astype(np.float32, copy=False).view(np.uint32) >> 23
    return np.bincount(exponents.astype(np.uint8), minlength=_BINS)


class Plot:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _SUFFIXES:
            raise ValueError(f"{path}: for --plot, the name must end in {either(_SUFFIXES)}")
        with needing("plot"):
            import_module("matplotlib")
        self._path = path
        self._rows: list[tuple[str, NDArray[np.intp], ErrorReport]] = []

    def add(self, name: str, counts: NDArray[np.intp], report: ErrorReport) -> None:
        """`counts` has the histograms of the original and of the quantized values."""
        if report.size:
            self._rows.append((name, counts, report))

    def save(self, *, force: bool) -> list[str]:
        """Draws the chart and writes its file. Returns notes for the summary."""
        from matplotlib.figure import Figure

        rows, notes = self._rows, []
        if len(rows) > _MOST_ROWS:
            rows = sorted(rows, key=lambda row: worst_first(row[2]))[:_MOST_ROWS]
            notes.append(f"The plot shows the {_MOST_ROWS} least accurate tensors.")
        figure = Figure(figsize=(12, 1.8 + 0.3 * len(rows)), layout="constrained")
        values, errors = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
        _draw_values(values, [counts for _, counts, _ in rows])
        _draw_errors(errors, [report for _, _, report in rows])
        names = [printable(name) for name, _, _ in rows]
        labels = [f"…{n[-_LONGEST_NAME:]}" if len(n) > _LONGEST_NAME else n for n in names]
        values.set_yticks(range(len(rows)), labels, parse_math=False, fontsize="small")
        values.set_ylim(max(len(rows), 1) - 0.5, -0.5)
        with (
            written_atomically(self._path, replaces=force) as new,
            warnings.catch_warnings(
                action="ignore", category=UserWarning
            ),  # a font may lack a glyph
        ):
            figure.savefig(new, format=self._path.suffix.lower()[1:], dpi=100)
        return notes


def _draw_values(axes: Any, histograms: list[NDArray[np.intp]]) -> None:
    edges = np.ldexp(1.0, np.arange(1, _BINS) - 127)
    for row, counts in enumerate(histograms):
        counts = counts[:, 1:-1]  # zeros, NaN and Inf have no place on the axis
        if len(used := np.flatnonzero(counts.any(axis=0))):
            first, stop, base = used[0], used[-1] + 1, row + 0.45
            # On a log scale, so that rare outliers show.
            before, after = base - 0.9 * np.log1p(counts[:, first:stop]) / np.log1p(counts.max())
            axes.stairs(before, edges[first : stop + 1], baseline=base, fill=True, color=_BEFORE)
            axes.stairs(after, edges[first : stop + 1], baseline=base, color=_AFTER)
    axes.set(xscale="log", xlabel="magnitude")
    axes.set_title("Values of each magnitude, on a log scale\noriginal (grey) and quantized (blue)")


def _error_label(report: ErrorReport) -> str:
    parts = [f"{report.snr_db:.1f} dB, max {report.max_error:.2g}"] if report.max_error else []
    parts += [f"{report.nonfinite:,} non-finite"] if report.nonfinite else []
    return ", ".join(parts) or "exact"


def _draw_errors(axes: Any, reports: list[ErrorReport]) -> None:
    lengths = [each.snr_db if np.isfinite(each.snr_db) else 0 for each in reports]
    bars = axes.barh(range(len(reports)), lengths, color=_AFTER)
    axes.bar_label(bars, list(map(_error_label, reports)), padding=3, fontsize="small")
    axes.set(
        title="Accuracy (longer is better)",
        xlabel="signal-to-noise ratio in dB; more is better",
        xmargin=0.7,
    )
