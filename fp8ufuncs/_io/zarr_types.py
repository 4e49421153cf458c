"""Zarr's wrappers for the fp8 dtypes and bfloat16."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal, Self

import numpy as np

from .._base.extras import needing
from .._base.known_dtypes import BFLOAT16, DTYPES, Descriptor, narrow_format

with needing("zarr"):
    from zarr.buffer.cpu import NDBuffer
    from zarr.core.dtype.common import HasEndianness, HasItemSize
    from zarr.core.dtype.registry import DataTypeValidationError  # type: ignore[attr-defined]
    from zarr.dtype import ZDType, data_type_registry


@dataclass(frozen=True, kw_only=True)
class _SmallFloat(ZDType[Any, Any], HasItemSize):
    native: ClassVar[Descriptor]

    @property
    def item_size(self) -> int:
        return self.native.itemsize

    @classmethod
    def from_native_dtype(cls, dtype: Any) -> Self:
        if not cls._check_native_dtype(dtype):
            raise DataTypeValidationError(f"{dtype} is not {cls.native}")
        return cls()

    def to_native_dtype(self) -> Descriptor:
        return self.native

    @classmethod
    def _from_json_v2(cls, data: Any) -> Self:
        raise DataTypeValidationError(f"Zarr 2 has no {cls._zarr_v3_name}")

    @classmethod
    def _from_json_v3(cls, data: Any) -> Self:
        fields = data if isinstance(data, dict) else {"name": data}
        if fields.get("name") != cls._zarr_v3_name or fields.get("configuration"):
            raise DataTypeValidationError(f"{data} is not {cls._zarr_v3_name}")
        return cls()

    def to_json(self, zarr_format: Literal[2, 3]) -> Any:
        if zarr_format != 3:
            raise ValueError(f"{self._zarr_v3_name} needs zarr_format=3")
        return self._zarr_v3_name

    def _check_scalar(self, data: object) -> bool:
        return isinstance(data, int | float | str | np.number | self.native.type)

    def cast_scalar(self, data: Any) -> Any:
        if not self._check_scalar(data):
            raise TypeError(f"{data!r} is not a fill value for {self._zarr_v3_name}: give a number")
        if isinstance(data, str) and re.fullmatch(f"0x[0-9a-fA-F]{{{2 * self.item_size}}}", data):
            return self._from_bits(int(data, 16))
        if narrow_format(self.native) and not math.isfinite(float(data)):
            raise ValueError(
                f"{self._zarr_v3_name} has no {data}, so that cannot be a fill value: "
                "give a finite number"
            )
        return data if isinstance(data, self.native.type) else self.native.type(float(data))

    def _from_bits(self, bits: int) -> Any:
        return np.array(bits, f"u{self.item_size}").view(self.native)[()]

    def default_scalar(self) -> Any:
        return self._from_bits(0)

    def from_json_scalar(self, data: Any, *, zarr_format: int) -> Any:
        return self.cast_scalar(data)

    def to_json_scalar(self, data: object, *, zarr_format: int) -> float | str:
        scalar = self.cast_scalar(data)
        if math.isfinite(value := float(scalar)):
            return value
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        bits = _bits(scalar).item()
        is_usual = bits == _bits(self.native.type(math.nan))
        return "NaN" if is_usual else f"0x{bits:0{2 * self.item_size}x}"


@dataclass(frozen=True, kw_only=True)
class bfloat16(_SmallFloat, HasEndianness):
    native, dtype_cls, _zarr_v3_name = BFLOAT16, type(BFLOAT16), "bfloat16"

    def to_native_dtype(self) -> Descriptor:
        return (
            BFLOAT16
            if (self.endianness == "little") == np.little_endian
            else BFLOAT16.newbyteorder()
        )


def _wrapper(name: str, dtype: Descriptor) -> type[_SmallFloat]:
    fields = {"native": dtype, "dtype_cls": type(dtype), "_zarr_v3_name": name}
    return type(name, (_SmallFloat,), fields | {"__module__": __name__})


_WRAPPERS = [_wrapper(fmt.foreign_name or fmt.name, dtype) for fmt, dtype in DTYPES.items()]
globals().update({each.__name__: each for each in _WRAPPERS})  # pickle finds classes by name


def _bits(values: Any) -> Any:
    array = np.asarray(values)
    return array.view(f"u{array.itemsize}")


@cache
def register() -> None:
    """Let Zarr create and open arrays of the fp8, fp6 and fp4 dtypes.

    Call this once in each process, before Zarr meets such an array. Further calls do nothing, and
    importing ``fp8ufuncs.dask`` calls it for you. It needs the extra ``zarr``.

    The dtypes get the names that Zarr 3 uses for them, such as ``float8_e4m3fn``, and work only
    with ``zarr_format=3``. bfloat16 is registered too, unless another package has done that. An
    fp6 or fp4 array takes a byte for each value, and its fill value must be finite.

    This also makes Zarr compare chunks of these dtypes with the fill value by their bits. It would
    otherwise take a chunk of negative zeros for an empty one, and lose the signs.

    Returns
    -------
    None

    Examples
    --------
    >>> import numpy as np
    >>> import zarr
    >>> import fp8ufuncs as f8
    >>> import fp8ufuncs.zarr
    >>> fp8ufuncs.zarr.register()
    >>> values = np.array([0.5, 2.5, 448], f8.fp8_e4m3fn)
    >>> stored = zarr.create_array(zarr.storage.MemoryStore(), data=values)
    >>> stored.metadata.to_dict()["data_type"]
    'float8_e4m3fn'
    >>> stored[:].tolist()
    [0.5, 2.5, 448.0]
    """
    for each in _WRAPPERS:
        data_type_registry.register(each._zarr_v3_name, each)
    if "bfloat16" not in data_type_registry.contents:
        data_type_registry.register("bfloat16", bfloat16)

    # Zarr leaves out a chunk that equals the fill value. It tells -0 from 0 only in NumPy's floats.
    all_equal, ours = NDBuffer.all_equal, {*DTYPES.values(), BFLOAT16}

    def all_bits_equal(self: Any, other: Any, equal_nan: bool = True) -> bool:
        if self.dtype not in ours or other is None:
            return all_equal(self, other, equal_nan)
        return bool((_bits(self.as_numpy_array()) == _bits(np.asarray(other, self.dtype))).all())

    NDBuffer.all_equal = all_bits_equal  # type: ignore[method-assign]
