"""Opens what a job reads, picks tensors from it, and says what was left out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from .._checkpoints.advice import either
from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.folders import open_folder
from .._checkpoints.hub import fetch, is_on_hub
from .._checkpoints.reading import Follows, with_layouts_read
from .._io.errors import bad_file
from .._io.kinds import KINDS, is_plain_folder, kind_of
from .._io.pickles import PICKLE_SUFFIXES, holds_a_pickle
from .._io.stored import Source, TensorFile

_MOST_NAMES = 10


def absolute(path: Path) -> Path:
    return path if is_on_hub(path) else path.absolute()


def open_source(
    path: Path, follows: Follows = Follows.EVERYTHING, *, with_other_files: bool = False
) -> Checkpoint:
    """Reads the headers of a file, a store or a folder, and pairs its codes with their scales.

    A fault in one tensor is left for `with_columns` to raise, as that tensor may not be picked.
    A model on the Hub comes without its tokenizer and the like, unless `with_other_files`.
    """
    only = None
    if is_on_hub(path):
        path, only = fetch(path, with_other_files=with_other_files)
    path.stat()
    if is_plain_folder(path):
        stored = open_folder(path, only, finds_mistral=follows is Follows.EVERYTHING)
        return with_layouts_read(stored, follows)
    if kind := kind_of(path):
        return with_layouts_read(Checkpoint(path, [kind.read(path)]), follows)
    if path.suffix.lower() not in PICKLE_SUFFIXES:
        raise bad_file(
            path,
            "this kind of file cannot be read: give a folder, or a file with a name that ends in "
            + either(KINDS),
        )
    cause = "is a pickle, and those are never opened, as they can run code"
    if not holds_a_pickle(path):
        cause = f"no {path.suffix} file is read, as raw data gives no dtype and no shape"
    raise bad_file(path, f"{cause}: save its arrays as .safetensors or .npy")


def with_columns(
    source: Checkpoint,
    columns: Sequence[str],
    *,
    needs_choice: bool = False,
    reads_codes: bool = False,
) -> Checkpoint:
    """The source with only the tensors that `columns` names, or all if it is empty.

    Raises the faults of those tensors alone. With `needs_choice`, a table with several candidates
    is refused unless some are named, or the command `reads_codes` and some are quantized.
    """
    if not columns:
        for file in source.files:
            kind = KINDS.get(file.path.suffix.lower())
            floats = [name for name, each in file.tensors.items() if not each.is_ours]
            is_clear = len(floats) < 2 or (reads_codes and len(floats) < len(file.tensors))
            if needs_choice and kind and kind.needs_choice and not is_clear:
                raise ValueError(
                    f"{file.path}: pick a column with --column: {', '.join(_as_typed(floats))} "
                    "could each be converted. Repeat the flag to pick several"
                )
            file.check_readable()
        return source
    if source.config is not None:
        raise ValueError(
            f"{source.path}: --column is for datasets, but this is a model, which needs all its "
            "tensors: leave out --column. To quantize only some layers, use --include or --exclude"
        )
    offered = dict.fromkeys(
        name for file in source.files for name in file.tensors | file.on_request
    )
    columns = [each if each in offered else each.removeprefix("/") for each in columns]
    files = [_with_only(file, columns) for file in source.files]
    for column in columns:
        if column not in offered:
            raise ValueError(
                f"{source.path}: has no numbers called {column!r}: {_choices_among(offered)}"
            )
    unused = [file.path for file in files if not file.tensors]
    return replace(
        source,
        files=[file for file in files if file.tensors],
        other_files=[*source.other_files, *unused],
        picked_from=source,
    )


def _as_typed(names: Iterable[str]) -> list[str]:
    """An empty name gets quotes, so that it can be seen in a list and given to --column."""
    return [name or "''" for name in names]


def _choices_among(names: Iterable[str]) -> str:
    listed = some_of(_as_typed(names))
    return f"the choices are {listed}" if listed else "it has no numbers to pick"


def _with_only(file: TensorFile, columns: list[str]) -> TensorFile:
    offered = file.tensors | file.on_request
    for column in columns:
        if column in file.left_out and column not in offered:
            raise ValueError(
                f"{file.path}: cannot read {column!r} as an array of numbers: "
                + _choices_among(offered)
            )
    tensors = {name: offered[name] for name in columns if name in offered}
    left_out = [name for name in (*file.left_out, *file.tensors) if name not in tensors]
    (file := replace(file, tensors=tensors, left_out=left_out, fault=None)).check_readable()
    return file


def left_out_notes(source: Source, left_out: Iterable[str] | None = None) -> list[str]:
    """Names what was left out. After --column that is expected, so only a few names are given."""
    of_all = (name for file in source.files for name in file.left_out)
    names = sorted({*(of_all if left_out is None else left_out)})
    listed = some_of(names) if source.picked_from else ", ".join(names)
    return [f"Columns and datasets left out: {listed}."] if names else []


def skipped_names(source: Source, skipped: list[Path]) -> str:
    """Lists the skipped files. A folder's name stands for its files if all of them were skipped."""
    places = {path.relative_to(source.path) for path in skipped}
    used = {*(file.path for file in source.files), *source.other_files} - {*skipped}
    tops = {path.relative_to(source.path).parts[0] for path in used}
    names = {each.as_posix() if each.parts[0] in tops else each.parts[0] for each in places}
    return some_of(sorted(names))


def some_of(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
