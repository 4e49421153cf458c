"""Which tensors a command leaves alone, and why."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from .._base.known_dtypes import WIDE_FLOATS, format_of
from .._io.sources import PARQUET, Source
from .._io.stored import Tensor, TensorFile
from .summary import some_of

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


def with_columns(source: Source, columns: list[str], *, needs_choice: bool = False) -> Source:
    """Only the tensors with these names, if any are given. No fault of another tensor counts."""
    if not columns:
        for file in source.files:
            if needs_choice and file.path.suffix.lower() == PARQUET and len(file.tensors) > 1:
                raise ValueError(
                    f"{file.path}: pick a column with --column: {', '.join(file.tensors)}"
                )
            file.check_readable()
        return source
    if source.config is not None:
        raise ValueError(f"{source.path}: --column is for datasets: a model needs all its tensors")
    offered = dict.fromkeys(
        name for file in source.files for name in file.tensors | file.on_request
    )
    columns = [each if each in offered else each.removeprefix("/") for each in columns]
    files = [_with_only(file, columns) for file in source.files]
    for column in columns:
        if column not in offered:
            raise ValueError(
                f"{source.path}: has no numbers called {column!r}: "
                f"the choices are {some_of(list(offered))}"
            )
    unused = [file.path for file in files if not file.tensors]
    return replace(
        source,
        files=[file for file in files if file.tensors],
        other_files=[*source.other_files, *unused],
        picked_from=source,
    )


def _with_only(file: TensorFile, columns: list[str]) -> TensorFile:
    offered = file.tensors | file.on_request
    for column in columns:
        if column in file.left_out and column not in offered:
            raise ValueError(
                f"{file.path}: cannot read {column!r} as an array of numbers: "
                f"the choices are {some_of(list(offered))}"
            )
    tensors = {name: offered[name] for name in columns if name in offered}
    left_out = [name for name in (*file.left_out, *file.tensors) if name not in tensors]
    (file := replace(file, tensors=tensors, left_out=left_out, fault=None)).check_readable()
    return file


def left_out_notes(source: Source) -> list[str]:
    """Those who pick with --column expect the rest to be left out, so they are told of a few."""
    names = sorted({name for file in source.files for name in file.left_out})
    listed = some_of(names) if source.picked_from else ", ".join(names)
    return [f"Columns and datasets left out: {listed}."] if names else []


def skipped_names(source: Source, skipped: list[Path]) -> str:
    """A folder stands for its files only if all of them were skipped."""
    places = {path.relative_to(source.path) for path in skipped}
    used = {*(file.path for file in source.files), *source.other_files} - {*skipped}
    tops = {path.relative_to(source.path).parts[0] for path in used}
    names = {each.as_posix() if each.parts[0] in tops else each.parts[0] for each in places}
    return some_of(sorted(names))


def reason_not_to_quantize(tensor: Tensor) -> str | None:
    dtype = tensor.data.dtype
    if format_of(dtype):
        return "already quantized"
    return None if dtype in WIDE_FLOATS else _KINDS.get(dtype.kind, dtype.name)
