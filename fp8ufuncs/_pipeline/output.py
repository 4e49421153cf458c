"""Carries out a command's steps into a file, a folder or a model folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from .._base.known_dtypes import nbytes
from .._checkpoints.advice import either
from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.hub import is_on_hub
from .._checkpoints.reading import Follows
from .._io.atomic import check_vacant, hidden_folder, written_atomically
from .._io.datasets.empty_shards import with_known_widths
from .._io.errors import bad_file
from .._io.kinds import FOLDER_KINDS, SAFETENSORS, WRITABLE, kind_of
from .._scaled.accuracy import Errors
from .._scaled.blocks import scales_shape
from .._scaled.packed import packed_nbytes
from .destinations import check_destination, check_flags, check_suits_source
from .file_jobs import FileJob, job_for_all, jobs_for_each, write_descriptions
from .sources import absolute, left_out_notes, open_source, skipped_names, some_of, with_columns
from .steps import Step, naming
from .summary import Summary, TensorSummary
from .updating import Update
from .workers import Progress, Workers, workers_at


class Common(TypedDict, total=False):
    """The options of every command that writes."""

    column: Sequence[str]
    kind: str | None
    update: bool
    force: bool
    scheduler: str | None


class Output:
    """Opens a job's source and checks its destination. Nothing is written until `carry_out`."""

    def __init__(
        self,
        command: str,
        options: Mapping[str, object],
        path: Path,
        destination: Path,
        follows: Follows,
        *,
        reads_codes: bool = False,
        column: Sequence[str] = (),
        kind: str | None = None,
        update: bool = False,
        force: bool = False,
        scheduler: str | None = None,
    ) -> None:
        """--update records the command's `options`. One that has its default must be false."""
        if scheduler:  # Dask's workers may have other current folders
            path, destination = absolute(path), destination.absolute()
        self._destination, self._force, self._scheduler = destination, force, scheduler
        self.kind = WRITABLE.get(destination.suffix.lower())  # None if the destination is a folder
        self._file_kind = self.kind or FOLDER_KINDS[kind or "safetensors"]
        self.holds_scales = self._file_kind.holds_scales
        check_flags(destination, kind=kind, update=update, force=force)
        if is_on_hub(path) and not (force or update):  # fail now, and not after a long download
            check_vacant(destination)
        source = open_source(path, follows, with_other_files=not self.kind)
        if self._file_kind.has_rows:
            source = replace(source, files=with_known_widths(source.files))
        self.source = with_columns(source, column, needs_choice=True, reads_codes=reads_codes)
        check_destination(destination, [self.source], force=force or update)
        check_suits_source(destination, self.source, self._file_kind, update=update)
        self._update, self._skipped_files = None, self.source.other_files
        if update:
            picks = {"column": sorted({*column}), "kind": self._file_kind != SAFETENSORS and kind}
            given = {"command": command, **options, **picks}
            self._update = Update(destination, {key: each for key, each in given.items() if each})

    def check_holds_scales(self) -> None:
        if not self.holds_scales:
            endings = either(ending for ending, kind in WRITABLE.items() if kind.holds_scales)
            raise ValueError(
                f"{self._destination}: this kind of file holds codes alone, but these options "
                f"involve scales too, and scales need {endings}: use one of those endings"
            )

    def check_holds_model(self) -> None:
        if self.kind:
            raise ValueError(
                f"{self._destination}: a model needs a folder, to hold its config.json too: "
                f"leave {self._destination.suffix} out of the name"
            )

    def check_holds_bfloat16(self, name: str) -> None:
        """`dequantize` asks this first, because the writer could not say which flag to change."""
        if not self._file_kind.holds_bfloat16:
            other_way = "write a .safetensors file" if self.kind else "leave out --kind"
            raise bad_file(
                self._destination,
                f"cannot hold the bfloat16 values of {name!r}, as {self._file_kind.suffixes[0]} "
                f"files have no bfloat16 type: use --dtype float32, or {other_way}",
            )

    @property
    def holds_description(self) -> bool:
        """Whether the destination can keep everything that describes the source's layout."""
        source = self.source
        if source.is_model:
            return not self.kind
        is_alike = self._file_kind is SAFETENSORS and (not self.kind or len(source.files) == 1)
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
        """Writes the result. `source` is `self.source` with the new names and description."""
        summary = Summary(action, notes)
        with naming(source.path):
            errors, jobs = self.write(steps, source, progress)
        if self._skipped_files:
            notes.append(f"Not copied: {skipped_names(self.source, self._skipped_files)}.")
        notes += self._left_out_notes(jobs)
        for name, step in steps.items():
            if name in errors:
                shape, found = step.tensor.data.shape, None if step.reason else errors[name]
                sizes = self._size_of(step), step.tensor.nbytes
                summary.tensors[name] = TensorSummary(
                    step.dtype, shape, step.scaling, *sizes, step.reason, found
                )
        summary.add_warnings()
        if self._update:
            summary.files = self._update.files
            notes += self._update.notes()
        return summary.finished()

    def _size_of(self, step: Step) -> int:
        shape, scaling = step.tensor.data.shape, step.scaling
        is_packed = scaling or self._file_kind.packs_codes
        size = (packed_nbytes if is_packed else nbytes)(step.dtype, shape)
        size += 4 * bool(scaling and scaling.tensor_scale)
        return size + (nbytes(scaling.dtype, scales_shape(shape, scaling.block)) if scaling else 0)

    def _left_out_notes(self, jobs: Sequence[FileJob]) -> list[str]:
        if self._file_kind.is_store:
            return left_out_notes(self.source)
        notes = left_out_notes(self.source, [name for job in jobs for name in job.left_out])
        kinds = {kind_of(path) for job in jobs if job.left_out for path in job.names}
        own = kinds.pop() if len(kinds) == 1 else None
        if own and own.rewriter and own is not self._file_kind:
            way = f"write a {own.suffixes[0]} file" if self.kind else f"add --kind {own.name}"
            notes.insert(0, f"To keep everything that the source has, {way}.")
        if lost := sorted({name for job in jobs for name in job.lost_metadata}):
            notes.append(f"Attributes and metadata left out: {some_of(lost)}.")
        return notes

    def write(
        self, steps: Mapping[str, Step], source: Checkpoint, progress: Progress
    ) -> tuple[dict[str, Errors], list[FileJob]]:
        """Returns the errors of the tensors that were written, and the jobs that wrote them."""
        if self._update:
            return self._update_folder(self._update, steps, source, progress)
        with (
            progress(sum(step.tensor.data.nbytes for step in steps.values())) as advance,
            written_atomically(self._destination, replaces=self._force) as new,
            workers_at(self._scheduler, advance) as workers,
        ):
            if not self.kind:
                return self._write_folder(new, steps, source, workers)
            if self.kind.is_store:
                from .zarr_output import write_store

                is_bare = not source.is_folder and source.files[0].is_bare
                return write_store(new, steps, workers, is_bare=is_bare), []
            job = job_for_all(self.kind, steps, source).with_others(source)
            [errors] = workers.run([job.task(new, new.parent)])
            return errors, [job]

    def _write_folder(
        self, folder: Path, steps: Mapping[str, Step], source: Checkpoint, workers: Workers
    ) -> tuple[dict[str, Errors], list[FileJob]]:
        jobs, errors = jobs_for_each(self._file_kind, steps, source), dict[str, Errors]()
        for place, job in jobs.items():
            jobs[place] = job.with_others(source)
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
        tasks = [job.task(folder / place, folder.parent) for place, job in jobs.items()]
        for job, found in zip(jobs.values(), workers.run(tasks), strict=True):
            errors |= job.by_full_name(found, source)
        self._skipped_files = write_descriptions(folder, source, jobs)
        return errors, list(jobs.values())

    def _update_folder(
        self, update: Update, steps: Mapping[str, Step], source: Checkpoint, progress: Progress
    ) -> tuple[dict[str, Errors], list[FileJob]]:
        folder, jobs = self._destination, jobs_for_each(self._file_kind, steps, source)
        pending = {at: jobs[at].with_others(source) for at in update.pending(jobs, source)}
        errors: dict[str, Errors] = {}
        if not (pending or source.is_model):
            return errors, []
        with (
            progress(sum(job.nbytes for job in pending.values())) as advance,
            hidden_folder(folder if folder.exists() else folder.parent, folder) as scratch,
            workers_at(self._scheduler, advance) as workers,
        ):
            drafts = [scratch / str(index) for index in range(len(pending))]
            tasks = [
                job.task(at, scratch) for job, at in zip(pending.values(), drafts, strict=True)
            ]
            for place, draft, found in zip(pending, drafts, workers.run(tasks), strict=True):
                if update.put(place, pending[place], draft):
                    errors |= pending[place].by_full_name(found, source)
                draft.unlink(missing_ok=True)
            (others := scratch / "others").mkdir()
            self._skipped_files = write_descriptions(others, source, jobs)
            update.finish(others, source.form.config)
        return errors, list(pending.values())
