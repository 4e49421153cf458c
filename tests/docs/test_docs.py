import doctest
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fp8ufuncs as f8
from command import run, text
from files import model_weights, write_model

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: page.read_text("utf-8")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}


class AnyArrayStyle(doctest.OutputChecker):
    """NumPy 2.4 pads an fp8 array's items and writes `2.`. NumPy 2.5 writes `2.0`, and quotes."""

    def check_output(self, want, got, flags):
        return re.sub(r"[ ']|(?<=\.)0\b", "", want) == re.sub(r"[ ']|(?<=\.)0\b", "", got)


@pytest.mark.parametrize("page", [name for name in PAGES if ">>>" in PAGES[name]])
def test_examples_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unfenced = re.sub(r"(?m)^```.*", "", PAGES[page])
    examples = doctest.DocTestParser().get_doctest(unfenced, {"np": np, "f8": f8}, page, None, 0)
    failed, attempted = doctest.DocTestRunner(AnyArrayStyle()).run(examples)
    assert attempted and not failed


def test_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("embeddings.npy", np.ones((4, 8)))
    Path("shards").mkdir()
    for name in ("table.parquet", "shards/0.parquet"):
        pq.write_table(pa.table({"embedding": [[1.0, 2.0]]}), name)
    for name in ("MiniLM", "SmolLM2-135M-Instruct"):
        write_model(tmp_path / name, model_weights(), {"dtype": "float32"})
    run("quantize", "MiniLM", "Llama-FP8", "--layout", "fine-grained")
    scripts = re.findall(r"(?s)```sh\n(.*?)```", "".join(PAGES.values()))
    commands = re.findall(r"(?m)^fp8ufuncs (.*)", "".join(scripts))
    assert len(commands) >= 5
    for command in commands:
        assert text(*shlex.split(command, comments=True))


def test_the_architecture_names_only_files_that_exist():
    names = re.findall(r"`((?:\w+/)+(?:\w+\.\w+)?|_\w+\.py)`", PAGES["architecture.md"])
    assert len(names) > 80
    places = ROOT, ROOT / "fp8ufuncs"
    missing = [name for name in names if not any((place / name).exists() for place in places)]
    assert missing == ["simd/NAME.h"]
