"""Finds codes that others wrote, and their companions: tensors that may change what they mean.

New layouts keep appearing, so a companion is found by how its name relates to that of the codes,
and not by its shape or by a list of known names.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.known_dtypes import Descriptor
from .._io.stored import Tensor, TensorFile
from .._scaled.flat import in_runs
from .._ufuncs.extremes import larger_magnitude
from .layouts.record import USUAL_SUFFIXES

# Scaling fills a format's range, while weights that were only cast stay far below this.
SCALED_MAGNITUDE = 64
CACHE_SCALE = re.compile(r"(q|k|v|kv|prob)_(scale|zero_point)")
_LOOSE_SCALES = ("scale", "scale_weight", "input_scale", "scale_input", "activation_scale")
# What the known layouts call a scale. Such a tensor is a companion whatever its type.
_SCALE_NAME = re.compile(r"(.*[._/])?(q?scale(_inv|_weight|_input|_act|_2)?|zero_point)", re.DOTALL)
_LAYER = re.compile(r"(.*[./]|)[^./]*weight", re.DOTALL)
_BLOCKS_OF_EXPERTS = re.compile(r"((.*\.)?experts\..*)_blocks", re.DOTALL)


class Member(NamedTuple):
    """A tensor, with the name that it has within its file."""

    name: str
    tensor: Tensor
    file: TensorFile

    @property
    def layer(self) -> str | None:
        """Its layer's name with the separator, such as "mlp.fc1." for "mlp.fc1.weight_packed"."""
        if "weight" not in self.name or not (match := _LAYER.match(self.name)):
            return None
        # Integers with a name such as graph/edge_weight are a dataset's, and belong to no layer.
        is_layer = match[1].endswith(".") or self.name == f"{match[1]}weight"
        return match[1] if is_layer or self.tensor.holds_codes else None

    @property
    def is_integer_matrix(self) -> bool:
        return self.tensor.data.dtype.kind in "iu" and len(self.tensor.data.shape) > 1

    @property
    def is_fp8(self) -> bool:
        return self.tensor.holds_codes and len(self.tensor.data.shape) > 1

    @property
    def is_integer_weight(self) -> bool:
        return self.is_integer_matrix and "weight" in self.name and not is_named_as_scale(self.name)

    @property
    def is_packed(self) -> bool:
        """Whether it is a weight of 8-bit integers, which is how narrower codes are stored."""
        is_codes = self.is_integer_weight or self.stack is not None
        return is_codes and self.tensor.data.dtype.itemsize == 1

    @property
    def stack(self) -> str | None:
        """The name of its stack of experts, if it is named like gpt-oss's codes, `STACK_blocks`."""
        match = _BLOCKS_OF_EXPERTS.fullmatch(self.name) if self.is_integer_matrix else None
        return match[1] if match else None


def _pieces(tensor: Tensor) -> Iterator[NDArray[Any]]:
    with tensor.opened() as flat:
        yield from in_runs(flat)


def looks_scaled(tensor: Tensor) -> bool:
    peaks = map(larger_magnitude(False).reduce, _pieces(tensor))
    return any(abs(float(peak)) >= SCALED_MAGNITUDE for peak in peaks)


def is_all(tensor: Tensor, value: int) -> bool:
    return all(np.all(piece == value) for piece in _pieces(tensor))


def is_cache_scale(member: Member) -> bool:
    data = member.tensor.data
    leaf = member.name.rpartition(".")[2]
    return bool(CACHE_SCALE.fullmatch(leaf)) and data.nbytes == data.dtype.itemsize


def is_named_as_scale(name: str) -> bool:
    return bool(_SCALE_NAME.fullmatch(name))


def usual_scale_names(name: str) -> list[str]:
    """A tensor with one of these names all but certainly scales the fp8 tensor `name`."""
    names = [name + suffix for suffix in USUAL_SUFFIXES]
    if name.endswith(".weight"):
        names += [name.removesuffix("weight") + each for each in _LOOSE_SCALES]
    return names


class Companions:
    """Finds the companions of `codes` among all the `members` of a source, in linear time."""

    def __init__(self, codes: list[Member], members: list[Member]) -> None:
        # Each of these maps a name or a layer, and the type of its codes, to their companions.
        self._by_name: dict[str, dict[Descriptor, list[str]]] = defaultdict(dict)
        self._by_layer: dict[str, dict[Descriptor, list[str]]] = defaultdict(dict)
        for each in codes:
            self._by_name[each.stack or each.name][each.tensor.data.dtype] = []
            if (layer := each.layer) is not None:
                self._by_layer[layer][each.tensor.data.dtype] = []
        self._weighted = {name[:-6] for name, _, _ in members if name.endswith("weight")}
        # Only prefixes of these lengths can match, so no other prefix of a long name is copied.
        self._lengths = {*map(len, (*self._by_name, *self._by_layer, *self._weighted))}
        self.names: set[str] = set()
        for name, tensor, _ in members if codes else ():
            if name.endswith("bias"):
                continue
            for groups in self._groups_around(name):
                for dtype, found in groups.items():
                    # Whole files are often cast, so other tensors of the codes' format are values.
                    is_cast = tensor.holds_codes and tensor.data.dtype == dtype
                    if not is_cast or is_named_as_scale(name):
                        found.append(name)
                        self.names.add(name)

    def _groups_around(self, name: str) -> Iterable[dict[Descriptor, list[str]]]:
        marks = [match.start() for match in re.finditer("[._/]", name)]
        starts = (name[:at] for at in marks if at in self._lengths)
        yield from (self._by_name[start] for start in starts if start in self._by_name)
        if (layer := self.layer_above(name)) is not None:
            yield self._by_layer[layer]

    def layer_above(self, name: str) -> str | None:
        """The layer of codes that `name` lies under, unless a sublayer with a weight is nearer."""
        ends = [0, *(match.end() for match in re.finditer("[./]", name))]
        for layer in (name[:end] for end in reversed(ends) if end in self._lengths):
            if layer in self._by_layer:
                return layer
            if layer in self._weighted:
                break
        return None

    def of(self, codes: Member) -> Iterator[str]:
        dtype, layer = codes.tensor.data.dtype, codes.layer
        found = self._by_name[codes.stack or codes.name][dtype]
        yield from (name for name in found if name != codes.name)
        if layer is not None:
            yield from (name for name in self._by_layer[layer][dtype] if name != codes.name)
