"""Which tensors a command leaves alone, and why."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from .._core.catalogue import WIDE_FLOATS, format_of
from .._io.layouts import SCALE_SUFFIXES
from .._io.problems import bad_file
from .._io.sources import PARQUET, Source
from .._io.stored import Tensor
from .summary import some_of

_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "c": "complex"}
_OTHER_SCALES = ("scale", "scale_weight", "input_scale", "scale_input", "activation_scale")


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


def with_columns(source: Source, columns: list[str], *, needs_choice: bool = False) -> Source:
    """Only the tensors with these names, if any are given."""
    if not columns:
        for file in source.files:
            if needs_choice and file.path.suffix.lower() == PARQUET and len(file.tensors) > 1:
                raise ValueError(
                    f"{file.path}: pick a column with --column: {', '.join(file.tensors)}"
                )
        return source
    if source.config is not None:
        raise ValueError(f"{source.path}: --column is for datasets: a model needs all its tensors")
    columns, files = [each.removeprefix("/") for each in columns], []
    for file in source.files:
        for column in columns:
            if column not in file.tensors:
                raise ValueError(
                    f"{file.path}: has no numbers called {column!r}: "
                    f"the choices are {some_of(list(file.tensors))}"
                )
        others = [name for name in file.tensors if name not in columns]
        tensors = {name: file.tensors[name] for name in columns}
        files.append(replace(file, tensors=tensors, left_out=[*file.left_out, *others]))
    return replace(source, files=files)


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
    unscaled = [name for name, each in tensors.items() if holds_codes(each) and not each.scaling]
    found: dict[str, str] = {}
    for name in unscaled:
        candidates = [name + suffix for suffix in SCALE_SUFFIXES.values()]
        if name.endswith(".weight"):
            candidates += [name.removesuffix("weight") + each for each in _OTHER_SCALES]
        found |= {each: name for each in candidates if each in tensors}
    return found


def refuse_loose_scales(tensors: Mapping[str, Tensor]) -> None:
    for scales, name in loose_scales(tensors).items():
        raise bad_file(
            tensors[name].data.path,
            f"{scales!r} seems to scale {name!r}, but nothing says how: "
            "pair them with fp8ufuncs.QuantizedArray or, for a model, give its folder",
        )
