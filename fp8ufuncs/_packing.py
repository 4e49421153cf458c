"""Codes to and from 32-bit words, four to a word, with code 0 in the least significant byte."""

import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._base.known_dtypes import as_array, as_dtype, required_format

_WORD = np.dtype("<u4")


def pack(q: ArrayLike) -> NDArray[np.uint32]:
    """Pack the last axis of an fp8 array into uint32 words, padding the last with zero bytes.

    The result is a view of `q` if that axis is contiguous and a multiple of 4 long.
    """
    array = np.atleast_1d(as_array(q))
    required_format(array.dtype)
    codes = array.view(np.uint8)
    if missing := -codes.shape[-1] % 4:
        codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, missing)])
    return _with_contiguous_rows(codes).view(_WORD)


def unpack(words: ArrayLike, dtype: DTypeLike, count: SupportsIndex | None = None) -> NDArray[Any]:
    """The fp8 codes in the last axis of `words`: all of them, or the first `count`.

    `words` is uint32, int32 or Python ints. The result is a view if that axis is contiguous.
    """
    descriptor = as_dtype(dtype)
    required_format(descriptor)
    codes = _with_contiguous_rows(_as_words(words)).view(descriptor)
    if count is None:
        return codes
    if not 0 <= operator.index(count) <= codes.shape[-1]:
        raise ValueError(f"count must be from 0 to {codes.shape[-1]}, not {count}")
    return codes[..., :count]


def _as_words(words: ArrayLike) -> NDArray[np.uint32]:
    array = np.atleast_1d(np.asarray(words))
    if array.dtype.kind in "iu" and array.itemsize == 4:
        return array.astype(array.dtype.newbyteorder("<"), copy=False).view(_WORD)
    if isinstance(words, int | list | tuple):
        items = np.array(words, dtype=object, ndmin=1)
        if all(type(item) is int for item in items.flat):
            return items.astype(_WORD)
    raise TypeError(f"words must be uint32, int32 or Python ints, not {array.dtype}")


def _with_contiguous_rows(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)
