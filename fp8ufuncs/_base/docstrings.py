"""Lays out the docstrings that are made from tables: those of the dtypes and of the ufuncs."""

import textwrap
from collections.abc import Iterable
from functools import cache

_WIDTH = 88


@cache
def wrap(text: str, indent: str = "") -> str:
    """The results are kept because most paragraphs recur, and all are made on import."""
    return textwrap.indent(
        textwrap.fill(text, _WIDTH - len(indent), break_on_hyphens=False), indent
    )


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
