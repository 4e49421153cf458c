"""Lays out the docstrings that are made from tables: those of the dtypes and of the ufuncs."""

from collections.abc import Iterable
from functools import cache

_WIDTH = 88


@cache
def wrap(text: str, indent: str = "") -> str:
    """Breaks a paragraph into lines. `textwrap` would make importing the package much slower."""
    lines, room = [], _WIDTH - len(indent)
    while len(text) > room and (end := text.rfind(" ", 0, room + 1)) > 0:
        lines.append(indent + text[:end])
        text = text[end + 1 :]
    return "\n".join([*lines, indent + text])


def section(title: str, entries: Iterable[tuple[str, str]]) -> str:
    """A section in NumPy's style. Each entry is a heading and the paragraph that goes under it."""
    body = [f"{heading}\n{wrap(text, '    ')}" for heading, text in entries]
    return "\n".join([title, "-" * len(title), *body])


def examples(*lines: str) -> str:
    """The section of examples, which starts with the imports that they need."""
    imports = ">>> import numpy as np", ">>> import fp8ufuncs as f8"
    return "\n".join(["Examples", "--------", *imports, *lines])


UFUNC_OPTIONS = (
    ("out : ndarray or tuple of ndarray, optional", "Where to put the results."),
    ("**kwargs", "The other keywords that NumPy's ufuncs take."),
)
