"""What a job found or did, as data."""

import dataclasses
import math
import time
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

from .._base.known_dtypes import Descriptor
from .._io.stored import Scaling
from .._scaled.accuracy import ErrorReport, Errors
from .._scaled.blocks import Shape


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot move the cursor or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def worst_first(report: ErrorReport) -> float:
    """A key that sorts the least accurate first. NaN cannot be sorted, so it counts as worst."""
    return -math.inf if math.isnan(report.snr_db) else report.snr_db


def _error_fields(errors: Errors) -> dict[str, Any]:
    """The fields of the error report, with None for Inf and NaN, which JSON lacks."""
    fields = dataclasses.asdict(errors.report())
    return {key: value if math.isfinite(value) else None for key, value in fields.items()}


@dataclass(frozen=True)
class TensorSummary:
    dtype: Descriptor
    shape: Shape
    scaling: Scaling | None
    nbytes: int
    original_nbytes: int | None = None
    reason: str | None = None  # why it was kept; such a tensor is left out of the total error
    errors: Errors | None = None
    absmax: float | None = None
    nonfinite: int = 0


@dataclass
class Summary:
    """`action` is what was done to the tensors: "inspected", "compared", "quantized" and so on."""

    action: str
    notes: list[str] = field(default_factory=list)
    tensors: dict[str, TensorSummary] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)
    seconds: float = 0
    layout: str | None = None  # set by `inspect`, if the source has a layout
    files: dict[str, list[str]] | None = None  # what --update did with each file

    def finished(self) -> Self:
        self.seconds = time.perf_counter() - self.started
        return self

    def _counted_errors(self) -> dict[str, Errors]:
        pairs = self.tensors.items()
        return {name: each.errors for name, each in pairs if each.errors and not each.reason}

    def add_warnings(self) -> None:
        """Names the tensors whose loss the total could hide."""
        found = self._counted_errors()
        if names := [name for name, errors in found.items() if errors.hides_variation]:
            self.notes.append(
                f"The RMS error is at least half the standard deviation in {', '.join(names)}. "
                "Such data does not suit the format: quantize leaves it alone with --exclude."
            )
        if names := [name for name, errors in found.items() if errors.size and not errors.compared]:
            self.notes.append(
                f"Nothing could be compared in {', '.join(names)}: "
                "each value is NaN or Inf, before or after."
            )

    def total_errors(self) -> Errors:
        return reduce(Errors.joined, self._counted_errors().values(), Errors())

    def total(self) -> dict[str, Any]:
        tensors = self.tensors.values()
        total: dict[str, Any] = {"tensors": len(tensors), "bytes": sum(t.nbytes for t in tensors)}
        if self.action == "inspected":
            total["size"] = sum(math.prod(tensor.shape) for tensor in tensors)
            total["nonfinite"] = sum(tensor.nonfinite for tensor in tensors)
        else:
            total["original_bytes"] = sum(tensor.original_nbytes or 0 for tensor in tensors)
            total |= _error_fields(self.total_errors())
        return total | {"seconds": self.seconds, "notes": self.notes}

    def _fields(self, tensor: TensorSummary) -> dict[str, Any]:
        fields = {
            "dtype": str(tensor.dtype),
            "shape": tensor.shape,
            "block": tensor.scaling.block if tensor.scaling else None,
            "scale_dtype": str(tensor.scaling.dtype) if tensor.scaling else None,
            "bytes": tensor.nbytes,
            "size": math.prod(tensor.shape),
        }
        if self.action == "inspected":
            return fields | {"absmax": tensor.absmax, "nonfinite": tensor.nonfinite}
        fields |= {"original_bytes": tensor.original_nbytes, "kept": tensor.reason}
        return fields | (_error_fields(tensor.errors) if tensor.errors else {})

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        tensors = {name: self._fields(tensor) for name, tensor in self.tensors.items()}
        layout = {"layout": self.layout} if self.action == "inspected" else {}
        files = {"files": self.files} if self.files else {}
        return {"tensors": tensors, "total": self.total(), **layout, **files}
