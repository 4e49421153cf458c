"""The command `survey`, which measures the size, error and recall of each format on a sample.

Recall is the share of a query's true nearest neighbours that a search of the quantized rows finds.
"""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import DTYPES
from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.writable import loadable_formats
from .._io.datasets.sampling import spread_places
from .._io.stamps import unchanged
from .._io.stored import Stored
from .._scaled.accuracy import Errors
from .._scaled.array import QuantizedArray, errors_between, quantize
from .._scaled.blocks import BY_ROW, Shape, full_block, scales_shape
from .._scaled.flat import FLOAT32, FLOAT64
from .._scaled.named import NamedScheme
from .._scaled.nearest import Metric, nearest
from .._scaled.packed import packed_nbytes
from .plans.quantizing import quantized_by_default
from .plans.targets import DEFAULT_TARGET, TARGETS
from .sources import open_source, with_columns
from .steps import naming
from .workers import Progress, no_progress

YARDSTICK = "int8"
NEIGHBOURS = 10
_SAMPLE = 1 << 22  # values
_FEWEST_ROWS, _MOST_ROWS = 2048, 20_000  # to sample from a table of vectors
_LONGEST_VECTOR = 16_384
_MOST_QUERIES, _MOST_TENSORS = 500, 128
# Figures that are this close count as equal. The first is about twice the noise of the sample.
_CLOSE_RECALL, _CLOSE_SNR_DB = 0.005, 0.5
_EXACT_SNR_DB = 120  # past this, only the rounding of float32 is left


@dataclass(frozen=True)
class Figures:
    bits_per_value: float
    bytes: int  # of the whole source's codes and scales
    snr_db: float
    recall_at_10: float | None = None


@dataclass(frozen=True)
class Survey:
    formats: dict[str, Figures]
    recommended: str
    int8_wins: bool
    sample: dict[str, Any]
    total: dict[str, Any]
    is_for_model: bool  # if so, the recommendation is one that loaders can read

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        found = asdict(self)
        del found["is_for_model"]
        for figures in found["formats"].values():
            figures["snr_db"] = figures["snr_db"] if math.isfinite(figures["snr_db"]) else None
            if figures["recall_at_10"] is None:
                del figures["recall_at_10"]
        return found


class _Part(NamedTuple):
    values: NDArray[Any]
    weight: float  # how many of the source's values each of these stands for


def survey(
    source: Path,
    *,
    column: Sequence[str] = (),
    metric: Metric = "dot",
    seed: int = 0,
    progress: Progress = no_progress,
) -> Survey:
    started, rng = time.perf_counter(), np.random.default_rng(seed)
    opened = with_columns(open_source(source), column, needs_choice=True)
    tensors = {name: opened.tensors[name].data for name in quantized_by_default(opened)}
    if not (tensors := {name: each for name, each in tensors.items() if each.nbytes}):
        raise ValueError(
            f"{opened.path}: has no floats that quantize would convert: `fp8ufuncs inspect` lists "
            "what it holds. If it is already quantized, survey the original"
        )
    shapes, is_table = [each.shape for each in tensors.values()], _is_table(opened, tensors)
    size, wanted = sum(map(math.prod, shapes)), _SAMPLE
    if is_table:
        wanted = shapes[0][1] * min(max(_SAMPLE // shapes[0][1], _FEWEST_ROWS), _MOST_ROWS)
    parts = _sample(list(tensors.values()), min(wanted, size), rng)
    sample: dict[str, Any] = {"seed": seed, "size": sum(part.values.size for part in parts)}
    search = None
    if is_table:
        runs = [part.values for part in parts]
        dtype = FLOAT64 if len({run.dtype for run in runs}) > 1 else None
        parts = [_Part(np.concatenate(runs, dtype=dtype), 1)]
        if search := _Search.within(parts[0].values, metric, rng):
            sample |= {"rows": len(search.rows), "queries": len(search.queries), "metric": metric}
    formats, names = {}, [*TARGETS, YARDSTICK]
    with progress(len(names) * sample["size"] * 4) as advance, naming(opened.path):
        for name in names:
            formats[name] = _figures(name, shapes, parts, search)
            advance(sample["size"] * 4)
    is_model = opened.config is not None
    usable = loadable_formats() if is_model else [DEFAULT_TARGET, *TARGETS]
    best = _best({name: formats[name] for name in usable})  # of equals, it takes the first
    total = {
        "tensors": len(tensors),
        "size": size,
        "original_bytes": sum(each.nbytes for each in tensors.values()),
        "seconds": time.perf_counter() - started,
    }
    return Survey(formats, best, _beats(formats[YARDSTICK], formats[best]), sample, total, is_model)


def _is_table(source: Checkpoint, tensors: Mapping[str, Stored]) -> bool:
    """Whether the source is a table of vectors: one matrix, or a shard of one in each file."""
    rows = {each.shape[1:] for each in tensors.values()}
    is_sharded = len({each.path for each in tensors.values()}) == len(tensors)
    if source.is_model or len(rows) > 1 or not is_sharded:
        return False
    return len(row := rows.pop()) == 1 and row[0] <= _LONGEST_VECTOR


def _sample(tensors: list[Stored], wanted: int, rng: np.random.Generator) -> list[_Part]:
    """Samples each tensor in proportion to its size. If there are very many, it reads only some."""
    sizes = np.array([math.prod(each.shape) for each in tensors])
    shares = sizes / (total := int(sizes.sum()))
    if len(tensors) > _MOST_TENSORS and wanted < total:
        owners = np.searchsorted(sizes.cumsum(), spread_places(total, _MOST_TENSORS, rng), "right")
        shares = np.bincount(owners, minlength=len(tensors)) / _MOST_TENSORS
    parts = []
    for tensor, share in zip(tensors, shares, strict=True):
        if share:
            with unchanged(tensor.stamps):
                values = _some_values(tensor, math.ceil(share * wanted), rng)
            parts.append(
                _Part(values.astype(tensor.dtype, copy=False), share * total / values.size)
            )
    return parts


def _some_values(tensor: Stored, count: int, rng: np.random.Generator) -> NDArray[Any]:
    size, width = math.prod(tensor.shape), math.prod(tensor.shape[1:])
    if count >= size:
        return np.atleast_1d(tensor.whole())
    if len(tensor.shape) > 1 and width <= max(count, _LONGEST_VECTOR):
        return tensor.some_rows(-(-count // width), rng)
    # Even one row, which is what shares a scale, is too large, so take a stretch of the values.
    start = int(rng.integers((size - count) // (length := tensor.shape[-1]) + 1)) * length
    with tensor.opened_for_boxes(None) as flat:
        values = flat.read(slice(start, start + count))
    return values[: count - count % length].reshape(1, -1, length) if count > length else values


class _Search(NamedTuple):
    """Some rows of a sample are the queries, and the others are searched."""

    rows: NDArray[np.float32]
    queries: NDArray[np.float32]
    metric: Metric
    truth: NDArray[np.int64]
    copies: NDArray[np.intp]  # for each row, a number that only equal rows share

    @classmethod
    def within(
        cls, sample: NDArray[Any], metric: Metric, rng: np.random.Generator
    ) -> "_Search | None":
        with np.errstate(all="ignore"):
            rows = sample.astype(FLOAT32)
        rows = rng.permutation(rows[np.isfinite(rows).all(axis=1)])
        queries, rows = np.split(rows, [min(_MOST_QUERIES, len(rows) // 5)])
        if len(rows) <= NEIGHBOURS:
            return None
        _, copies = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)
        return cls(
            rows, queries, metric, nearest(rows, queries, NEIGHBOURS, metric=metric)[1], copies
        )

    def recall(self, rows: QuantizedArray | NDArray[Any]) -> float:
        """The share of found rows that are true neighbours, or exact copies of true neighbours."""
        _, found = nearest(rows, self.queries, NEIGHBOURS, metric=self.metric)
        hits = self.copies[found][:, :, None] == self.copies[self.truth][:, None, :]
        return float(hits.any(axis=2).mean())


def _as_int8(values: NDArray[Any]) -> NDArray[np.float32]:
    """The values after a round trip through symmetric int8, with a float32 scale for each row."""
    with np.errstate(all="ignore"):
        rows = values.astype(FLOAT32).reshape(len(values) if values.ndim > 1 else 1, -1)
        peaks = np.abs(rows).max(axis=1, keepdims=True, where=np.isfinite(rows), initial=0)
        scales = np.where(peaks, peaks / 127, 1)
        return np.reshape(np.rint(rows / scales) * scales, values.shape)


def _quantized(name: str, values: NDArray[Any]) -> QuantizedArray | NDArray[Any]:
    """The values in the format `name`, with the scales that `quantize` would use by default."""
    if (target := TARGETS.get(name)) is None:
        return _as_int8(values)
    has_rows = values.ndim > 1 and not isinstance(target, NamedScheme)
    return quantize(values, name, axis=0 if has_rows else None)


def bits_of(name: str) -> int:
    target = TARGETS.get(name)
    return (target.format if isinstance(target, NamedScheme) else target).bits if target else 8


def _nbytes(name: str, shape: Shape) -> int:
    target, blocking, scale_size, extra = TARGETS.get(name), BY_ROW, 4, 0
    if isinstance(target, NamedScheme):
        blocking, scale_size = target.blocking, target.scale_dtype.itemsize
        extra, target = 4 * target.has_tensor_scale, target.format
    scales = math.prod(scales_shape(shape, full_block(shape, blocking.trailing_sizes(shape))))
    codes = packed_nbytes(DTYPES[target], shape) if target else math.prod(shape)
    return codes + scales * scale_size + extra


def _figures(name: str, shapes: list[Shape], parts: list[_Part], search: _Search | None) -> Figures:
    def errors_of(part: _Part) -> Errors:
        """The part's errors, scaled to an RMS of 1 so that huge values do not outweigh the rest."""
        found = errors_between(part.values, _quantized(name, part.values))
        if not found.signal:
            return found
        signal = math.sqrt(part.weight * found.compared)
        return found._replace(signal=signal, noise=found.noise / found.signal * signal)

    snr_db = reduce(Errors.joined, map(errors_of, parts)).report().snr_db
    size = sum(_nbytes(name, shape) * count for shape, count in Counter(shapes).items())
    recall = search.recall(_quantized(name, search.rows)) if search else None
    return Figures(8 * size / sum(map(math.prod, shapes)), size, snr_db, recall)


def _best(formats: Mapping[str, Figures]) -> str:
    """The smallest format that is about as accurate as any. Saving under a bit does not count."""
    bar = max(each.recall_at_10 or 0 for each in formats.values()) - _CLOSE_RECALL
    close = {name: each for name, each in formats.items() if (each.recall_at_10 or 0) >= bar}
    bar = min(max(each.snr_db for each in close.values()), _EXACT_SNR_DB) - _CLOSE_SNR_DB
    close = {name: each for name, each in close.items() if not each.snr_db < bar}
    least = min(each.bits_per_value for each in close.values())
    small = (name for name, each in close.items() if each.bits_per_value < least + 1)
    return max(small, key=lambda name: formats[name].snr_db)


def _beats(int8: Figures, best: Figures) -> bool:
    if int8.bits_per_value >= best.bits_per_value + 1:
        return False
    gain = (int8.recall_at_10 or 0) - (best.recall_at_10 or 0)
    return gain > 0 if abs(gain) > _CLOSE_RECALL else min(int8.snr_db, _EXACT_SNR_DB) > best.snr_db
