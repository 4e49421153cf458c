"""The words and the advice that several refusals share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from .._io.errors import FileFormatError, advised, bad_file

# `inspect` repeats some refusals as notes, so these three texts are a part of what `--json` prints.
OTHER_LIBRARY = "Convert it with the library that wrote it, or start from the original weights"
BARE_CODES = "If the codes themselves are the values, add --bare-codes"
GIVE_FOLDER = "For one file of a model, give its folder"

DEQUANTIZE_FIRST = "dequantize the source first, and then quantize the result"
THEY_DISAGREE = (
    "The tensors and their description disagree: fetch the whole model again, or convert it with "
    "the library that wrote it"
)


def contradiction(path: Path, cause: str) -> FileFormatError:
    """The error for tensors that are not as the model's description says."""
    return advised(bad_file(path, cause), THEY_DISAGREE)


def wrong_scales(wanted: Sequence[str], found: Sequence[str]) -> str:
    """Says what a weight has, when it should have scales under exactly one `wanted` name."""
    if found:
        return f"two sets of scales, {' and '.join(map(repr, found))}"
    return f"no scales called {' or '.join(map(repr, wanted))}"


def either(choices: Iterable[str]) -> str:
    """Lists the choices as "a, b or c"."""
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last
