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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_they_show(page):
    text = re.sub(r"(?m)^```.*", "", page.read_text("utf-8"))
    examples = doctest.DocTestParser().get_doctest(text, {"np": np, "f8": f8}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed
