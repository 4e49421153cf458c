from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._base.known_dtypes import Descriptor
from .._dtypes.converter import Converter
from .._native.loops import Loop
from .._native.parameters import Decoding
from .tiling import Piece

_Flat: TypeAlias = NDArray[Any]

@disjoint_base
class Quantizer:
    def __init__(
        self,
        dtype: Descriptor,
        encoder: Converter,
        rule: dict[str, int],
        grid: dict[str, int],
        steps: Sequence[int],
        short_length: int,
    ) -> None: ...
    @property
    def short_length(self) -> int: ...
    @property
    def multiplies(self) -> bool: ...
    def measure(self, piece: Piece, values: _Flat, is_finite: bool) -> _Flat: ...
    def choose_scales(self, peaks: _Flat, gives_factors: bool = False) -> _Flat: ...
    def quantize(
        self,
        piece: Piece,
        codes: _Flat,
        scales: _Flat,
        values: _Flat,
        chooses: bool,
        key: int,
        first_index: int,
    ) -> None: ...
    def quantize_short(
        self, values: _Flat, stream: _Flat, scales: _Flat, searches: bool
    ) -> bool: ...
    def search(self, piece: Piece, scales: _Flat, peaks: _Flat, values: _Flat) -> None: ...
    def zero_sums(self, count: int, is_exact: bool) -> _Flat: ...
    def add_errors(
        self, piece: Piece, scales: _Flat, peaks: _Flat, values: _Flat, sums: _Flat
    ) -> None: ...
    def pick_scales(self, scales: _Flat, sums: _Flat) -> bool: ...

@disjoint_base
class Search:
    def __init__(
        self, metric: int, values: _Flat, norms: _Flat, costs: _Flat, indices: _Flat
    ) -> None: ...
    def add_floats(self, first: int, values: _Flat) -> None: ...
    def add_codes(
        self, first: int, codes: _Flat, decoding: Decoding, infinity: int, scales: _Flat, block: int
    ) -> None: ...

def dequantize(
    decoding: Decoding, piece: Piece, codes: _Flat, scales: _Flat, values: _Flat
) -> int: ...
def dequantize_short(
    decoding: Decoding, length: int, stream: _Flat, scales: _Flat, values: _Flat
) -> int | None: ...
def audit(
    decoding: Decoding, piece: Piece, codes: _Flat, scales: _Flat, values: _Flat, limit: float
) -> tuple[float, float, float, float, int, int, int]: ...
def dot(
    decoding: Decoding, piece: Piece, codes: _Flat, scales: _Flat, vector: _Flat, by_columns: bool
) -> tuple[_Flat, int]: ...
def dot_nibbles(
    values: list[float],
    decoder: Loop,
    length: int,
    stream: _Flat,
    scales: _Flat,
    tensor_scale: float,
    vector: _Flat,
) -> tuple[_Flat, int]: ...
def move_rows(bits: int, codes: _Flat, streams: _Flat, *, packs: bool) -> None: ...
def extreme_magnitude(values: _Flat, *, least: bool = False) -> float: ...
