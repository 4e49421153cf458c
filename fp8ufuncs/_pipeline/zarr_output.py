"""Carries out a command's steps into a Zarr store, a chunk at a time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import narrow_format
from .._io import zarr_stores
from .._io.boxes import Box, all_boxes, box_shape, extent, packed_box, scales_box
from .._io.chunked import part_of
from .._io.stamps import unchanged
from .._io.stored import TensorScaleForm
from .._scaled.accuracy import Errors
from .._scaled.blocks import Shape, scales_shape
from .._scaled.choosing import choose_scales, finite_peak, measure_all, tally_all
from .._scaled.flat import FlatData, working_dtype
from .._scaled.packed import CODES_IN_WHOLE_BYTES, PackedCodes
from .steps import Step, naming
from .workers import Advance, Task, Workers

_Reader = Callable[[Box], FlatData]
_MOST_ITEMS = 1 << 24  # in memory at once
# A search keeps sums for each block. They count as this many items, which allows for two copies.
_ITEMS_FOR_A_TALLY = 400


def write_store(
    store: Path, steps: Mapping[str, Step], workers: Workers, *, is_bare: bool
) -> dict[str, Errors]:
    """Returns each step's errors. With `is_bare`, the one tensor becomes the store's root."""
    if not is_bare:
        zarr_stores.check_names(list(steps))
        zarr_stores.create_store(store)
    jobs = []
    for name, step in steps.items():
        data, scaling = step.tensor.data, step.scaling or step.tensor.scaling
        block = scaling.block if scaling else None
        chunks = _box_shape(step, data.chunks, block)
        if is_rechunked := bool(data.chunks) and _needs_much_memory(step, chunks, block):
            chunks = _box_shape(step, None, block)
        place = "" if is_bare else name
        places = zarr_stores.create_tensor(
            store, place, name, step.dtype, data.shape, chunks, step.scaling
        )
        jobs.append(_Job(store, places, name, step, chunks, is_rechunked))

    shared = [job for job in jobs if workers.client and job.is_worth_sharing]
    whole = [job for job in jobs if not (workers.client and job.is_worth_sharing)]
    results = workers.run([Task(job.run_alone, job.step.tensor.data.nbytes) for job in whole])
    errors = {job.name: found for job, found in zip(whole, results, strict=True)}
    errors |= {job.name: job.run_shared(workers) for job in shared}
    if workers.client:
        for path in store.rglob("*.partial"):  # Zarr's own, left by a worker that was killed
            if path.is_file():
                path.unlink(missing_ok=True)
    return errors


def _box_shape(step: Step, chunks: Shape | None, block: Shape | None) -> Shape:
    """The shape of the new array's chunks. Packed codes are cut only between whole bytes."""
    shape = step.tensor.data.shape
    if not (shape and block and step.scaling and narrow_format(step.dtype)):
        return box_shape(shape, chunks, block)
    if block[-1] < shape[-1]:
        block = (*block[:-1], math.lcm(block[-1], CODES_IN_WHOLE_BYTES))
        # `box_shape` may cut a block that spans its axis, so keep that axis whole.
        if chunks and block[-1] >= shape[-1]:
            chunks = (*chunks[:-1], shape[-1])
    *outer, last = box_shape(shape, chunks, block)
    return (*outer, min(last + -last % CODES_IN_WHOLE_BYTES, max(shape[-1], 1)))


def _needs_much_memory(step: Step, chunks: Shape, block: Shape | None) -> bool:
    """Whether one chunk is too large, or all the scales, which are held if chunks cut blocks."""
    shape, searches = step.tensor.data.shape, bool(step.scheme and step.scheme.search)
    block, items_for_a_scale = block or (1,) * len(shape), _ITEMS_FOR_A_TALLY if searches else 4
    cuts_blocks = any(
        n < size and n % each for size, n, each in zip(shape, chunks, block, strict=True)
    )
    scale_count = math.prod(scales_shape(shape, block)) if cuts_blocks else 0
    return max(math.prod(chunks), items_for_a_scale * scale_count) > _MOST_ITEMS


@dataclass(frozen=True)
class _Job:
    store: Path
    places: list[str]
    name: str
    step: Step
    chunks: Shape
    is_rechunked: bool  # if so, the source is read through a copy, and by one worker

    @property
    def is_worth_sharing(self) -> bool:
        data = self.step.tensor.data
        is_zarr = isinstance(getattr(data, "original", data), zarr_stores.ZarrArray)
        return is_zarr and self.chunks != data.shape and not self.is_rechunked

    def run_shared(self, workers: Workers) -> Errors:
        with unchanged(self.step.tensor.stamps):
            return self._run(self._open_and_read, workers)

    def run_alone(self, advance: Advance) -> Errors:
        tensor = self.step.tensor
        opened = tensor.opened if self.is_rechunked else tensor.opened_for_boxes
        with unchanged(tensor.stamps), opened(self.store.parent) as flat:
            return self._run(partial(part_of, flat), Workers(advance))

    def _open_and_read(self, box: Box) -> FlatData:
        with self.step.tensor.opened_for_boxes(self.store.parent) as flat:
            return part_of(flat, box)

    def _run(self, read: _Reader, workers: Workers) -> Errors:
        data = self.step.tensor.data
        boxes = list(all_boxes(data.shape, self.chunks))
        with naming(data.path, self.name):
            if self.step.needs_peak:
                peaks = workers.run([Task(partial(self._peak, read, box), 0) for box in boxes])
                step = self.step.with_peak(max(peaks, default=0))
                return replace(self, step=step)._run(read, workers)
            if (tensor_scale := self.step.tensor_scale()) is not None:
                self._store(2, (), TensorScaleForm().holding(tensor_scale))
            shared = self._shared_scales(read, boxes, workers)
            tasks = [
                Task(partial(self._write, read, box, scales), self._nbytes(box))
                for box, scales in zip(boxes, shared, strict=True)
            ]
            return reduce(Errors.joined, workers.run(tasks), Errors())

    def _nbytes(self, box: Box) -> int:
        return round(self.step.tensor.data.nbytes_of(math.prod(extent(box))))

    def _shared_scales(self, read: _Reader, boxes: list[Box], workers: Workers) -> list[Any]:
        """Each box's scales, where its blocks reach into other boxes. That takes more passes."""
        scheme, scaling, tensor = self.step.scheme, self.step.scaling, self.step.tensor
        if not (scheme and scaling and any(self._continues_block(box) for box in boxes)):
            return [None] * len(boxes)
        dtype = working_dtype(np.dtype(np.float32) if tensor.scaling else tensor.data.dtype)
        peaks = np.zeros(scales_shape(tensor.data.shape, scaling.block), f"u{dtype.itemsize}")
        places, tallies = [scales_box(box, scaling.block) for box in boxes], None

        def combine(totals: NDArray[Any], ufunc: np.ufunc, works: list[Any]) -> None:
            results = workers.run([Task(work, 0) for work in works])
            for place, found in zip(places, results, strict=True):
                ufunc(totals[place], found, out=totals[place])

        combine(peaks, np.maximum, [partial(self._measure, read, box) for box in boxes])
        if scheme.search:
            tallies = scheme.quantizer(dtype).zero_sums(peaks.size, True).reshape(*peaks.shape, -1)
            pairs = zip(boxes, places, strict=True)
            combine(tallies, np.add, [partial(self._tally, read, b, peaks[p]) for b, p in pairs])
        scales = choose_scales(scheme, dtype, peaks, tallies)
        return [scales[place] for place in places]

    def _continues_block(self, box: Box) -> bool:
        assert self.step.scaling
        return any(each.start % n for each, n in zip(box, self.step.scaling.block, strict=True))

    def _peak(self, read: _Reader, box: Box, advance: Advance) -> float:
        assert self.step.scheme
        return finite_peak(read(box), self.step.scheme)

    def _tally(
        self, read: _Reader, box: Box, peaks: NDArray[Any], advance: Advance
    ) -> NDArray[Any]:
        assert self.step.scheme and self.step.scaling
        return tally_all(read(box), self.step.scaling.block, self.step.scheme, peaks)

    def _measure(self, read: _Reader, box: Box, advance: Advance) -> NDArray[Any]:
        assert self.step.scheme and self.step.scaling
        return measure_all(read(box), self.step.scaling.block, self.step.scheme)

    def _write(
        self, read: _Reader, box: Box, given: NDArray[Any] | None, advance: Advance
    ) -> Errors:
        step, shape = self.step, extent(box)
        results = list(step.work(read(box)) if given is None else step.work(read(box), given))
        runs = (chunk.data for chunk, _ in results)
        if step.scaling and narrow_format(step.dtype):
            stream = PackedCodes.of_runs(runs, step.dtype, shape).stream
            self._store(0, packed_box(box, step.dtype), stream)
        else:
            self._store(0, box, np.concatenate(list(runs)))
        if step.scaling and not self._continues_block(box):
            count = math.prod(scales_shape(shape, step.scaling.block))
            scales = np.empty(count, step.scaling.dtype)
            for (_, found, first, _), _ in results:
                assert found is not None
                scales[first : first + len(found)] = found
            self._store(1, scales_box(box, step.scaling.block), scales)
        advance(self._nbytes(box))
        return reduce(Errors.joined, (errors for _, errors in results), Errors())

    def _store(self, part: int, box: Box, items: NDArray[Any]) -> None:
        array = zarr_stores.open_array(self.store, self.places[part], writes=True)
        array[box] = items.reshape(extent(box))
