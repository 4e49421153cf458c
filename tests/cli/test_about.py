import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fp8ufuncs as f8
from command import text
from files import model_weights, write_model
from fp8ufuncs._cli.about import COMMANDS

pytestmark = [pytest.mark.usefixtures("in_a_new_folder"), pytest.mark.unsampled]


def write_what_the_examples_read(command):
    np.save("vectors.npy", x := np.arange(64, dtype=np.float32).reshape(2, 32))
    Path("shards").mkdir()
    for name in ("table.parquet", "shards/0.parquet"):
        pq.write_table(pa.table({"embedding": list(x)}), name)
    write_model(Path("my-model"), model_weights(), {"dtype": "float32"})
    np.save("inputs.npy", x)
    x.astype(ml_dtypes.bfloat16).tofile("inputs.bin")
    np.save("codes.npy", codes := x.astype(f8.fp8_e4m3fn))
    codes.tofile("codes.bin")
    if command not in ("", "quantize"):
        f8.quantize_files("vectors.npy", "vectors.safetensors")
        f8.quantize_files("my-model", "my-model-fp8")
        f8.quantize_files("my-model", "their-model", layout="fine-grained")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_fits_and_ends_with_examples_that_run(command):
    lines = text(*command.split(), "--help", columns=80).splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-1].startswith(f"  fp8ufuncs {command}")
    examples = [shlex.split(line, comments=True) for line in lines[lines.index("examples:") + 1 :]]
    examples = [words[1:] for words in examples if words]
    assert len(examples) >= 2
    write_what_the_examples_read(command)
    for words in examples:
        assert text(*words)
