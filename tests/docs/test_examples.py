import runpy
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest

import fp8ufuncs as f8
from files import model_weights, write_model
from reference import SPECS

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_check_dump_finds_a_wrong_byte(tmp_path):
    x = np.arange(7, dtype="<f4")
    words, paths = f8.pack(x.astype(f8.fp8_e4m3fnuz)), [tmp_path / "x", tmp_path / "words"]
    x.tofile(paths[0])
    words.tofile(paths[1])
    assert example("check_dump", *paths).returncode == 0
    (words ^ np.uint32([0, 0x100])).tofile(paths[1])
    result = example("check_dump", *paths)
    assert result.returncode == 1
    assert (
        result.stdout
        == "1 of 7 codes differ.\nword 1, byte 1: 5.0 gave 53 (5.5), expected 52 (5.0)\n"
    )


def test_check_dump_counts_the_codes_that_truncating_changes():
    x, spec = np.random.default_rng(0).standard_normal(1000, np.float32), SPECS["e4m3fn"]
    rounded_up = np.count_nonzero(np.abs(spec.decode(spec.round(x))) > np.abs(x))
    assert 400 < rounded_up < 600
    found = example("check_dump", "--family", "gfx12").stdout
    assert found.startswith(f"{rounded_up} of 1000 codes differ.\n")


def test_debug_kernel_finds_every_mistake():
    result = example("debug_kernel")
    assert (result.returncode, result.stderr) == (0, "")
    for mistake in (
        "rounded to bfloat16",
        "to fp8_e4m3fnuz",
        "byte order (1, 0, 3, 2), explains all",
    ):
        assert mistake in result.stdout
    fitting = [line for line in result.stdout.splitlines() if ", 0 of " in line]
    assert fitting == ["If the scales of w are bfloat16, 0 of 16,384 results differ."]


def test_quantize_model(tmp_path):
    result = example(
        "quantize_model", write_model(tmp_path / "model", model_weights()), tmp_path / "out"
    )
    assert result.returncode == 0
    assert result.stdout.count("Quantized 6 of 12") == 1
    assert (
        sum(isinstance(each, f8.QuantizedArray) for each in f8.load(tmp_path / "out").values()) == 6
    )


def test_search_embeddings_finds_the_true_neighbours(tmp_path, rng):
    np.save(tmp_path / "x.npy", rng.standard_normal((500, 64)))
    recall = example("search_embeddings", tmp_path / "x.npy").stdout.split()[-1]
    assert 0.9 < float(recall) < 1


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore")
def test_search_text_finds_the_paragraph_that_answers(tmp_path, monkeypatch, capfd):
    """In this process, which has imported torch already."""
    names = ("try", "while", "lambda", "global", "import", "assert")
    (path := tmp_path / "text").write_text("\n\n".join(topics[name] for name in names), "utf-8")
    monkeypatch.setattr(sys, "argv", ["", "--text", str(path), "What are anonymous functions?"])
    runpy.run_path(str(EXAMPLES / "search_text.py"))
    lines = capfd.readouterr().out.splitlines()
    assert "recall@10" in lines[1] and "Lambda expressions" in lines[-3]


@pytest.mark.parametrize("dtype", [">f8", "i2"])
def test_the_demo_on_a_file(tmp_path, dtype):
    path = tmp_path / "my données.NPY"
    with path.open("wb") as file:
        np.save(file, np.asfortranarray([[17, 17], [17, 1000]], dtype))
    output = example("demo", path).stdout
    assert ("Quantized 1 of 1" in output) == (dtype != "i2")
    rows = {line.split()[0]: line.split() for line in output.splitlines() if line}
    assert [*rows["e4m3fn"][1:3], rows["e4m3fn"][-1]] == ["5.88%", "1", "yes"]


@pytest.mark.parametrize("content", [None, b"text", np.array(["a"])], ids=repr)
def test_the_demo_gives_a_bad_file_one_line(tmp_path, content):
    path = tmp_path / "bad.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    result = example("demo", path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "bad.npy" in result.stderr
