"""Picks items of a quantized array, and keeps them quantized.

A block may lose items, but it never becomes shorter blocks. So along each axis, the picked items
must all lie in one block, or come in groups of the block's length that each lie in one.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .blocks import Shape
from .packed import CODES_IN_WHOLE_BYTES, Codes, PackedCodes, byte_count, is_dense, unpacked
from .parts import Parts, cut_error

# What an index picks along one axis: a slice, an integer or an array of integers.
_Pick: TypeAlias = Any
_COST_OF_ONE_CODE = 64  # looking up one packed code takes as long as unpacking this many


class _Key:
    """A NumPy index, taken apart into a pick for each axis of the array.

    `origins` says where each axis of the result comes from. It is the number of the old axis, or
    None for a new axis, or a negative number for an axis of the broadcast index arrays.
    """

    def __init__(self, key: Any, shape: Shape) -> None:
        self.shape: Shape = np.broadcast_to(np.False_, shape)[key].shape  # NumPy checks the key
        self._entries = entries = _entries(key if isinstance(key, tuple) else (key,), len(shape))
        self._places = [at for at, each in enumerate(entries) if not _takes_no_axis(each)]
        self.picks: list[_Pick] = [entries[at] for at in self._places]
        axes = {at: axis for axis, at in enumerate(self._places)}
        kept = [at for at, each in enumerate(entries) if each is None or type(each) is slice]
        self.origins = [axes.get(at) for at in kept]
        if count := len(self.shape) - len(self.origins):
            # NumPy leaves these axes in their place if the arrays and integers are side by side.
            first, *others = (at for at in self._places if type(entries[at]) is not slice)
            are_adjacent = max(others, default=first) == first + len(others)
            start = sum(at < first for at in kept) if are_adjacent else 0
            self.origins[start:start] = range(-count, 0)

    def with_picks(self, picks: list[_Pick]) -> tuple[Any, ...]:
        entries = self._entries.copy()
        for at, pick in zip(self._places, picks, strict=True):
            entries[at] = pick
        return tuple(entries)


def _takes_no_axis(entry: Any) -> bool:
    return entry is None or entry is ...


def _entries(key: tuple[Any, ...], axes: int) -> list[Any]:
    """Spells out a key, with an entry for every axis and with index arrays in place of masks.

    The result always has an Ellipsis that stands for no axis, so that NumPy never gives a scalar.
    """
    entries: list[Any] = []
    for each in key:
        if _takes_no_axis(each) or type(each) is slice:
            entries.append(each)
        elif (index := np.asarray(each)).dtype != bool:
            entries.append(index.astype(np.intp) if index.ndim else int(index))
        elif index.ndim:
            entries += index.nonzero()
        else:
            raise IndexError(f"slice takes no lone {each}: use None to add an axis")
    missing = axes - sum(not _takes_no_axis(each) for each in entries)
    at = next((at for at, each in enumerate(entries) if each is ...), len(entries))
    entries[at : at + 1] = [..., *[slice(None)] * missing]
    return entries


def sliced(parts: Parts, given: Any) -> Parts:
    key, owners = _Key(given, parts.shape), []
    lengths: dict[int | None, int] = {}  # the new block's lengths, by the origin of each axis
    for axis, pick in enumerate(key.picks):
        size, length = parts.shape[axis], parts.block[axis]
        found: Any
        if type(pick) is slice:
            indexes = range(size)[pick]
            found = pick if length == 1 else _blocks_of_range(indexes, length)
            shrinks = length > 1 and parts.spans(axis)
            lengths[axis] = max(len(indexes), 1) if shrinks else length
        elif isinstance(pick, int):
            found = pick % size // length
        else:
            found = _blocks_of_indexes(pick % max(size, 1), min(length, size + 1), lengths)
        if found is None:
            advice = f"along axis {axis}, stay in one block or keep to multiples of {length}, or "
            raise cut_error("this slice", parts, advice)
        owners.append(found)
    block = [lengths.get(at, max(size, 1)) for at, size in zip(key.origins, key.shape, strict=True)]
    scales = parts.scales[key.with_picks(owners)]
    return Parts(_picked_codes(parts.codes, key), scales, tuple(block), parts.tensor_scale)


def _blocks_of_range(indexes: range, length: int) -> slice | None:
    """The blocks in which a range of indexes lies, or None if it would cut through them."""
    if not indexes:
        return slice(0)
    first, last = indexes[0] // length, indexes[-1] // length
    if first == last or (indexes.step == 1 and indexes.start % length == 0):
        return slice(first, last + 1)
    if indexes.step == -1 and (indexes.start + 1) % length == 0:
        return slice(first, last - 1 if last else None, -1)
    return None


def _blocks_of_indexes(
    indexes: NDArray[np.intp], length: int, lengths: dict[int | None, int]
) -> NDArray[np.intp] | None:
    """The blocks in which an array of indexes lies, or None if it would cut through them.

    For each axis along which the result has several blocks, this puts their length in `lengths`.
    """
    owners, length = indexes // length, length if indexes.size else 1
    if length > 1 and owners.min() == owners.max():
        return owners[(slice(1),) * owners.ndim]
    axes = [axis for axis in range(-owners.ndim, 0) if owners.shape[axis] != 1]
    wanted = dict.fromkeys(axes, 1)
    if length > 1:
        last, wanted[axes[-1]] = axes[-1], length
        firsts = owners.take(range(0, owners.shape[last], length), last)
        if (firsts.take(np.arange(owners.shape[last]) // length, last) != owners).any():
            return None
        owners = firsts
    agrees = all(lengths.setdefault(axis, each) == each for axis, each in wanted.items())
    return owners if agrees else None


def _picked_codes(codes: Codes, key: _Key) -> Codes:
    whole = key.with_picks(key.picks)
    if isinstance(codes, PackedCodes) and codes.shape:
        if type(pick := key.picks[codes.axis]) is slice:
            return _picked_from_streams(codes, key, range(codes.shape[codes.axis])[pick])
        if _COST_OF_ONE_CODE * math.prod(key.shape) < math.prod(codes.shape):
            grid = np.indices(codes.shape, sparse=True)
            return codes.at([np.broadcast_to(each, codes.shape)[whole] for each in grid])
    return np.asarray(unpacked(codes)[whole])


def _picked_from_streams(codes: PackedCodes, key: _Key, indexes: range) -> Codes:
    """Picks a range along the packed axis. It is unpacked only if it has a step or splits bytes."""
    dtype, axis, picks = codes.dtype, key.origins.index(codes.axis), key.picks.copy()
    ends = (indexes[0], indexes[-1]) if indexes else ()
    lowest, stop = min(ends, default=0), max(ends, default=-1) + 1
    start = lowest if is_dense(dtype, (lowest,)) else lowest - lowest % CODES_IN_WHOLE_BYTES
    picks[codes.axis] = slice(byte_count(dtype, start), byte_count(dtype, stop))
    shape = (*key.shape[:axis], stop - start, *key.shape[axis + 1 :])
    found = PackedCodes.along(axis, codes.data[key.with_picks(picks)], dtype, shape)
    has_no_stray_bits = stop == codes.shape[codes.axis] or is_dense(dtype, (stop,))
    if indexes == range(start, stop) and has_no_stray_bits:
        return found
    covering = np.moveaxis(unpacked(found), axis, 0)
    return np.moveaxis(covering[lowest - start :][:: indexes.step], 0, axis)
