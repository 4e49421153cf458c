"""Finds the other columns and the metadata of a Parquet file that an HDF5 file can hold."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..._base.extras import needing
from ..._scaled.flat import in_runs
from ..errors import FileFormatError
from ..metadata import KEY
from ..parquet import ARROW_SCHEMA, cells_of, opened_file
from ..stored import TensorFile
from .others import TEXTS_AT_ONCE, Others, Texts

with needing("parquet"):
    import pyarrow as pa

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


def others(file: TensorFile) -> Others:
    """Reads each column to check it, as HDF5 cannot hold a null, or a NUL within text."""
    found = Others()
    with opened_file(file.path) as opened:
        fields, rows = list(opened.schema_arrow), opened.metadata.num_rows
        metadata = opened.metadata.metadata or {}
    for name, kind in ((each.name, each.type) for each in fields if each.name in file.left_out):
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        with suppress(FileFormatError):
            if tensor := file.on_request.get(name):
                with tensor.opened() as flat:
                    deque(in_runs(flat), 0)
                found.tensors[name] = tensor
            elif kind in (*_STRINGS, *_BINARIES) and file.left_out.count(name) == 1:
                runs = partial(_texts, file.path, name)
                if all(each is not None and 0 not in each for run in runs() for each in run):
                    found.texts[name] = Texts(rows, kind in _STRINGS, runs)
    for key, value in metadata.items():
        if key not in (KEY.encode(), ARROW_SCHEMA):
            try:
                found.metadata[key.decode()] = value.decode()
            except UnicodeDecodeError:
                found.lost_metadata.append(key.decode(errors="backslashreplace"))
    return found


def _texts(path: Path, name: str) -> Iterator[NDArray[Any]]:
    for cells in cells_of(path, name, TEXTS_AT_ONCE):
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        yield cells.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
