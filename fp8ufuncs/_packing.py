"""Packs codes into 32-bit words, and unpacks them. The first code is in the lowest bits."""

from __future__ import annotations

import math
import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._base.known_dtypes import as_array, as_dtype, required_format
from ._scaled.packed import pack_rows, unpack_rows

_WORD = np.dtype("<u4")


def pack(q: ArrayLike) -> NDArray[np.uint32]:
    """Pack the last axis of an fp8, fp6 or fp4 array into 32-bit words, as a GPU holds it.

    The codes (the bits of each value) of a row follow one another with no gaps, and the first is
    in the lowest bits of the first word. The last word of each row is filled up with zero bits.

    Parameters
    ----------
    q : array_like
        An array of an fp8, fp6 or fp4 dtype.

    Returns
    -------
    numpy.ndarray
        The words, as uint32. Only the last axis differs in size from that of ``q``. For fp8, this
        is a view of ``q`` if that axis is contiguous and its length is a multiple of 4.

    Raises
    ------
    TypeError
        If ``q`` is not fp8, fp6 or fp4.

    See Also
    --------
    unpack : The reverse.

    Examples
    --------
    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> q = np.array([1, 2, 4, 8, -1], f8.fp8_e4m3fn)
    >>> [f"{word:08X}" for word in f8.pack(q)]
    ['50484038', '000000B8']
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
    """Unpack 32-bit words into an fp8, fp6 or fp4 array.

    Along the last axis, the words hold codes (the bits of each value) with no gaps between them.
    The first code is in the lowest bits of the first word.

    Parameters
    ----------
    words : array_like
        The words, as uint32, int32 or Python ints. For fp6 and fp4, they may also be bytes (uint8
        or int8), such as those of ``QuantizedArray.packed``.
    dtype : dtype or str
        The format of the codes, such as ``f8.fp8_e4m3fn`` or ``"e2m1fn"``.
    count : int, optional
        The number of codes to take from each row. By default, every whole code is taken, including
        any that only fill up the last word.

    Returns
    -------
    numpy.ndarray
        An array of the type ``dtype``. For fp8, it is a view of ``words`` if their last axis is
        contiguous.

    Raises
    ------
    TypeError
        If ``words`` has another type, or ``dtype`` is not fp8, fp6 or fp4.
    ValueError
        If ``count`` is negative, or a row does not hold that many codes.
    OverflowError
        If a Python int is negative or needs more than 32 bits.

    See Also
    --------
    pack : The reverse.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> f8.unpack([0x50484038], f8.fp8_e4m3fn).tolist()
    [1.0, 2.0, 4.0, 8.0]
    >>> f8.unpack([0x721], f8.fp4_e2m1fn, count=3).tolist()
    [0.5, 1.0, 6.0]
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
