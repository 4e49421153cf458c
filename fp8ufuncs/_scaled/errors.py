"""How far quantized values are from the originals."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import grids
from .._core.catalogue import format_of, required_format
from .decoding import Coded, ScaledItems, decoding_of
from .items import FLOAT64, Items, working_dtype
from .recipe import largest_value
from .tiling import Piece, Tiling, tiling_of


@dataclass(frozen=True)
class ErrorReport:
    """Items that are NaN or Inf, before or after, count only in `size` and `nonfinite`."""

    __module__ = "fp8ufuncs"

    size: int
    snr_db: float
    """10 log10 of the sum of squared values over that of squared errors. Inf if there is none."""
    max_error: float
    rms_error: float
    saturated: int
    """Values beyond what the largest code stands for."""
    flushed: int
    """Values that became zero."""
    nonfinite: int


class Errors(NamedTuple):
    """A report in a form that adds up. `signal` and `noise` are norms, as squares can overflow."""

    size: int = 0
    signal: float = 0.0
    noise: float = 0.0
    max_error: float = 0.0
    saturated: int = 0
    flushed: int = 0
    nonfinite: int = 0

    def joined(self, other: "Errors") -> "Errors":
        return Errors(
            self.size + other.size,
            math.hypot(self.signal, other.signal),
            math.hypot(self.noise, other.noise),
            max(self.max_error, other.max_error),
            self.saturated + other.saturated,
            self.flushed + other.flushed,
            self.nonfinite + other.nonfinite,
        )

    def report(self) -> ErrorReport:
        if self.signal and self.noise:
            snr_db = 20 * (math.log10(self.signal) - math.log10(self.noise))
        else:
            snr_db = -math.inf if self.noise else math.inf
        rms_error = self.noise / math.sqrt(max(self.size - self.nonfinite, 1))
        counts = self.saturated, self.flushed, self.nonfinite
        return ErrorReport(self.size, snr_db, self.max_error, rms_error, *counts)


def errors_of_codes(values: NDArray[Any], coded: Coded) -> Errors:
    is_double, dtype = values.dtype == FLOAT64, coded.codes.dtype
    # Rounding a scale to float32 may leave its block's peak this far past the largest code.
    limit = largest_value(required_format(dtype)) * (1 + 2 ** (-22 if is_double else -24))
    signal, noise, *rest = grids.audit(decoding_of(dtype), *coded, values, limit)
    found = Errors(values.size, math.sqrt(signal), math.sqrt(noise), *rest)  # type: ignore[arg-type]
    if is_double and found.max_error and not 1e-140 < min(found[1:3]) <= max(found[1:3]) < math.inf:
        return errors_of_values(values, coded.restored())._replace(saturated=found.saturated)
    return found


def errors_of_values(original: NDArray[Any], restored: NDArray[Any]) -> Errors:
    with np.errstate(all="ignore"):
        before, after = original.astype(FLOAT64), restored.astype(FLOAT64)
        finite = np.isfinite(before) & np.isfinite(after)
        if nonfinite := original.size - int(np.count_nonzero(finite)):
            before, after = before[finite], after[finite]
        flushed = int(np.count_nonzero((after == 0) & (before != 0)))
        after -= before
        signal, (noise, max_error) = _norm_and_peak(before)[0], _norm_and_peak(after)
    return Errors(original.size, signal, noise, max_error, 0, flushed, nonfinite)


def _norm_and_peak(scratch: NDArray[np.float64]) -> tuple[float, float]:
    peak = float(np.abs(scratch, out=scratch).max(initial=0))
    if not 0 < peak < math.inf:
        return peak, peak
    scratch /= peak
    return peak * math.sqrt(np.square(scratch, out=scratch).sum()), peak


class Comparison:
    """Finds the errors of the pieces of `tiling` in any order, on any thread."""

    def __init__(self, original: Items, quantized: Items) -> None:
        if original.shape != quantized.shape:
            raise ValueError(f"the shapes {original.shape} and {quantized.shape} differ")
        self._original, self._dtype = original, working_dtype(original.dtype)
        working_dtype(quantized.dtype)
        row = format_of(quantized.dtype)
        self._quantized = ScaledItems.unscaled(quantized) if row and row.signed else quantized
        self.tiling: Tiling = tiling_of(original.shape, (1,) * len(original.shape))
        if isinstance(self._quantized, ScaledItems):
            self.tiling = self._quantized.tiling

    def errors(self, piece: Piece) -> Errors:
        values = self._original.read(piece.items).astype(self._dtype, copy=False)
        if isinstance(self._quantized, ScaledItems):
            return errors_of_codes(values, self._quantized.coded(piece))
        return errors_of_values(values, self._quantized.read(piece.items))
