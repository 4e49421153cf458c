"""Carries out a command's steps into a file, a folder or a model folder."""

import itertools
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from .._base.known_dtypes import nbytes
from .._checkpoints import folders
from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.reading import Follows
from .._io import safetensors
from .._io.atomic import check_vacant, written_atomically
from .._io.entries import Chunk, Entry
from .._io.errors import bad_file
from .._io.kinds import KINDS, SAFETENSORS, WRITABLE, FileKind
from .._io.stamps import entries_under
from .._io.stored import Source
from .._scaled.accuracy import Errors
from .._scaled.blocks import scales_shape
from .._scaled.packed import packed_nbytes
from .sources import left_out_notes, open_source, skipped_names, with_columns
from .steps import Step, naming
from .summary import Summary, TensorSummary
from .workers import Advance, Progress, Task, Workers, workers_at


def check_destination(destination: Path, sources: list[Source], *, force: bool) -> None:
    """By identity, so that links and other spellings of a path count too."""
    sources = [each.whole for each in sources]
    stores = [file.path.resolve() for each in sources for file in each.files if file.path.is_dir()]
    if destination.exists():
        links = (
            Path(each) for store in stores for each in entries_under(store) if each.is_symlink()
        )
        if _is_on_the_way(destination, itertools.chain(links, *(each.paths for each in sources))):
            raise ValueError(f"{destination}: is or holds the source, which is never overwritten")
        if _is_on_the_way(destination, [Path.cwd()]):
            raise ValueError(f"{destination}: holds the current folder, so it cannot be replaced")
    if any(map(Path(os.path.realpath(destination)).is_relative_to, stores)):
        raise ValueError(f"{destination}: is inside the source, which is never overwritten")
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


class Output:
    """Opens a job's source and checks its destination. Nothing is written until `carry_out`."""

    def __init__(
        self,
        path: Path,
        destination: Path,
        column: Sequence[str],
        force: bool,
        scheduler: str | None,
        follows: Follows = Follows.EVERYTHING,
    ) -> None:
        if scheduler:  # its workers have other current folders
            path, destination = path.absolute(), destination.absolute()
        source = open_source(path, follows)
        self.source = source = with_columns(source, column, needs_choice=True)
        self._destination, self._skipped_files = destination, source.other_files
        self._force, self._scheduler, suffix = force, scheduler, destination.suffix.lower()
        self.kind = kind = WRITABLE.get(suffix)  # a folder has none
        self.holds_scales = not kind or kind.holds_scales
        check_destination(destination, [source], force=force)
        if kind and not kind.is_store and destination.is_dir():
            raise ValueError(f"{destination}: is a folder")
        if not kind and (suffix in KINDS or not source.is_folder):
            raise ValueError(f"{destination}: the name must end in {', '.join(WRITABLE)}")

    def check_holds_scales(self) -> None:
        if not self.holds_scales:
            raise ValueError(f"{self._destination}: holds codes alone: scales need .safetensors")

    def check_holds_model(self) -> None:
        if self.kind:
            raise ValueError(f"{self._destination}: a model needs a folder, for its config.json")

    @property
    def holds_description(self) -> bool:
        """Whether all that describes the source's layout can come along."""
        source = self.source
        if source.is_model:
            return not self.kind
        is_alike = not self.kind or (self.kind is SAFETENSORS and len(source.files) == 1)
        has_side_file = any(each.layout.side_file for each in source.distinct_readings)
        return is_alike and not (has_side_file or source.picked_from)

    def carry_out(
        self,
        action: str,
        notes: list[str],
        steps: Mapping[str, Step],
        source: Checkpoint,
        progress: Progress,
    ) -> Summary:
        """`source` is the one that was opened, with the names and description that are wanted."""
        summary = Summary(action, notes)
        with progress(sum(step.tensor.data.nbytes for step in steps.values())) as advance:
            errors = self.write(steps, source, advance)
        if self._skipped_files:
            notes.append(f"Not copied: {skipped_names(self.source, self._skipped_files)}.")
        notes += left_out_notes(self.source)
        for name, step in steps.items():
            shape, scaling = step.tensor.data.shape, step.scaling
            is_packed = scaling or self.kind in (None, SAFETENSORS)
            size = (packed_nbytes if is_packed else nbytes)(step.dtype, shape)
            size += 4 * bool(scaling and scaling.tensor_scale)
            size += nbytes(scaling.dtype, scales_shape(shape, scaling.block)) if scaling else 0
            found = None if step.reason else errors[name]
            summary.tensors[name] = TensorSummary(
                step.dtype, shape, scaling, size, step.tensor.nbytes, step.reason, found
            )
        summary.add_warnings()
        return summary.finished()

    def write(
        self, steps: Mapping[str, Step], source: Checkpoint, advance: Advance
    ) -> dict[str, Errors]:
        with (
            written_atomically(self._destination, replaces=self._force) as new,
            workers_at(self._scheduler, advance) as workers,
            naming(source.path),
        ):
            if not self.kind:
                return self._write_folder(new, steps, source, workers)
            if self.kind.is_store:
                from .zarr_output import write_store

                is_bare = not source.is_folder and source.files[0].is_bare
                return write_store(new, steps, workers, is_bare=is_bare)
            metadata = {key: text for each in source.files for key, text in each.metadata.items()}
            [errors] = workers.run([_file_task(new, self.kind, steps, metadata, new.parent)])
            return dict(errors)

    def _write_folder(
        self,
        folder: Path,
        steps: Mapping[str, Step],
        source: Checkpoint,
        workers: Workers,
    ) -> dict[str, Errors]:
        config, form = source.config, source.form
        # Faults show here, before any work. The shards of a checkpoint share one set of names.
        safetensors.contents_of(_entries(steps if source.is_model else {}))
        shards, tasks = {}, []
        for file in source.files:
            place = file.path.relative_to(source.path).with_suffix(SAFETENSORS.suffixes[0])
            place = Path(form.weights) if source.is_model and not source.has_index else place
            if place in shards:
                raise bad_file(file.path, f"another file would become {place} too: rename one")
            names = {name: source.full_name(file, name) for name in file.tensors}
            own_steps = {name: steps[full] for name, full in names.items() if full in steps}
            shards[place] = safetensors.contents_of(_entries(own_steps))
            metadata = file.metadata if config is None else {"format": "pt", **file.metadata}
            tasks.append(
                _file_task(folder / place, SAFETENSORS, own_steps, metadata, folder.parent)
            )
            (folder / place).parent.mkdir(parents=True, exist_ok=True)

        errors: dict[str, Errors] = {}
        for file, found in zip(source.files, workers.run(tasks), strict=True):
            errors |= {source.full_name(file, name): each for name, each in found.items()}
        if source.has_index:
            folders.write_index(folder / form.index, shards)
        if config is not None:
            folders.write_json(folder / form.config, config)
        if source.is_model:
            self._skipped_files = folders.copy_other_files(source, folder)
        return errors


def _entries(steps: Mapping[str, Step]) -> dict[str, Entry]:
    """With no data."""
    return {
        name: Entry(step.dtype, step.tensor.data.shape, (), step.scaling)
        for name, step in steps.items()
    }


def _file_task(
    path: Path, kind: FileKind, steps: Mapping[str, Step], metadata: dict[str, str], scratch: Path
) -> Task:
    work = partial(_write_file, path, kind, steps, metadata, scratch)
    return Task(work, sum(step.tensor.data.nbytes for step in steps.values()))


def _write_file(
    path: Path,
    kind: FileKind,
    steps: Mapping[str, Step],
    metadata: dict[str, str],
    scratch: Path,
    advance: Advance,
) -> dict[str, Errors]:
    errors = dict.fromkeys(steps, Errors())

    def chunks(name: str, step: Step) -> Iterator[Chunk]:
        data = step.tensor.data
        with naming(data.path, name), step.tensor.opened(scratch) as flat:
            for chunk, found in step.all_chunks(flat):
                errors[name] = errors[name].joined(found)
                yield chunk
                advance(data.nbytes_of(chunk.data.size))

    entries = {
        name: replace(entry, chunks=chunks(name, steps[name]), is_copy=steps[name].is_long_copy)
        for name, entry in _entries(steps).items()
    }
    draft = scratch / uuid.uuid4().hex  # a repeat of this task must not cut short a finished file
    with draft.open("wb") as file:
        kind.write(file, entries, metadata)
    draft.replace(path)
    return errors
