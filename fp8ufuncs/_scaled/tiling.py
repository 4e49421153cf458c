"""Cuts an array into pieces whose items, and whose scales, are consecutive in C order."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from .._native import engine
from .blocks import Shape, scales_shape

# These sizes count items. A piece that is read from a file should still be in the cache when it is
# quantized.
USUAL_PIECE = 1 << 19
LARGEST_PIECE = 1 << 22
_FEWEST_FOR_THREADS = 1 << 21
# Each thread holds a piece in memory, and this many already work faster than memory or disk.
_MOST_THREADS = 8

_Result = TypeVar("_Result")


class Piece(NamedTuple):
    """A part of an array: the flat ranges of its items and its scales, its shape and its block."""

    items: slice
    scales: slice
    shape: Shape
    block: Shape
    may_start_threads: bool = False

    @property
    def scale_count(self) -> int:
        return int(self.scales.stop - self.scales.start)


def boxes(shape: Shape, start: int, stop: int) -> Iterator[tuple[Shape, int, int]]:
    """Covers a flat range of items with boxes, each of which is `array[outer][first:last]`.

    This yields `(outer, first, last)`, where `outer` has an index for each of the first few axes.
    """
    while start < stop:
        axis, inner = 0, math.prod(shape[1:])
        while start % inner or stop - start < inner:
            axis += 1
            inner //= shape[axis]
        *outer, first = map(int, np.unravel_index(start // inner, shape[: axis + 1]))
        count = min(shape[axis] - first, (stop - start) // inner)
        yield tuple(outer), first, first + count
        start += count * inner


def merged_axes(shape: Shape, block: Shape) -> tuple[Shape, Shape]:
    """A shape and a block with fewer axes that group the same items, for longer inner loops."""
    sizes, lengths = [1], [1]
    for size, length in zip(reversed(shape), reversed(block), strict=True):
        if lengths[0] == sizes[0]:
            sizes[0], lengths[0] = size * sizes[0], length * sizes[0]
        elif size == 1 or (length == 1 and sizes[0] % lengths[0] == 0):
            sizes[0] *= size
        else:
            sizes.insert(0, size)
            lengths.insert(0, length)
    return tuple(sizes), tuple(lengths)


class Tiling:
    """The pieces of an array with a given shape and block. Iterating over it gives them in order.

    `keeps_blocks_whole` says that no two pieces share a scale. `only` is the piece, if there is
    just one.

    Pass `views` if reading a piece makes no copy. Pieces are then larger, which costs less to
    manage. Pass `has_threads` too if the kernel starts its own threads. Pieces may then be larger
    still, and are worked on one at a time.
    """

    def __init__(
        self,
        shape: Shape,
        block: Shape,
        *,
        merges: bool = True,
        views: bool = False,
        has_threads: bool = False,
    ) -> None:
        self.size, self.scale_count = math.prod(shape), math.prod(scales_shape(shape, block))
        block = tuple(map(min, shape, block))
        if not self.size:
            shape, block = (0,), (1,)
        elif merges:
            shape, block = merged_axes(shape, block)
        self._shape, self._block, self._scales_shape = shape, block, scales_shape(shape, block)

        first_shared = next((axis for axis, n in enumerate(block) if n > 1), len(shape) - 1)
        smallest_whole = block[first_shared] * math.prod(shape[first_shared + 1 :])
        self.keeps_blocks_whole = smallest_whole <= LARGEST_PIECE
        # Threads are left to the kernel only if scales are few, as a piece's scales are copied.
        self._leaves_threads = views and has_threads and 32 * self.scale_count <= self.size
        large = min(self.size // _MOST_THREADS, LARGEST_PIECE)
        large = 4 * LARGEST_PIECE if self._leaves_threads else large * views
        budget = max(USUAL_PIECE, large, smallest_whole * self.keeps_blocks_whole)
        self._axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= budget)
        self._step = budget // math.prod(shape[self._axis + 1 :])
        self.only = self._piece((), 0, shape[0]) if 0 < self.size <= budget else None

    def __iter__(self) -> Iterator[Piece]:
        size, length = self._shape[self._axis], self._block[self._axis]
        stride = max(self._step // length, 1) * length
        for outer in np.ndindex(self._shape[: self._axis]):
            for start in range(0, size, stride):
                stop = min(start + stride, size)
                for first in range(start, stop, self._step):
                    yield self._piece(outer, first, min(first + self._step, stop))

    def covering(self, items: slice) -> Iterator[Piece]:
        """Pieces that cover exactly this range of items, wherever it starts and ends."""
        for outer, first, last in boxes(self._shape, items.start, items.stop):
            next_block = min(first + -first % self._block[len(outer)], last)
            for start, stop in ((first, next_block), (next_block, last)):
                if start < stop:
                    yield self._piece(outer, start, stop)

    def in_small_pieces(self, items: slice) -> Iterator[Piece]:
        for first in range(items.start, items.stop, USUAL_PIECE):
            yield from self.covering(slice(first, min(first + USUAL_PIECE, items.stop)))

    def map(self, work: Callable[[Piece], _Result]) -> Iterator[_Result]:
        """Calls `work` on each piece, on threads for a large array, and yields results in order.

        Threads run only a few pieces ahead, which bounds the memory. If a thread cannot be started,
        `work` may get the same piece twice, though never at the same time.
        """
        if self.only:
            return iter([work(self.only)])
        threads = 1 if self._leaves_threads else min(engine.thread_count(), _MOST_THREADS)
        if threads == 1 or self.size < _FEWEST_FOR_THREADS:
            return map(work, self)
        return self._map_on_threads(work, threads)

    def _map_on_threads(self, work: Callable[[Piece], _Result], threads: int) -> Iterator[_Result]:
        from concurrent.futures import Future, ThreadPoolExecutor  # slow to import

        pieces, refused = iter(self), []
        with ThreadPoolExecutor(threads) as pool:
            started: deque[Future[_Result]] = deque()
            for piece in pieces:
                try:
                    started.append(pool.submit(work, piece))
                except RuntimeError:  # no thread can be started
                    refused.append(piece)
                    break
                if len(started) > 2 * threads:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        yield from map(work, itertools.chain(refused, pieces))

    def _piece(self, outer: Shape, first: int, last: int) -> Piece:
        axis, index = len(outer), (*outer, first)
        shape, block = (last - first, *self._shape[axis + 1 :]), self._block[axis:]
        block_index = tuple(i // length for i, length in zip(index, self._block, strict=False))
        return Piece(
            _run(self._shape, index, shape),
            _run(self._scales_shape, block_index, scales_shape(shape, block)),
            shape,
            block,
            self._leaves_threads,
        )


def _run(shape: Shape, index: Shape, extent: Shape) -> slice:
    start = sum(i * math.prod(shape[axis + 1 :]) for axis, i in enumerate(index))
    return slice(start, start + math.prod(extent))


tiling_of = lru_cache(256)(Tiling)
