"""How far quantized values are from the originals."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor, format_of, required_format
from . import block_kernels
from .decoding import Coded, FlatScaled, decoding_of
from .flat import FLOAT64, FlatData, working_dtype
from .tiling import Piece, Tiling, tiling_of


@dataclass(frozen=True)
class ErrorReport:
    """How far some quantized values are from the original ones. ``error_report`` makes this.

    An item that is NaN or Inf, before or after quantizing, counts only in ``size`` and
    ``nonfinite``. Each parameter is also a read-only attribute.

    Parameters
    ----------
    size : int
        The number of items.
    snr_db : float
        The signal-to-noise ratio in decibels, for which higher is better. It is 10 times the log10
        of the sum of the squared values divided by the sum of the squared errors. It is Inf if
        there is no error, and NaN if there are items but none of them could be compared.
    max_error : float
        The largest absolute difference.
    rms_error : float
        The root mean square of the differences.
    saturated : int
        The number of values that were beyond the largest that their format and scale can express.
    flushed : int
        The number of values that were not zero, but became zero.
    nonfinite : int
        The number of items that are NaN or Inf, before or after.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> x = [0.1, 1, 7]
    >>> report = f8.error_report(x, f8.quantize(x, "mxfp4"))
    >>> isinstance(report, f8.ErrorReport)
    True
    >>> report.max_error, report.saturated, report.flushed
    (1.0, 1, 1)
    """

    __module__ = "fp8ufuncs"

    size: int
    snr_db: float
    max_error: float
    rms_error: float
    saturated: int
    flushed: int
    nonfinite: int


class Errors(NamedTuple):
    """The figures behind an `ErrorReport`, in a form in which those of pieces can be joined.

    `signal` and `noise` are the Euclidean norms of the values and of the errors. Sums of squares
    would be simpler, but can overflow.
    """

    size: int = 0
    signal: float = 0.0
    noise: float = 0.0
    max_error: float = 0.0
    saturated: int = 0
    flushed: int = 0
    nonfinite: int = 0
    mean: float = 0.0  # the mean of the original values
    spread: float = 0.0  # the norm of their differences from that mean

    @property
    def compared(self) -> int:
        return self.size - self.nonfinite

    @property
    def hides_variation(self) -> bool:
        """Whether the RMS error is half the values' standard deviation or more."""
        return 0 < self.spread <= 2 * self.noise

    def joined(self, other: "Errors") -> "Errors":
        share = other.compared / max(self.compared + other.compared, 1)
        gap = other.mean - self.mean
        return Errors(
            self.size + other.size,
            math.hypot(self.signal, other.signal),
            math.hypot(self.noise, other.noise),
            max(self.max_error, other.max_error),
            self.saturated + other.saturated,
            self.flushed + other.flushed,
            self.nonfinite + other.nonfinite,
            self.mean + gap * share,
            math.hypot(self.spread, other.spread, gap * math.sqrt(self.compared * share)),
        )

    def report(self) -> ErrorReport:
        if self.signal and self.noise:
            snr_db = 20 * (math.log10(self.signal) - math.log10(self.noise))
        elif self.size and not self.compared:
            snr_db = math.nan
        else:
            snr_db = -math.inf if self.noise else math.inf
        rms_error = self.noise / math.sqrt(max(self.compared, 1))
        counts = self.saturated, self.flushed, self.nonfinite
        return ErrorReport(self.size, snr_db, self.max_error, rms_error, *counts)


def errors_of_codes(values: NDArray[Any], coded: Coded) -> Errors:
    """Compares values with their codes and scales, in one pass of a kernel if that is accurate."""
    is_double, dtype = values.dtype == FLOAT64, coded.codes.dtype
    # Rounding a scale to float32 may leave its block's peak this far past the largest code.
    limit = required_format(dtype).largest_value * (1 + 2 ** (-22 if is_double else -24))
    total, signal, noise, *rest = block_kernels.audit(decoding_of(dtype), *coded, values, limit)
    found = Errors(values.size, math.sqrt(signal), math.sqrt(noise), *rest)  # type: ignore[arg-type]
    # The kernel's sums of squares can overflow or underflow for extreme float64 values.
    if is_double and found.max_error and not 1e-140 < min(found[1:3]) <= max(found[1:3]) < math.inf:
        return errors_of_values(values, coded.restored())._replace(saturated=found.saturated)
    mean = total / max(found.compared, 1)
    if (deviations := signal - total * mean) >= signal * 1e-10:
        return found._replace(mean=mean, spread=math.sqrt(deviations))
    # The values are so nearly constant that the subtraction has lost the digits that matter.
    bits = values.view(f"u{values.itemsize}")
    if bits.min() == bits.max():
        return found._replace(mean=float(values[0]))
    exact = errors_of_values(values, coded.restored())
    return found._replace(mean=exact.mean, spread=exact.spread)


def errors_of_values(
    original: NDArray[Any], restored: NDArray[Any], *, needs_spread: bool = True
) -> Errors:
    """Compares two plain arrays in float64, with NumPy. This cannot count saturated values."""
    with np.errstate(all="ignore"):
        size, finite = original.size, np.isfinite(original) & np.isfinite(restored)
        if nonfinite := size - int(np.count_nonzero(finite)):
            original, restored = original[finite], restored[finite]
        before, after = original.astype(FLOAT64), restored.astype(FLOAT64)
        flushed = int(np.count_nonzero((after == 0) & (before != 0)))
        after -= before
        if _is_long_integer(original.dtype) or _is_long_integer(restored.dtype):
            after += _lost_in_float64(restored) - _lost_in_float64(original)
        noise, max_error = _norm_and_peak(after)
        mean, spread = _mean_and_spread(before, after) if needs_spread else (0.0, 0.0)
        signal = _norm_and_peak(before)[0]
    return Errors(size, signal, noise, max_error, 0, flushed, nonfinite, mean, spread)


def _is_long_integer(dtype: Descriptor) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def _lost_in_float64(values: NDArray[Any]) -> Any:
    """What a cast to float64 rounds away from each value. Only 64-bit integers lose anything."""
    if not _is_long_integer(values.dtype):
        return 0
    low_bits = values & 0x7FF  # without them, any 64-bit integer is exact in float64
    return (values - low_bits).astype(FLOAT64) - values.astype(FLOAT64) + low_bits


def _mean_and_spread(values: NDArray[Any], scratch: NDArray[Any]) -> tuple[float, float]:
    if not values.size:
        return 0.0, 0.0
    offsets = np.subtract(values, values[0], out=scratch)  # so a constant's spread is exactly 0
    offsets -= (shift := offsets.mean())
    return float(values[0] + shift), _norm_and_peak(offsets)[0]


def _norm_and_peak(scratch: NDArray[np.float64]) -> tuple[float, float]:
    peak = float(np.abs(scratch, out=scratch).max(initial=0))
    if not 0 < peak < math.inf:
        return peak, peak
    scratch /= peak
    return peak * math.sqrt(np.square(scratch, out=scratch).sum()), peak


class Comparison:
    """Compares two arrays piece by piece. The pieces of `tiling` may go to any threads."""

    def __init__(
        self, original: FlatData, quantized: FlatData, *, needs_spread: bool = True
    ) -> None:
        if original.shape != quantized.shape:
            raise ValueError(
                f"the shapes {original.shape} and {quantized.shape} differ: "
                "only arrays of the same shape can be compared"
            )
        self._original, self._dtype = original, working_dtype(original.dtype)
        self._needs_spread = needs_spread
        working_dtype(quantized.dtype)
        fmt = format_of(quantized.dtype)
        self._quantized = FlatScaled.unscaled(quantized) if fmt and fmt.signed else quantized
        self.tiling: Tiling = tiling_of(original.shape, (1,) * len(original.shape))
        if isinstance(self._quantized, FlatScaled):
            self.tiling = self._quantized.tiling

    def errors(self, piece: Piece) -> Errors:
        values = self._original.read(piece.items)
        if not isinstance(self._quantized, FlatScaled):
            restored = self._quantized.read(piece.items)
            return errors_of_values(values, restored, needs_spread=self._needs_spread)
        coded = self._quantized.coded(piece)
        found = errors_of_codes(values.astype(self._dtype, copy=False), coded)
        if _is_long_integer(values.dtype) and not found.max_error:  # float64 may hide an error
            return errors_of_values(values, coded.restored())
        return found
