"""Finds the other datasets and the attributes of an HDF5 file that can go to a new file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..._base.extras import needing
from ..entries import is_unicode
from ..errors import damage
from ..hdf5 import DAMAGED, members_of, read
from ..hdf5_parts import Parts
from ..metadata import KEY
from ..stored import TensorFile, Unreadable
from .others import TEXTS_AT_ONCE, Others, Texts

with needing("hdf5"):
    import h5py


def others(file: TensorFile) -> Others:
    found, whole = Others(), read(file.path)
    with damage(file.path, DAMAGED), h5py.File(file.path) as root:
        for name, node in members_of(root):
            if not (isinstance(node, h5py.Dataset) and name in file.left_out):
                continue
            is_plain = node.ndim == 1 and not Parts(node, file.path).faults
            if (tensor := whole.tensors.get(name)) and not isinstance(tensor.data, Unreadable):
                found.tensors[name] = tensor
            elif is_plain and (text := h5py.check_string_dtype(node.dtype)):
                runs = partial(_texts, file.path, name)
                found.texts[name] = Texts(len(node), text.encoding == "utf-8", runs)
        for key, value in root.attrs.items():
            if isinstance(value, str) and is_unicode(value):
                found.metadata[key] = value
            else:
                found.lost_metadata.append(key)
        root.visititems(partial(_note_attributes, found.lost_metadata))
    return found


def _note_attributes(names: list[str], name: str, node: Any) -> None:
    names += (f"{key} of {name}" for key in node.attrs if key != KEY)


def _texts(path: Path, name: str) -> Iterator[NDArray[Any]]:
    with damage(path, DAMAGED), h5py.File(path) as file:
        for start in range(0, len(file[name]), TEXTS_AT_ONCE):
            yield file[name][start : start + TEXTS_AT_ONCE].astype(object)
