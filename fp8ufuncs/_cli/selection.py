"""Which tensors a command leaves alone, and why."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .._core.catalogue import WIDE_FLOATS, format_of
from .._io.layouts import SCALE_SUFFIXES
from .._io.problems import bad_file
from .._io.stored import Tensor

_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "c": "complex"}


def matches(name: str, pattern: str) -> bool:
    """A layer's name stands for its weight."""
    names = name, name.removesuffix(".weight")
    return pattern in names or any(fnmatchcase(each, pattern) for each in names)


@dataclass(frozen=True)
class Patterns:
    include: list[str]
    exclude: list[str]

    def reason_to_keep(self, name: str) -> str | None:
        if any(matches(name, pattern) for pattern in self.exclude):
            return "excluded"
        if self.include and not any(matches(name, pattern) for pattern in self.include):
            return "not included"
        return None


def holds_codes(tensor: Tensor) -> bool:
    row = format_of(tensor.data.dtype)
    return bool(row and row.signed)


def reason_not_to_quantize(tensor: Tensor) -> str | None:
    dtype = tensor.data.dtype
    if format_of(dtype):
        return "already quantized"
    return None if dtype in WIDE_FLOATS else _KINDS.get(dtype.kind, dtype.name)


def loose_scales(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """By their names, these scale some fp8 tensor, but nothing says in which blocks."""
    return {
        name + suffix: name
        for name, tensor in tensors.items()
        if holds_codes(tensor) and not tensor.scaling
        for suffix in SCALE_SUFFIXES.values()
        if name + suffix in tensors
    }


def refuse_loose_scales(tensors: Mapping[str, Tensor]) -> None:
    for scales, name in loose_scales(tensors).items():
        raise bad_file(
            tensors[name].data.path,
            f"{scales!r} seems to scale {name!r}, but nothing says how: "
            "give the model's folder, with a quantization_config in its config.json",
        )
