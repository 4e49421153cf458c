"""Refuses a destination that would destroy data, or that does not suit the source or the flags."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from .._checkpoints.advice import either
from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.hub import is_on_hub
from .._io.atomic import check_vacant
from .._io.kinds import KINDS, SAFETENSORS, WRITABLE, FileKind
from .._io.stamps import entries_under
from .._io.stored import Source

_ELSEWHERE = "write somewhere else"


def check_flags(destination: Path, *, kind: str | None, update: bool, force: bool) -> None:
    """Makes the checks that need no source, so that they can come before it is opened."""
    if is_on_hub(destination):
        raise ValueError(
            "only the source may be on the Hub: write to a local folder, and then upload that"
        )
    if update and force:
        raise ValueError(
            "--update deletes nothing, so it cannot go with --force, which replaces the whole "
            "destination: leave out one of the two"
        )
    if (named := WRITABLE.get(destination.suffix.lower())) and (kind or update):
        flag = "--update" if update else "--kind"
        raise ValueError(
            f"{destination}: {flag} is for a folder of files, but a name that ends in "
            f"{destination.suffix} asks for one {'store' if named.is_store else 'file'}: "
            f"leave out {flag}, or leave that ending out of the name"
        )


def check_destination(destination: Path, sources: list[Source], *, force: bool) -> None:
    """Refuses to overwrite a source or the current folder, or anything at all without `force`.

    Paths are compared by the files that they lead to, so links and other spellings count too.
    """
    sources = [each.whole for each in sources]
    stores = [file.path.resolve() for each in sources for file in each.files if file.path.is_dir()]
    if destination.exists():
        links = (
            Path(each) for store in stores for each in entries_under(store) if each.is_symlink()
        )
        if _is_on_the_way(destination, itertools.chain(links, *(each.paths for each in sources))):
            raise ValueError(
                f"{destination}: is or holds the source, which is never overwritten: {_ELSEWHERE}"
            )
        if _is_on_the_way(destination, [Path.cwd()]):
            raise ValueError(
                f"{destination}: is or holds the current folder, so it cannot be replaced: "
                f"{_ELSEWHERE}"
            )
    if any(map(Path(os.path.realpath(destination)).is_relative_to, stores)):
        raise ValueError(
            f"{destination}: is inside the source, which is never overwritten: {_ELSEWHERE}"
        )
    if not force:
        check_vacant(destination)


def _is_on_the_way(destination: Path, paths: Iterable[Path]) -> bool:
    """Whether it is one of `paths`, or holds one of them or any link that leads to one."""
    seen, waiting = set(), [path.absolute() for path in paths]
    while waiting:
        if (place := waiting.pop()) in seen:
            continue
        seen.add(place)
        if place.exists() and place.samefile(destination):
            return True
        waiting.append(Path(os.path.realpath(place)) if place.name == ".." else place.parent)
        if place.is_symlink():
            waiting.append(Path(os.path.realpath(place.parent), place.readlink()))
    return False


def check_suits_source(
    destination: Path, source: Checkpoint, kind: FileKind, *, update: bool
) -> None:
    """Refuses a destination that the source cannot become. `kind` is the kind of file to write."""
    suffix = destination.suffix.lower()
    writes_folder = suffix not in WRITABLE
    if not (writes_folder or kind.is_store) and destination.is_dir():
        raise ValueError(
            f"{destination}: is a folder, but a name that ends in {destination.suffix} asks for "
            "a file: choose another name, or remove the folder"
        )
    if update and not source.is_folder:
        raise ValueError(
            f"{source.path}: --update is for a folder of files, and this source is not one: "
            "leave out --update, and use --force if you want to replace an earlier result"
        )
    if writes_folder and (suffix in KINDS or not source.is_folder):
        reason = "the source is not a folder, and the ending says which kind of file to write"
        if suffix in KINDS:
            reason = f"{suffix} files can be read but not written"
        raise ValueError(f"{destination}: the name must end in {either(WRITABLE)}, as {reason}")
    if writes_folder and source.is_model and kind is not SAFETENSORS:
        raise ValueError(
            f"{source.path}: --kind is for datasets, but this is a model, whose loaders need "
            ".safetensors files: leave out --kind"
        )
    if update and destination.exists() and not destination.is_dir():
        raise ValueError(
            f"{destination}: is not a folder, and --update writes into one: choose another name"
        )
    if update and destination.resolve().is_relative_to(source.path.resolve()):
        raise ValueError(
            f"{destination}: is inside the source, so the next --update would read it too: "
            f"write to a folder outside {source.path}"
        )
