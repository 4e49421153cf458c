"""The manual's examples print what it shows."""

import doctest
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fp8ufuncs as f8
from command import commands_in, run, text
from files import model_weights, write_model

pytestmark = [pytest.mark.usefixtures("in_a_new_folder"), pytest.mark.unsampled]

ROOT = Path(__file__).parents[2]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}
DOWNLOADS = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


class AnyArrayStyle(doctest.OutputChecker):
    """NumPy 2.4 pads an fp8 array's items and writes `2.`. NumPy 2.5 writes `2.0`, and quotes."""

    def check_output(self, want, got, flags):
        return re.sub(r"[ ']|(?<=\.)0\b", "", want) == re.sub(r"[ ']|(?<=\.)0\b", "", got)


def without_times(printed):
    return re.sub(r"in [\d.]+ s, [\d.]+\w+/s", "in no time", " ".join(printed.split()))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(name, marks=DOWNLOADS if "$ fp8ufuncs quantize hf://" in content else ())
        for name, content in PAGES.items()
        if ">>>" in content
    ],
)
def test_examples_print_what_they_show(page):
    """The README and the guides must work with nothing but their own imports."""
    names = {"np": np, "f8": f8} if Path(page).parent.name == "docs" else {}
    blocks = re.findall(r"(?s)```(python|console)\n(.*?)```", PAGES[page])
    assert sum(block.count(">>> ") for _, block in blocks) == PAGES[page].count(">>> ")
    for language, block in blocks:
        if language == "console":
            command, _, shown = block.removeprefix("$ fp8ufuncs ").partition("\n")
            assert without_times(text(*shlex.split(command), columns=80)) == without_times(shown)
        else:
            examples = doctest.DocTestParser().get_doctest(block, names, page, None, 0)
            outcome = doctest.DocTestRunner(AnyArrayStyle()).run(examples, clear_globs=False)
            assert outcome.attempted and not outcome.failed
            names = examples.globs


def test_commands_run(tmp_path):
    np.save("embeddings.npy", np.ones((4, 8)))
    Path("shards").mkdir()
    pq.write_table(pa.table({"embedding": [[1.0, 2.0]]}), "shards/0.parquet")
    for name in ("MiniLM", "SmolLM2-135M-Instruct"):
        write_model(tmp_path / name, model_weights(), {"dtype": "float32"})
    run("quantize", "MiniLM", "Llama-FP8", "--layout", "fine-grained")
    commands = commands_in("".join(PAGES.values()))
    assert len(commands) >= 5
    for command in commands:
        assert text(*command)


def test_the_architecture_names_only_files_that_exist():
    names = re.findall(r"`((?:\w+/)+(?:\w+\.\w+)?|_\w+\.py)`", PAGES["docs/architecture.md"])
    assert len(names) > 80
    places = ROOT, ROOT / "fp8ufuncs"
    missing = [name for name in names if not any((place / name).exists() for place in places)]
    assert missing == ["simd/NAME.h"]


def test_the_readme_links_to_every_page_and_the_source_to_none_that_is_gone():
    """`make docs` checks the links within docs/."""
    links = set(re.findall(r"\]\(([^)#]+)", PAGES["README.md"]))
    assert PAGES.keys() - links == {"README.md"}
    sources = [ROOT / "CONTRIBUTING.md", *ROOT.glob("examples/*.py"), *ROOT.glob("fp8ufuncs/**/*")]
    for source in sources:
        if source.suffix in (".md", ".py", ".pyx", ".c", ".h"):
            links |= {*re.findall(r"docs/[\w/-]+\.md", source.read_text("utf-8"))}
    assert [link for link in links if not (ROOT / link).exists()] == []
