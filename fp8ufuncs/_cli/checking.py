"""The commands for those who debug kernels: `table` and `diagnose`."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX
from numpy.typing import NDArray

from .._base.formats import FORMATS, Format
from .._base.known_dtypes import BFLOAT16, Descriptor, as_dtype
from .._base.modes import ROUNDINGS
from .._checking.diagnosis import Report
from .._checking.explanation import Explanation
from .._checking.rules import OVERFLOWS, possible_codes
from .._checking.values import is_float, with_code
from .._io.errors import bad_file, open_data, size_of
from .._io.kinds import kind_of
from .._io.numpy_files import read_npy
from .._io.raw import Raw
from .page import Table
from .printing import Answer

_BYTE, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


def table(format: str, values: list[float]) -> Answer:
    fmt = FORMATS[format]
    return _roundings(fmt, values) if values else _all_codes(fmt)


def _for_json(value: float) -> float | str:
    """JSON has no Inf and no NaN."""
    return float(value) if math.isfinite(value) else str(value)


def _code(fmt: Format, code: int) -> dict[str, Any]:
    return {"code": code, "value": _for_json(fmt.values[code])}


def _kind(fmt: Format, value: float) -> str:
    if not math.isfinite(value):
        return "nan" if math.isnan(value) else "infinity"
    return "zero" if not value else "subnormal" if abs(value) < 2**fmt.least_exponent else "normal"


def _all_codes(fmt: Format) -> Answer:
    lines, rows = [], []
    for code, value in enumerate(fmt.values[: 1 << fmt.bits].tolist()):
        bits, point = f"{code:0{fmt.bits}b}", fmt.bits - fmt.mantissa_bits
        fields = bits[: fmt.signed], bits[fmt.signed : point], bits[point:]
        lines.append([f"{code:02X}", " ".join(filter(None, fields)), _kind(fmt, value), str(value)])
        rows.append(_code(fmt, code) | {"kind": _kind(fmt, value)})
    page = [Table.of_rows(["code", "bits", "kind", "value"], lines, texts=3)]
    return Answer(page, {"format": fmt.name, "codes": rows})


def _roundings(fmt: Format, values: list[float]) -> Answer:
    page: list[str | Table] = []
    rows = []
    for value in values:
        lines = []
        for rounding in ROUNDINGS:
            lines.append([str(value), rounding])
            for overflow in OVERFLOWS:
                found = possible_codes(fmt, np.array([value]), rounding, overflow)
                codes = np.unique(found).tolist()
                lines[-1].append(" or ".join(with_code(fmt.values[each], each) for each in codes))
                mode = {"value": _for_json(value), "rounding": rounding, "overflow": overflow}
                rows.append(mode | {"results": [_code(fmt, each) for each in codes]})
        page += ["", _table_of_roundings(lines)]
    return Answer(page[1:], {"format": fmt.name, "roundings": rows})


def _table_of_roundings(lines: list[list[str]]) -> Table:
    """Each overflow mode has a column only if they differ, as they do for a large value."""
    if all(len(set(line[2:])) == 1 for line in lines):
        headings = ["value", "rounding", "in every overflow mode"]
    else:
        headings = ["value", "rounding", *OVERFLOWS]
    return Table.of_rows(headings, [line[: len(headings)] for line in lines], len(headings))


def diagnose(inputs: Path, codes: Path, dtype: str | None) -> Answer:
    x, data = _read_inputs(inputs, as_dtype(dtype) if dtype else None), _read(codes, _BYTE, _BYTE)
    try:
        found = Report(x, data)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{inputs}, read as {x.dtype}, does not go with {codes}: {error}. "
            "Check that INPUTS comes first, that neither file is cut short, and that --dtype fits"
        ) from None
    unexplained = [item._asdict() | {"input": _for_json(item.input)} for item in found.unexplained]
    explanations = list(map(_fields, found.explanations))
    fields = {"size": found.size, "fits": found.fits, "explanations": explanations}
    remarks = {"notes": found.notes, "doubts": found.doubts, "unexplained": unexplained}
    return Answer(str(found).splitlines(), fields | remarks)


def _fields(each: Explanation) -> dict[str, Any]:
    fields = {name: getattr(each, name) for name in each.__match_args__}
    via = each.via and np.dtype(each.via).name
    return fields | {"dtype": str(each.dtype), "via": via, "sentence": str(each)}


def _read_inputs(path: Path, dtype: Descriptor | None) -> NDArray[Any]:
    # Of the types that lose their names in a .npy file, only bfloat16 has two bytes.
    x = _read(path, dtype or _FLOAT32, dtype or BFLOAT16)
    if dtype and x.dtype.kind in "iu" and x.itemsize == dtype.itemsize:
        return x.view(dtype)
    if dtype and x.dtype != dtype:
        raise bad_file(path, f"holds {x.dtype}, not {dtype}: leave out --dtype")
    if not is_float(x.dtype):
        raise bad_file(
            path,
            f"holds {x.dtype}, but the inputs must be floats: INPUTS comes before CODES, "
            "and --dtype reads integers as the bits of floats",
        )
    return x


def _read(path: Path, raw: Descriptor, untyped: Descriptor) -> NDArray[Any]:
    """The one array in a file.

    A raw dump is read as `raw`, and a .npy file whose header names no type as `untyped`.
    """
    with open_data(path) as file:
        is_npy, size = file.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX, size_of(file)
    if is_npy:
        found = read_npy(path, untyped)
    elif kind := kind_of(path):
        found = kind.read(path)
    elif size % raw.itemsize:
        raise bad_file(
            path,
            f"has {size:,} bytes, which is no whole number of {raw} values: "
            "check --dtype, and that INPUTS comes before CODES",
        )
    else:
        return Raw(path, raw.newbyteorder("<"), (size // raw.itemsize,)).whole()
    found.check_readable()
    if len(found.tensors) != 1:
        raise bad_file(path, f"has {len(found.tensors)} tensors: save the one to check by itself")
    return next(iter(found.tensors.values())).data.whole()
