"""What every command prints with: the progress bar, sizes, and the two forms of an answer."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tqdm import tqdm

from .._pipeline.workers import Advance
from .page import Page


class Answer(NamedTuple):
    """A command prints `page`, or with --json it prints `fields`."""

    page: Page
    fields: dict[str, Any]


@contextmanager
def progress_bar(total_bytes: int) -> Iterator[Advance]:
    """The bar is shown only on a terminal."""
    hidden = not (sys.stderr and sys.stderr.isatty())
    with tqdm(total=total_bytes, unit="B", unit_scale=True, disable=hidden, leave=False) as bar:
        yield bar.update


def as_bytes(count: float) -> str:
    return tqdm.format_sizeof(count, "B") if count >= 1000 else f"{count:.0f}B"
