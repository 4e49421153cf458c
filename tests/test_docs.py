import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if ">>>" in page.read_text("utf-8")
]


class AnyArrayStyle(doctest.OutputChecker):
    """NumPy 2.4 pads an fp8 array's items and writes `2.`. NumPy 2.5 writes `2.0`, and quotes."""

    def check_output(self, want, got, flags):
        return re.sub(r"[ ']|(?<=\.)0\b", "", want) == re.sub(r"[ ']|(?<=\.)0\b", "", got)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = re.sub(r"(?m)^```.*", "", page.read_text("utf-8"))
    examples = doctest.DocTestParser().get_doctest(text, {"np": np, "f8": f8}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner(AnyArrayStyle()).run(examples)
    assert attempted and not failed
