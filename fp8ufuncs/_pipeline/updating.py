"""`--update`: which files of a folder are up to date. docs/files.md describes the journal."""

import filecmp
import hashlib
import json
import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.folders import visible_files
from .._io.atomic import sync, written_atomically
from .._io.errors import FileFormatError, bad_file
from .._io.kinds import kind_of
from .._io.stamps import entries_under, stamp_of
from .file_jobs import FileJob
from .sources import some_of

JOURNAL = ".fp8ufuncs-update.jsonl"
_VERSION = 1
_WAY_OUT = (
    "write to a new folder, or use --force in place of --update, which deletes all that the folder "
    "holds and starts again"
)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


def _as_flags(options: Mapping[str, Any]) -> str:
    words = [str(options.get("command"))]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        for each in () if name == "command" else value if isinstance(value, list) else [value]:
            words.append(flag if each is True else f"{flag} {each}")
    return " ".join(words)


def _lines_of(journal: Path) -> Iterator[dict[str, Any]]:
    for line in journal.read_bytes().splitlines():
        with suppress(ValueError, RecursionError):  # a line that a kill cut short
            if isinstance(found := json.loads(line), dict):
                yield found


class Update:
    """Puts finished files into a folder one by one, and notes in its journal where each is from."""

    def __init__(self, folder: Path, options: Mapping[str, Any]) -> None:
        """`options` has the command, and whatever differs from its defaults."""
        self._folder, self._journal, self._options = folder, folder / JOURNAL, options
        # The folder is known to be this command's by its journal, or by a file that it reproduces.
        self._has_journal = self._is_ours = self._journal.exists()
        # The folder is refused if it has these files, which no job writes, and is not ours.
        self._unchecked: list[str] = []
        self._records: dict[str, dict[str, Any]] = {}
        self._unrecorded: list[dict[str, Any]] = []
        self._origins: dict[Path, dict[str, Any]] = {}
        self.files: dict[str, list[str]] = {"written": [], "unchanged": [], "without_source": []}
        if self._has_journal:
            self._read_journal()

    def _read_journal(self) -> None:
        first = next(lines := _lines_of(self._journal), {})
        if type(version := first.get("version")) is int and version > _VERSION:
            raise bad_file(
                self._journal,
                f"has version {version}, so a newer release wrote it: upgrade fp8ufuncs to read it",
            )
        if not isinstance(first.get("options"), dict):
            raise bad_file(
                self._journal,
                "this record of earlier updates is damaged: delete it and run the command again, "
                "which then checks every file",
            )
        if first["options"] != self._options:
            raise ValueError(
                f"{self._folder}: was made by `{_as_flags(first['options'])}`, not by "
                f"`{_as_flags(self._options)}`: give the same options, or {_WAY_OUT}"
            )
        self._records = {str(line.get("file")): line for line in lines}

    def pending(self, jobs: Mapping[Path, FileJob], source: Checkpoint) -> list[Path]:
        """The paths within the folder whose files may be out of date.

        Existing files that the journal does not list come first. They may show that another command
        made the folder, and that must be known before anything in it changes.
        """
        self._find_strays(jobs, source)
        places = []
        for place, job in jobs.items():
            self._origins[place] = _origin_of(job, source)
            if self._is_current(place):
                self.files["unchanged"].append(place.as_posix())
            else:
                places.append(place)

        def turn(at: Path) -> tuple[bool, ...]:
            return not self._is_unknown(at), self._is_outdated(at, jobs[at]), not jobs[at].converts

        return sorted(places, key=turn)

    def _find_strays(self, jobs: Mapping[Path, FileJob], source: Checkpoint) -> None:
        paths = visible_files(self._folder) if self._folder.exists() else []
        places = [place for path in paths if (place := path.relative_to(self._folder)) not in jobs]
        strays = [
            place.as_posix()
            for place in places
            if kind_of(self._folder / place) and not (source.is_model and len(place.parts) > 1)
        ]
        if strays and source.is_model:
            raise bad_file(
                self._folder,
                f"has {some_of(strays)}, which a loader may take for a part of this model: move "
                f"that out of the folder, or {_WAY_OUT}",
            )
        self.files["without_source"] = strays
        # A model's config, README and the like would take the places of the folder's own.
        self._unchecked = [place.as_posix() for place in places] if source.is_model else strays

    def _state_of(self, place: Path) -> dict[str, Any]:
        found = (self._folder / place).stat()
        state = {"file": place.as_posix(), "size": found.st_size, "time": found.st_mtime_ns}
        return state | self._origins[place]

    def _is_current(self, place: Path) -> bool:
        record = self._records.get(place.as_posix())
        if not (record and (self._folder / place).exists()):
            return False
        state = self._state_of(place)
        # On shared storage, another machine may see other inode numbers.
        ignored = () if record.get("host") == state["host"] else ("host", "inodes")
        return all(record.get(key) == state[key] for key in state if key not in ignored)

    def _is_unknown(self, place: Path) -> bool:
        return place.as_posix() not in self._records and (self._folder / place).exists()

    def _is_outdated(self, place: Path, job: FileJob) -> bool:
        """Whether a file that the journal does not know is older than its source."""
        if not self._is_unknown(place):
            return False
        paths = [each for path in job.names for each in _files_in(path)]
        changed = max(max(found.st_mtime_ns, found.st_ctime_ns) for found in map(Path.stat, paths))
        return changed >= (self._folder / place).stat().st_mtime_ns

    def put(self, place: Path, job: FileJob, draft: Path) -> bool:
        """Moves `draft` to `place`, unless the same bytes are there. Returns whether it did."""
        target = self._folder / place
        is_same = _has_same_bytes(target, draft)
        if self._is_unknown(place):
            self._is_ours |= is_same and job.converts
            may_replace = self._is_ours and self._is_outdated(place, job)
            if not (is_same or (may_replace and _are_alike(job, draft, target))):
                raise bad_file(
                    target,
                    "is not what this command writes, so it was made with other options or from "
                    f"another source: {_WAY_OUT}",
                )
        if not is_same:
            self._start()
            self._move(draft, target)
        self._unrecorded.append(self._state_of(place))
        if self._has_journal:  # otherwise a later file may yet show that the folder is not ours
            self._record()
        self.files["unchanged" if is_same else "written"].append(place.as_posix())
        return not is_same

    def _record(self) -> None:
        with self._journal.open("a", encoding="ascii") as file:
            file.writelines(f"\n{json.dumps(state)}" for state in self._unrecorded)
        self._unrecorded.clear()

    def finish(self, drafts: Path, last: str) -> None:
        """Moves a model's other files in. `last` is its config, without which it cannot load."""
        self._start()
        self._record()
        for draft in sorted(visible_files(drafts), key=lambda path: path == drafts / last):
            target = self._folder / draft.relative_to(drafts)
            if not _has_same_bytes(target, draft):
                self._move(draft, target)

    def _start(self) -> None:
        if self._has_journal:
            return
        if self._unchecked and not self._is_ours:
            raise bad_file(
                self._folder,
                f"has {some_of(self._unchecked)}, and nothing shows that this command made the "
                f"folder, so --update leaves it alone: {_WAY_OUT}",
            )
        self._folder.mkdir(exist_ok=True)
        # Of two commands that start the folder at once, one fails here.
        with written_atomically(self._journal, replaces=False) as new:
            new.write_text(json.dumps({"version": _VERSION, "options": self._options}), "ascii")
            sync(new)
        self._has_journal = self._is_ours = True

    @staticmethod
    def _move(draft: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            raise bad_file(target, "is a folder, but a file must go there: move the folder away")
        with written_atomically(target, replaces=target.exists()) as new:
            shutil.move(draft, new)
            sync(new)  # the journal must not list a file that a power cut could still lose

    def notes(self) -> list[str]:
        written, unchanged, strays = self.files.values()
        notes = [f"Wrote {len(written):,} file(s), and found {len(unchanged):,} up to date."]
        kept = f"Kept {len(strays):,} file(s) that have no source any more: {some_of(strays)}."
        return notes + [kept] * bool(strays)


def _has_same_bytes(target: Path, draft: Path) -> bool:
    return target.is_file() and filecmp.cmp(draft, target, shallow=False)


def _files_in(path: Path) -> list[Path]:
    return list(map(Path, entries_under(path))) if path.is_dir() else [path]


def _origin_of(job: FileJob, source: Checkpoint) -> dict[str, Any]:
    """Digests of the files that a job reads, and of what it is to make of them."""
    paths = {*job.names, *(stamp.path for step in job.steps.values() for stamp in step.stamps)}
    paths |= {source.readings[path].path for path in job.names if path in source.readings}
    stamps = [stamp_of(path.resolve()) for path in paths]
    plan = [
        (name, step.dtype, step.tensor.data.shape, step.scaling and step.scaling.block)
        for name, step in job.steps.items()
    ]
    return {
        "source": _digest([sorted(stamp.contents for stamp in stamps), plan]),
        "host": _digest(platform.node()),
        "inodes": sum(stamp.inodes for stamp in stamps),
    }


def _are_alike(job: FileJob, *paths: Path) -> bool:
    """Whether two files have tensors of the same names and types."""
    try:
        first, second = (
            {name: each.data.dtype for name, each in job.kind.read(path).tensors.items()}
            for path in paths
        )
    except FileFormatError:
        return False
    return first == second
