"""Codes to and from 32-bit words. They form one stream of bits, with code 0 in the lowest."""

import math
import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._base.known_dtypes import as_array, as_dtype, required_format
from ._scaled.packed import pack_rows, unpack_rows

_WORD = np.dtype("<u4")


def pack(q: ArrayLike) -> NDArray[np.uint32]:
    """Pack the last axis of an fp8, fp6 or fp4 array into uint32 words, padded with zero bits.

    For fp8, the result is a view of `q` if that axis is contiguous and a multiple of 4 long.
    """
    array = np.atleast_1d(as_array(q))
    if (fmt := required_format(array.dtype)).is_narrow:
        words = np.zeros((*array.shape[:-1], -(-array.shape[-1] * fmt.bits // 32)), _WORD)
        pack_rows(_as_matrix(array), _as_matrix(words).view(np.uint8))
        return words
    codes = array.view(np.uint8)
    if missing := -codes.shape[-1] % 4:
        codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, missing)])
    return _with_contiguous_rows(codes).view(_WORD)


def unpack(words: ArrayLike, dtype: DTypeLike, count: SupportsIndex | None = None) -> NDArray[Any]:
    """The codes in the last axis of `words`: every whole one, or the first `count`.

    `words` is uint32, int32 or Python ints. For fp6 and fp4 it may also be bytes, as `qa.packed`
    is. For fp8, the result is a view if that axis is contiguous.
    """
    descriptor = as_dtype(dtype)
    fmt = required_format(descriptor)
    stream = _with_contiguous_rows(_as_words(words, takes_bytes=fmt.is_narrow)).view(np.uint8)
    available = 8 * stream.shape[-1] // fmt.bits
    length = available if count is None else operator.index(count)
    if not 0 <= length <= available:
        raise ValueError(f"count must be from 0 to {available}, not {count}")
    if not fmt.is_narrow:
        return stream.view(descriptor)[..., :length]
    return unpack_rows(_as_matrix(stream), descriptor, length).reshape(*stream.shape[:-1], length)


def _as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    return _with_contiguous_rows(array.reshape(math.prod(array.shape[:-1]), array.shape[-1]))


def _as_words(words: ArrayLike, *, takes_bytes: bool) -> NDArray[Any]:
    array = np.atleast_1d(np.asarray(words))
    if takes_bytes and array.dtype in (np.uint8, np.int8):
        return array
    if array.dtype.kind in "iu" and array.itemsize == 4:
        return array.astype(array.dtype.newbyteorder("<"), copy=False).view(_WORD)
    if isinstance(words, int | list | tuple):
        items = np.array(words, dtype=object, ndmin=1)
        if all(type(item) is int for item in items.flat):
            return items.astype(_WORD)
    choices = "uint8, int8, " * takes_bytes + "uint32, int32 or Python ints"
    raise TypeError(f"words must be {choices}, not {array.dtype}")


def _with_contiguous_rows(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)
