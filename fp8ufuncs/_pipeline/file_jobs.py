"""What goes into each file that a command writes, and the writing of one."""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from .._checkpoints import folders
from .._checkpoints.checkpoint import Checkpoint
from .._io import safetensors
from .._io.datasets.others import Others, Texts
from .._io.entries import Chunk, Entry, Original
from .._io.errors import bad_file
from .._io.kinds import FileKind, kind_of
from .._io.stamps import stamp_of, unchanged
from .._io.stored import TensorFile
from .._scaled.accuracy import Errors
from .._scaled.blocks import Shape
from .steps import Step, keeping, naming
from .workers import Advance, Task


@dataclass(frozen=True)
class FileJob:
    """One file to write. The keys of `steps` are the names that its tensors are to have."""

    kind: FileKind
    steps: Mapping[str, Step]
    metadata: Mapping[str, str]
    # For each source file, this maps the names of its tensors to their keys in `steps`.
    names: Mapping[Path, Mapping[str, str]]
    rewrites: bool = False  # the source files are of this kind, and all else in them is copied
    # The other columns or datasets that are copied along, if the source is another kind of file.
    carried: Mapping[str, Step | Texts] = field(default_factory=dict)
    left_out: Sequence[str] = ()
    lost_metadata: Sequence[str] = ()

    @property
    def nbytes(self) -> int:
        return sum(step.tensor.data.nbytes for step in self.steps.values())

    @property
    def converts(self) -> bool:
        """Whether it changes any value, rather than only copying."""
        return any(step.tensor.data.nbytes and not step.reason for step in self.steps.values())

    def task(self, path: Path, scratch: Path) -> Task:
        """A task that writes the file to `path`, and returns the rounding errors of each step."""
        return Task(partial(self._write, path, scratch), self.nbytes)

    def _write(self, path: Path, scratch: Path, advance: Advance) -> dict[str, Errors]:
        errors = dict.fromkeys(self.steps, Errors())

        def chunks(name: str, step: Step) -> Iterator[Chunk]:
            data = step.tensor.data
            with naming(data.path, name), step.tensor.opened(scratch) as flat:
                for chunk, found in step.all_chunks(flat):
                    yield chunk
                    if name in errors:  # a tensor that is only carried along is not reported
                        errors[name] = errors[name].joined(found)
                        advance(data.nbytes_of(chunk.data.size))

        def entry(name: str, step: Step | Texts) -> Entry:
            if isinstance(step, Texts):
                return step.entry
            return replace(step.entry, chunks=chunks(name, step), is_copy=step.is_long_copy)

        entries = {name: entry(name, each) for name, each in {**self.steps, **self.carried}.items()}
        # Dask may run a task twice. With a draft, the second run cannot truncate a finished file.
        draft = scratch / uuid.uuid4().hex
        stamps = [stamp_of(each) for each in self.names] if self.rewrites or self.carried else []
        with draft.open("w+b") as file, unchanged(stamps):
            if self.rewrites:
                self.kind.rewrite(file, [self._original(each, entries) for each in self.names])
                advance(sum(each.tensor.data.nbytes for each in self.steps.values() if each.reason))
            else:
                self.kind.write(file, entries, self.metadata)
        draft.replace(path)
        return errors

    def _original(self, path: Path, entries: Mapping[str, Entry]) -> Original:
        kept = {own for own, name in self.names[path].items() if self.steps[name].reason}
        changed = {own: entries[name] for own, name in self.names[path].items() if own not in kept}
        return Original(path, changed, kept)

    def by_full_name(self, errors: Mapping[str, Errors], source: Checkpoint) -> dict[str, Errors]:
        """The errors under the names that the summary uses. The job must have one source file."""
        [file] = map(source.file_at.__getitem__, self.names)
        return {source.full_name(file, name): each for name, each in errors.items()}

    def with_others(self, source: Checkpoint) -> "FileJob":
        """The job, with the source's other columns and metadata that the new file can hold.

        This reads the source files, so --update calls it only for the files that it will write.
        """
        files = [source.file_at[path] for path in self.names]
        if self.rewrites:
            return self
        if not self.kind.carrier:
            return replace(self, left_out=[name for file in files for name in file.left_out])
        lengths = {step.tensor.data.shape[:1] for step in self.steps.values()}
        counts = Counter(name for file in files for name in (*file.tensors, *file.left_out))
        carried, metadata = dict[str, Step | Texts](), dict(self.metadata)
        left_out, lost = list[str](), list[str]()
        for file in files:
            others = kind.others(file) if (kind := kind_of(file.path)) else Others()
            found = {name: keeping(each, "not picked") for name, each in others.tensors.items()}
            for name in file.left_out:
                other = found.get(name) or others.texts.get(name)
                if other and (not self.kind.has_rows or _is_a_column(other.entry, lengths)):
                    carried[name if counts[name] == 1 else source.placed(file, name)] = other
                else:
                    left_out.append(name)
            metadata, lost = others.metadata | metadata, lost + others.lost_metadata
        return replace(
            self, carried=carried, metadata=metadata, left_out=left_out, lost_metadata=lost
        )


def _is_a_column(entry: Entry, lengths: set[Shape]) -> bool:
    return entry.shape[:1] in lengths and all(entry.shape[1:]) and entry.dtype.kind != "c"


def _can_rewrite(kind: FileKind, files: Sequence[TensorFile]) -> bool:
    are_alike = all(kind_of(file.path) is kind for file in files)
    return bool(kind.rewriter) and are_alike and (len(files) == 1 or kind.has_rows)


def job_for_all(kind: FileKind, steps: Mapping[str, Step], source: Checkpoint) -> FileJob:
    """The job that writes the whole source into one file."""
    metadata = {key: text for each in source.files for key, text in each.metadata.items()}
    names = {file.path: _full_names(source, file, steps) for file in source.files}
    return FileJob(kind, steps, metadata, names, _can_rewrite(kind, source.files))


def jobs_for_each(
    kind: FileKind, steps: Mapping[str, Step], source: Checkpoint
) -> dict[Path, FileJob]:
    """A job for each file of the source, by the path that it is to have in the new folder."""
    # `contents_of` is called for its errors, such as a scale whose name is taken, so that they come
    # before any work. A model's shards share one set of names, so they are checked together.
    contents_of(steps if source.is_model else {})
    jobs = {}
    for file in source.files:
        place = file.path.relative_to(source.path).with_suffix(kind.suffixes[0])
        place = Path(source.form.weights) if source.is_model and not source.has_index else place
        if place in jobs:
            raise bad_file(
                file.path, f"another file would become {place} too: rename one of the two"
            )
        own = {name: steps[full] for name, full in _full_names(source, file, steps).items()}
        metadata = file.metadata if source.config is None else {"format": "pt", **file.metadata}
        names = {file.path: {name: name for name in own}}
        jobs[place] = FileJob(kind, own, metadata, names, _can_rewrite(kind, [file]))
        contents_of({} if kind.carrier else own)
    return jobs


def _full_names(source: Checkpoint, file: TensorFile, steps: Mapping[str, Step]) -> dict[str, str]:
    names = {name: source.full_name(file, name) for name in file.tensors}
    return {name: full for name, full in names.items() if full in steps}


def contents_of(steps: Mapping[str, Step]) -> safetensors.Contents:
    return safetensors.contents_of({name: step.entry for name, step in steps.items()})


def write_descriptions(
    folder: Path, source: Checkpoint, jobs: Mapping[Path, FileJob]
) -> list[Path]:
    """Writes a model's index, config and other files. Returns the files that were not copied."""
    if source.has_index:
        shards = {place: contents_of(job.steps) for place, job in jobs.items()}
        folders.write_index(folder / source.form.index, shards)
    if source.config is not None:
        folders.write_json(folder / source.form.config, source.config)
    return folders.copy_other_files(source, folder) if source.is_model else source.other_files
