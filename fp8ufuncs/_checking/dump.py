"""A *dump* is a kernel's inputs with the bytes that it wrote. This pairs them in any byte order."""

import itertools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.known_dtypes import WIDE_FLOATS, Descriptor, as_array, format_of
from .edges import HALF_FLOATS
from .keys import Keys, keys_of
from .values import bits_of, counted, is_float, rounded, widened

Order: TypeAlias = tuple[int, ...]

WORD = 4
ORDERS: list[Order] = list(itertools.permutations(range(WORD)))
IN_ORDER = ORDERS[0]
_IF_PACKED = " (packed fp4 and fp6 codes must first go through f8.unpack)"
_IF_SPREAD = " (if each word has one code, in its lowest byte, cast the words to uint8)"


class Via(NamedTuple):
    """A type to which a kernel may have rounded its inputs first, before or after scaling them."""

    dtype: Descriptor | None
    follows_scale: bool = False


VIA_FLOAT32 = Via(np.dtype(np.float32))  # this changes only inputs that are wider than float32
# bfloat16 has the range of float32, so only for float16 does it matter when the scale is applied.
VIAS = [Via(None), *map(Via, HALF_FLOATS), VIA_FLOAT32, Via(HALF_FLOATS[0], follows_scale=True)]


def scaled_keys(x: NDArray[np.float64], via: Via, exponent: int) -> Keys:
    """The keys of `x` after it was rounded as `via` says, but not yet divided by the scale."""
    if via.dtype is None:
        return keys_of(x)
    scale = 2.0 ** (exponent * via.follows_scale)
    return keys_of(widened(rounded(x / scale, via.dtype)) * scale)


class Lane(NamedTuple):
    """Pairs one byte of every word with one of that word's four inputs.

    A lane covers either the whole words, or with `is_tail` the partial word at the end of each row.
    """

    byte: int
    input: int
    is_tail: bool


class Dump:
    """A kernel's inputs `x` and its bytes `codes`, as matrices in which each row starts a word.

    `label` is the format that the codes were passed as, if any. `source` is the inputs' float type.
    """

    def __init__(self, x: ArrayLike, codes: ArrayLike) -> None:
        inputs, given = as_array(x), as_array(codes)
        self.label = format_of(given.dtype)
        data = _bytes_of(given)
        native = np.dtype(inputs.dtype.type)
        self.source = native if native in WIDE_FLOATS else np.dtype(np.float64)
        self.shape, self.size = inputs.shape, inputs.size
        rows = _count_rows(inputs, given, data.size)
        self.x, self.codes = _values_of(inputs).reshape(rows, -1), data.reshape(rows, -1)
        self._tail = self.x.shape[1] % WORD
        self._whole = self.x.shape[1] - self._tail
        self._keys: dict[tuple[Via, int], Keys] = {}
        self._tallies: dict[tuple[Via, int, Lane], tuple[Keys, Keys, NDArray[Any]]] = {}

    def keys(self, via: Via, exponent: int = 0) -> Keys:
        if (place := (via, exponent * via.follows_scale)) not in self._keys:
            self._keys[place] = scaled_keys(self.x, *place)
        return self._keys[place]

    def words(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """Reshapes `x`, `codes` or the keys to have a row for each whole word.

        If the rows are shorter than a word but their codes were padded to one, they count as words.
        """
        if not self._whole and self.codes.shape[1] == WORD:
            return matrix
        return matrix[:, : self._whole].reshape(-1, WORD)

    def body(self, order: Order) -> list[Lane]:
        """The lanes of the whole words, for this byte order."""
        return [Lane(*pair, False) for pair in enumerate(order) if self._whole]

    def tails(self, order: Order) -> list[list[Lane]]:
        """The possible layouts of the partial word at the end of a row, each as its lanes.

        It may follow `order`, if all the bytes that this needs are there, or it may be in order.
        """
        ways = [
            [Lane(byte, item, True) for byte, item in enumerate(each) if item < self._tail]
            for each in dict.fromkeys([order, IN_ORDER])
        ]
        present = self.codes.shape[1] - self._whole
        return [way for way in ways if all(lane.byte < present for lane in way)]

    def columns(self, lane: Lane) -> tuple[slice, slice]:
        """The columns of `x` and the columns of `codes` that a lane pairs."""
        start, stop = (self._whole, None) if lane.is_tail else (0, self._whole)
        return slice(start + lane.input, stop, WORD), slice(start + lane.byte, stop, WORD)

    def tally(self, via: Via, exponent: int, lane: Lane) -> tuple[Keys, Keys, NDArray[Any]]:
        """The distinct pairs of a key and a code in a lane, and the count of each."""
        if (place := (via, exponent * via.follows_scale, lane)) not in self._tallies:
            inputs, codes = self.columns(lane)
            pairs = self.keys(via, exponent)[:, inputs] << 8 | self.codes[:, codes]
            distinct, counts = np.unique(pairs, return_counts=True)
            self._tallies[place] = distinct >> 8, distinct & 0xFF, counts.astype(np.float64)
        return self._tallies[place]

    def codes_by_input(self, lanes: list[Lane]) -> NDArray[np.uint8]:
        found = np.empty(self.x.shape, np.uint8)
        for inputs, codes in map(self.columns, lanes):
            found[:, inputs] = self.codes[:, codes]
        return found


def _values_of(x: NDArray[Any]) -> NDArray[np.float64]:
    if x.dtype.type is np.longdouble:
        # An inexact value gets an odd last bit, so that it cannot pass for a midpoint.
        limit = np.finfo(np.float64).max
        near = np.where(np.isinf(x), x, x.clip(-limit, limit)).astype(np.float64).ravel()
        is_even = (bits_of(near) & 1 == 0) & (near != x.ravel())
        return np.where(
            is_even, np.nextafter(near, np.where(x.ravel() > near, limit, -limit)), near
        )
    if not (is_float(x.dtype) or x.dtype.kind in "iu"):
        raise TypeError(f"the inputs must be real numbers, not {x.dtype}")
    return widened(x).ravel()


def _bytes_of(codes: NDArray[Any]) -> NDArray[np.uint8]:
    if fmt := format_of(codes.dtype):
        return np.ravel(bits_of(codes) & fmt.code_mask)
    if codes.dtype.kind not in "iu" or codes.itemsize > WORD:
        advice = "give their width, as with np.uint8(codes)"
        if is_float(codes.dtype):
            advice = "the inputs come first, and codes that were decoded must be cast back to fp8"
        raise TypeError(f"the codes must be uint8, uint32 or fp8, not {codes.dtype}: {advice}")
    return codes.astype(codes.dtype.newbyteorder("<"), copy=False).ravel().view(np.uint8)


def _count_rows(x: NDArray[Any], codes: NDArray[Any], nbytes: int) -> int:
    """The number of rows that were each padded to whole words, as by `pack`, or else 1."""

    def fills(length: int, found: int) -> bool:
        return length <= found <= length + -length % WORD

    if x.size and x.ndim > 1 and nbytes > x.size:
        rows = math.prod(x.shape[:-1])
        has_rows = codes.shape[:-1] == x.shape[:-1] or not fills(x.size, nbytes)
        if has_rows and nbytes % (rows * WORD) == 0 and fills(x.shape[-1], nbytes // rows):
            return rows
    if not fills(x.size, nbytes):
        advice = _IF_PACKED * (x.size <= 2 * nbytes < 2 * x.size) + _IF_SPREAD * (
            codes.size == x.size
        )
        raise ValueError(
            f"there must be one byte for each input, but got {counted(x.size, 'input')} and "
            f"{counted(nbytes, 'byte')} of codes{advice}"
        )
    return 1
