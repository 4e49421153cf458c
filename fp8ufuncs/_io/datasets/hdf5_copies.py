"""Copies an HDF5 file, with new data for some of its datasets."""

import os
from collections import deque
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from ..._base.extras import needing
from ..boxes import all_boxes, box_shape
from ..entries import Original
from ..errors import damage
from ..hdf5 import DAMAGED, record_in, refuse_missing
from ..hdf5_parts import Parts, VirtualArray
from ..metadata import KEY
from .hdf5_writer import Sink, add_entry, new_file
from .records import check_free, record_of, scale_suffixes

with needing("hdf5"):
    import h5py
    from h5py import h5a, h5l, h5o, h5r, h5t


def rewrite(file: BinaryIO, originals: Sequence[Original]) -> None:
    [original] = originals
    with damage(original.path, DAMAGED):
        old = h5py.File(original.path)
    with old, new_file(file, track_order=_tracks_order(old["/"])) as (new, sink):
        _Copy(original, old, new, sink).run()


def _tracks_order(node: Any) -> bool:
    options = node.id.get_create_plist()
    has_links = isinstance(node, h5py.Group) and options.get_link_creation_order()
    return bool(has_links or options.get_attr_creation_order())


def _as_bytes(name: str | bytes) -> bytes:
    return name.encode() if isinstance(name, str) else name


class _Copy:
    """Copies one file. A dataset or a group with several names is copied once, and keeps them."""

    def __init__(self, original: Original, old: Any, new: Any, sink: Sink) -> None:
        self._original, self._old, self._new, self._sink = original, old, new, sink
        self._changed = {hash(old[name]): name for name in original.entries}
        self._places: dict[int, tuple[Any, Any]] = {}  # each object's path in the old and new file
        for name in original.kept:
            if other := self._changed.get(hash(old[name])):
                raise ValueError(
                    f"{name!r} and {other!r} are one dataset: convert both of them, or neither"
                )

    def run(self) -> None:
        self._places[hash(self._old["/"])] = "/", "/"
        self._copy_members(self._old["/"], self._new["/"])
        # Attributes and items may refer to any object, so they are copied once all objects exist.
        for identity, (old_place, new_place) in self._places.items():
            old, new = self._old[old_place], self._new[new_place]
            self._copy_attributes(old, new, is_changed=identity in self._changed)
            if identity not in self._changed and _is_copied_by_items(old):
                self._copy_items(old, new)
        # A dataset's second name wrote nothing, but the summary needs the errors of its chunks too.
        for entry in self._original.entries.values():
            deque(entry.chunks, 0)

    def _copy_members(self, old: Any, new: Any) -> None:
        keys = list(map(_as_bytes, old))
        names, stale = {key: self._changed_name(old, key) for key in keys}, set()
        for key in filter(names.get, keys):
            if KEY in (attributes := old[key].attrs):
                record = record_in(self._original.path, attributes[KEY])
                stale |= {key + suffix.encode() for suffix in scale_suffixes(record)}
        taken = {os.fsdecode(key) for key in keys if key not in stale}
        for key in (key for key in keys if key not in stale):
            suffixes = [""]
            if name := names[key]:
                record = record_of(self._original.entries[name])
                check_free(os.fsdecode(key), record, taken)
                suffixes += scale_suffixes(record)
            self._copy_member(old, new, key, [each.encode() for each in suffixes])
            self._sink.check()

    def _changed_name(self, group: Any, key: bytes) -> str | None:
        if group.id.links.get_info(key).type == h5l.TYPE_EXTERNAL:
            return None
        return None if (node := group.get(key)) is None else self._changed.get(hash(node))

    def _copy_member(self, old: Any, new: Any, key: bytes, suffixes: list[bytes]) -> None:
        """Copies an object or a link. A link to codes gets a twin for each of their scales.

        `suffixes` has the empty suffix, and then those that the names of the scales add.
        """
        kind, links = old.id.links.get_info(key).type, new.id.links
        if kind == h5l.TYPE_EXTERNAL:
            links.create_external(key, *old.id.links.get_val(key))
            return
        node = old.get(key)
        if kind == h5l.TYPE_SOFT and (node is None or node.file == self._old):
            for suffix in suffixes:
                links.create_soft(key + suffix, old.id.links.get_val(key) + suffix)
        elif places := self._places.get(hash(node)):
            for suffix in suffixes:
                links.create_hard(key + suffix, self._new.id, _as_bytes(places[1]) + suffix)
        else:
            place = _as_bytes(new.name).rstrip(b"/") + b"/" + key
            self._places[hash(node)] = _as_bytes(old.name).rstrip(b"/") + b"/" + key, place
            self._copy_object(node, new, key)

    def _copy_object(self, node: Any, new: Any, key: bytes) -> None:
        if isinstance(node, h5py.Group):
            self._copy_members(node, new.create_group(key, track_order=_tracks_order(node)))
        elif name := self._changed.get(hash(node)):
            entry = self._original.entries[name]
            add_entry(new, key.decode(), entry, self._sink, track_order=_tracks_order(node))
        elif _is_copied_by_items(node):
            new.create_dataset(key, node.shape, node.dtype, track_order=_tracks_order(node))
        else:
            options = h5py.h5p.create(h5py.h5p.OBJECT_COPY)
            options.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
            with damage(self._original.path, f"{node.name!r} cannot be copied"):
                h5o.copy(node.id, b".", new.id, key, options)

    def _copy_items(self, old: Any, new: Any) -> None:
        path = self._original.path
        refuse_missing(path, old.name, parts := Parts(old, path))
        source = VirtualArray(path, old.name, old, parts) if old.is_virtual else old
        for box in all_boxes(old.shape, box_shape(old.shape, old.chunks)):
            with damage(path, f"{old.name!r} cannot be read"):
                items = np.asarray(source[box], old.dtype.base)
            new[box] = self._retargeted(items)
            self._sink.check()

    def _copy_attributes(self, old: Any, new: Any, *, is_changed: bool) -> None:
        """Copies attributes with their exact types, which h5py's usual interface would not keep."""
        for key in old.attrs:
            if is_changed and key == KEY:
                continue
            attribute = h5a.open(old.id, _as_bytes(key))
            kind = attribute.get_type()
            copy = h5a.create(new.id, _as_bytes(key), kind.copy(), attribute.get_space())
            if attribute.shape is None:
                continue
            if attribute.dtype.hasobject:
                in_memory = h5t.py_create(attribute.dtype)
                attribute.read(items := np.zeros(attribute.shape, attribute.dtype), in_memory)
                copy.write(self._retargeted(items), in_memory)
            else:
                attribute.read(items := np.empty(attribute.shape, f"V{kind.get_size()}"), kind)
                copy.write(items, kind)

    def _retargeted(self, item: Any) -> Any:
        """Points each reference in `item` at the copy of its object, as dimension scales need."""
        if isinstance(item, np.ndarray) and item.dtype.hasobject:
            for field in item.dtype.names or ():
                self._retargeted(item[field])
            for index in () if item.dtype.names else np.ndindex(item.shape):
                item[index] = self._retargeted(item[index])
        if not (isinstance(item, h5py.Reference) and item):
            return item
        if not (places := self._places.get(hash(self._old[item]))):
            raise ValueError(
                f"it has a reference to {self._old[item].name!r}, which would be gone from the "
                "copy: remove that reference, or write .safetensors"
            )
        target = self._new[places[1]]
        if isinstance(item, h5py.RegionReference):
            region = h5r.get_region(item, self._old.id)
            return h5r.create(target.id, b".", h5r.DATASET_REGION, region)
        return target.ref


def _is_copied_by_items(node: Any) -> bool:
    """Whether HDF5's own copy won't do: it clears references and leaves external data behind."""
    if not isinstance(node, h5py.Dataset) or node.shape is None:
        return False
    return bool(node.is_virtual or node.external or node.id.get_type().detect_class(h5t.REFERENCE))
