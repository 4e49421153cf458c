import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

DEMO = Path(__file__).parents[1] / "examples" / "demo.py"


def demo(path):
    return subprocess.run([sys.executable, DEMO, path], capture_output=True, text=True)


@pytest.mark.parametrize("dtype", [">f8", "i2"])
def test_a_file(tmp_path, dtype):
    path = tmp_path / "my données.NPY"
    with path.open("wb") as file:
        np.save(file, np.asfortranarray([[17, 17], [17, 1000]], dtype))
    output = demo(path).stdout
    assert ("Quantized 1 of 1" in output) == (dtype != "i2")
    rows = {line.split()[0]: line.split() for line in output.splitlines() if line}
    assert [*rows["e4m3fn"][1:3], rows["e4m3fn"][-1]] == ["5.88%", "1", "yes"]


@pytest.mark.parametrize("content", [None, b"text", np.array(["a"])], ids=repr)
def test_a_bad_file_gets_one_line(tmp_path, content):
    path = tmp_path / "bad.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    result = demo(path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "bad.npy" in result.stderr
