"""Sources on the Hugging Face Hub, which are fetched into huggingface_hub's own cache."""

import glob
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from .._base.extras import needing
from .._io.kinds import KINDS
from .checkpoint import FORMS
from .descriptions import is_named_as_side_file
from .folders import NO_TENSOR_FILES, is_safetensors, other_copies, weight_map

_SCHEME = "hf:"  # the first part of Path("hf://ORG/NAME")


class Fetched(NamedTuple):
    path: Path
    files: set[Path]  # the cache may also hold files from other downloads, which must be ignored


def is_on_hub(path: Path) -> bool:
    return path.parts[:1] == (_SCHEME,) and not path.exists()


def _in_one_line(address: str, error: Exception) -> Exception:
    from huggingface_hub import errors

    not_an_address = "is not an address like hf://ORG/NAME or hf://datasets/ORG/NAME"
    known = {
        errors.GatedRepoError: "is gated: accept its terms on the Hub, and run `hf auth login`",
        errors.RevisionNotFoundError: "has no such revision: check the branch, tag or commit that "
        "follows the @",
        errors.RepositoryNotFoundError: "was not found: check the id, which for a dataset starts "
        "with hf://datasets/, or run `hf auth login` if it is private",
        errors.HFValidationError: not_an_address,
        errors.HfUriError: not_an_address,
    }
    cause = error.__cause__ or error
    for kind, words in known.items():
        if isinstance(error, kind) or isinstance(cause, kind):
            return ValueError(f"{address}: {words}")
    if isinstance(cause, errors.HfHubHTTPError):
        status = cause.response.status_code
        advice = "check the id, and your access" if status in range(400, 429) else "try again later"
        return OSError(f"{address}: the Hub answered with the status {status}: {advice}")
    detail = str(cause).strip().partition("\n")[0] or type(cause).__name__
    if isinstance(error, errors.LocalEntryNotFoundError):
        return ConnectionError(
            f"{address}: cannot reach the Hub over the network, and it is not cached ({detail}): "
            "check the connection, and that HF_HUB_OFFLINE is not set"
        )
    return OSError(
        f"{address}: the download failed ({detail}): check the connection and the free disk "
        "space, and try again"
    )


class _Repository:
    """A repository on the Hub, fixed at one commit. Opening it fetches only its list of files."""

    def __init__(self, address: str) -> None:
        with needing("hub"):
            import huggingface_hub
        self._address, self._hub = address, huggingface_hub
        with self._quietly():
            self.uri = uri = self._hub.parse_hf_uri(address)
        self.top = self._download(uri.revision, [])
        with self._quietly():
            tree = self._hub.get_cached_repo_tree(
                uri.id, repo_type=uri.type, revision=self.top.name
            )
        self.names = [Path(each.path) for each in tree]

    def get(self, places: list[Path]) -> None:
        self._download(self.top.name, [glob.escape(each.as_posix()) for each in places])

    def _download(self, revision: str | None, patterns: list[str]) -> Path:
        class Bar(self._hub.utils.tqdm):  # type: ignore[name-defined, misc]
            def __init__(self, *arguments: Any, **options: Any) -> None:
                is_shown = patterns and sys.stderr and sys.stderr.isatty()
                options |= {"leave": False} if is_shown else {"disable": True}
                super().__init__(*arguments, **options)
                bars.callback(self.close)  # huggingface_hub would leave some on the screen

        options = {"repo_type": self.uri.type, "revision": revision, "tqdm_class": Bar}
        with self._quietly(), ExitStack() as bars:
            return Path(
                self._hub.snapshot_download(self.uri.id, allow_patterns=patterns, **options)
            )

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        level = self._hub.logging.get_verbosity()
        self._hub.logging.set_verbosity(logging.CRITICAL)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except Exception as error:
            raise _in_one_line(self._address, error) from None
        finally:
            self._hub.logging.set_verbosity(level)


def fetch(path: Path, *, with_other_files: bool) -> Fetched:
    """With `with_other_files`, a model comes with its tokenizer and whatever else is copied."""
    repository = _Repository(address := "hf://" + "/".join(path.parts[1:]))
    names = [each for each in repository.names if not any(part[0] == "." for part in each.parts)]
    base, places = _picked(names, Path(repository.uri.path_in_repo))
    if base in places:  # a file, whose neighbours may say what its codes mean
        beside = [each for each in names if each.parent == base.parent and _describes(each)]
        places = [base, *beside * is_safetensors(base)]
    elif weights := _weights_of(repository, base, places):
        others = [each.relative_to(base) for each in places if each not in weights]
        copied = {*others} - {*other_copies(others)} if with_other_files else set()
        described = [each for each in others if len(each.parts) == 1 and _describes(each)]
        places = [*weights, *(base / each for each in {*copied, *described})]
    elif data := [each for each in places if _holds_tensors(each)]:
        folders = {each.parent for each in data if is_safetensors(each)}
        places = data + [each for each in names if each.parent in folders and _describes(each)]
    else:
        absent = "has no such file: check the path against the list of files on the Hub"
        raise ValueError(f"{address}: {NO_TENSOR_FILES if places else absent}")
    repository.get(places)
    files = {repository.top / part for each in places for part in (each, *each.parents)}
    return Fetched(repository.top / base, files)


def _picked(names: list[Path], wanted: Path) -> tuple[Path, list[Path]]:
    """The file or the folder to open, and the files in it. The last part may be a pattern."""
    if found := [each for each in names if each.is_relative_to(wanted)]:
        return wanted, found
    within = (each for each in names if each.parent == wanted.parent)
    return wanted.parent, [each for each in within if fnmatchcase(each.name, wanted.name)]


def _weights_of(repository: _Repository, base: Path, places: list[Path]) -> list[Path]:
    """If the folder is a model's, the files that hold and list its tensors."""
    for form in FORMS:
        if base / form.weights in places and base / form.config in places:
            return [base / form.weights]
        if (index := base / form.index) in places:
            repository.get([index])
            return [
                index,
                *(base / name for name in {*weight_map(repository.top / index).values()}),
            ]
    return []


def _holds_tensors(place: Path) -> bool:
    return any(each.suffix.lower() in KINDS for each in (place, *place.parents))


def _describes(place: Path) -> bool:
    is_usual = any(place.name in (form.config, form.index) for form in FORMS)
    return is_usual or is_named_as_side_file(place)
