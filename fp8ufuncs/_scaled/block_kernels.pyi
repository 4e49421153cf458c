from typing import Any, TypeAlias

from numpy.typing import NDArray
from typing_extensions import disjoint_base

from .._base.known_dtypes import Descriptor
from .._dtypes.converter import Converter
from .._native.parameters import Decoding
from .tiling import Piece

_Flat: TypeAlias = NDArray[Any]

@disjoint_base
class Quantizer:
    def __init__(self, dtype: Descriptor, encoder: Converter, rule: dict[str, int]) -> None: ...
    def measure(self, piece: Piece, values: _Flat) -> _Flat: ...
    def choose_scales(self, peaks: _Flat) -> _Flat: ...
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

def dequantize(
    decoding: Decoding, piece: Piece, codes: _Flat, scales: _Flat, values: _Flat
) -> int: ...
def audit(
    decoding: Decoding, piece: Piece, codes: _Flat, scales: _Flat, values: _Flat, limit: float
) -> tuple[float, float, float, float, int, int, int]: ...
def dot(
    decoding: Decoding, piece: Piece, codes: _Flat, scales: _Flat, vector: _Flat
) -> tuple[_Flat, int]: ...
def extreme_magnitude(values: _Flat, *, least: bool = False) -> float: ...
