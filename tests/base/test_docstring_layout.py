"""The layout of the docstrings that are made from tables."""

import textwrap

import pytest

from fp8ufuncs._base.docstrings import wrap


@pytest.mark.parametrize("indent", ["", "    "])
def test_wrapping_agrees_with_the_standard_library(indent):
    for length in (*range(1, 12), 84, 88, 100):
        text = " ".join(["x" * length] * 40)
        options = {"initial_indent": indent, "subsequent_indent": indent, "break_long_words": False}
        if length <= 88 - len(indent):
            assert wrap(text, indent) == textwrap.fill(text, 88, **options)
        assert wrap(text, indent).split() == text.split()
