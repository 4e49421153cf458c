"""Finds the tensors that repeat from layer to layer, so that a table can give them one row."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._pipeline.summary import TensorSummary

# The 12 of `layers.12.fc1` counts layers. The 1 is part of a word, and tells fc1 from fc2.
_COUNTER = re.compile(r"(?<![^\W_])(\d+)(?![^\W_])")


class Group(NamedTuple):
    name: str
    tensors: list[TensorSummary]


def each_alone(tensors: Mapping[str, TensorSummary]) -> list[Group]:
    return [Group(name, [tensor]) for name, tensor in tensors.items()]


def grouped(tensors: Mapping[str, TensorSummary]) -> list[Group]:
    """A group's tensors are of one kind, and their names differ only in numbers."""
    names_by_kind = defaultdict(list)
    for name, tensor in tensors.items():
        words = tuple(_COUNTER.split(name)[::2])
        names_by_kind[words, tensor.dtype, len(tensor.shape), tensor.scaling is None].append(name)
    return [
        Group("".join(shared_parts(map(_COUNTER.split, names))), [tensors[name] for name in names])
        for names in names_by_kind.values()
    ]


def shared_parts(sequences: Iterable[Sequence[object]]) -> list[str]:
    """The item that all the sequences have in each place, or `*` where they differ."""
    places = zip(*sequences, strict=True)
    return [str(items[0]) if len(set(items)) == 1 else "*" for items in places]
