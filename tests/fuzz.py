"""Feeds our parsers with atheris: `python tests/fuzz.py TARGET [libFuzzer's flags]`.

A file must either work, or be refused in one line that names it.
"""

import contextlib
import copy
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["fp8ufuncs"]):
        import fp8ufuncs._cli.main
        import fp8ufuncs._io.loaded

import fp8ufuncs as f8
from command import outcome
from files import raw_safetensors, write_safetensors

ODD = [
    None,
    True,
    0,
    1,
    2,
    3,
    -1,
    1.0,
    1e999,
    2**31,
    2**63 - 1,
    2**64,
    [],
    {},
    [1],
    [0, 0],
    [1] * 65,
]
ODD += ["", "w", "w_scale", "\ud800", "..", "U8", "F8_E8M0", "BF16", "BOOL", "e3m4", "e8m0fnu"]
ODD += ["fp8", "tensor", "channel", "group", "vit", "_scale_inv", "model.safetensors"]
ODD += ["e2m1fn", "e3m2fn", "multiplies", "divides", "w_scale_2", "shape", "names", False]

NOTES = {
    "version": 1,
    "tensors": {
        "w": {"block": [1, 4], "dtype": "float16", "scale_suffix": "_scale"},
        "u": {"format": "e3m4"},
    },
}
HEADER = {
    "__metadata__": {"format": "pt", "fp8ufuncs": json.dumps(NOTES)},
    "w_scale": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]},
    "x": {"dtype": "F16", "shape": [2, 2], "data_offsets": [8, 16]},
    "none": {"dtype": "F32", "shape": [0, 2], "data_offsets": [16, 16]},
    "w": {"dtype": "F8_E4M3", "shape": [2, 4], "data_offsets": [16, 24]},
    "u": {"dtype": "U8", "shape": [8], "data_offsets": [24, 32]},
}
PACKED = {"format": "e2m1fn", "shape": [2, 7], "block": [1, 4], "tensor_scale": "multiplies"}
PLAIN_PACKED = {"format": "e2m3fn", "shape": [21], "scaled": False}
NAMED_PACKED = PACKED | {"names": ["w", "w_scale", "w_scale_2"], "swapped": True}
PACKED_NOTES = [
    {"version": 2, "tensors": {name: record, "u": PLAIN_PACKED}}
    for name, record in (("w", PACKED | {"dtype": "float16"}), ("v", NAMED_PACKED))
]
PACKED_HEADER = {
    "__metadata__": {"fp8ufuncs": json.dumps(PACKED_NOTES[0])},
    "w_scale_2": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
    "w_scale": {"dtype": "F8_E4M3", "shape": [2, 2], "data_offsets": [4, 8]},
    "w": {"dtype": "U8", "shape": [2, 4], "data_offsets": [8, 16]},
    "u": {"dtype": "U8", "shape": [16], "data_offsets": [16, 32]},
}
WEIGHTS = {"type": "float", "num_bits": 8, "symmetric": True, "strategy": "block"}
SETTINGS = {
    "quant_method": "compressed-tensors",
    "weight_block_size": [1, 4],
    "sparsity_config": {"format": "dense"},
    "kv_cache_scheme": None,
    "config_groups": {"g": {"weights": WEIGHTS | {"block_structure": [1, 4], "group_size": 4}}},
}
CONFIG = {"model_type": "llama", "text_config": {"model_type": "t5"}, "dtype": "float32"}
INDEX = {"metadata": {"total_size": 16}, "weight_map": {"fc1.weight": "shard.safetensors"}}


def with_header(folder, text):
    (path := folder / "x.safetensors").write_bytes(raw_safetensors(text, bytes(range(32))))
    return path


def with_metadata(folder, text):
    metadata = {"fp8ufuncs": text.decode(errors="replace")}
    header = PACKED_HEADER if b"e2m" in text else HEADER
    return with_header(folder, header | {"__metadata__": metadata})


def with_config(folder, text):
    """The text is the index if it mentions a weight_map, and otherwise config.json."""
    tensors = {"fc1.weight": np.ones((2, 4), np.float32)}
    if b"quantization_config" in text:
        tensors = {"fc1.weight": np.ones((2, 4), f8.fp8_e4m3fn)}
        tensors["fc1.weight_scale"] = np.ones((2, 1), np.float32)
    write_safetensors(folder / "shard.safetensors", tensors)
    config, index = json.dumps(CONFIG).encode(), json.dumps(INDEX).encode()
    config, index = (config, text) if b"weight_map" in text else (text, index)
    (folder / "config.json").write_bytes(config)
    (folder / "model.safetensors.index.json").write_bytes(index)
    return folder


TARGETS = {
    "header": (with_header, [HEADER, PACKED_HEADER]),
    "metadata": (with_metadata, [NOTES, *PACKED_NOTES]),
    "config": (with_config, [CONFIG, CONFIG | {"quantization_config": SETTINGS}, INDEX]),
}


def check(write, folder, text):
    """Returns whether the file loaded."""
    (folder / "in").mkdir(exist_ok=True)
    source = write(folder / "in", text)
    try:
        for tensor in f8.load(source).values():
            if isinstance(tensor, f8.QuantizedArray) and tensor.size:
                with np.errstate(all="ignore"):
                    tensor.dequantize()
    except f8.FileFormatError as error:
        assert str(error).startswith(str(folder)), error
        return False
    out = folder / f"out{source.suffix}"
    commands = [["inspect"], ["quantize", out], ["dequantize", out]]
    commands.append(["requantize", out, "--format", "e4m3fnuz"])
    commands.append(["requantize", out, "--format", "mxfp4"])
    name, *words = commands[len(text) % len(commands)]
    status, _, error = outcome(name, source, *words)
    assert not status or (str(folder) in error and error.count("\n") == 1), error
    if words and not status:
        f8.load(out)
        shutil.rmtree(out) if out.is_dir() else out.unlink()
    return True


def places(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def mutated(text, choices):
    """Still JSON, with one part replaced, renamed or removed."""
    tree = [json.loads(text)]
    spots = list(places(tree))
    (node, key), (other, other_key) = choices.choice(spots), choices.choice(spots)
    value = copy.deepcopy(choices.choice([other[other_key], *choices.sample(ODD, 3)]))
    if node is tree or choices.random() < 0.7:
        node[key] = value
    elif isinstance(node, dict) and isinstance(value, str):
        node[value] = node.pop(key)
    else:
        del node[key]
    return json.dumps(tree[0]).encode()


def fuzz(target, flags):
    def mutate(text, largest, seed):
        with contextlib.suppress(ValueError, RecursionError):
            if seed % 3:
                return mutated(text, random.Random(seed))[:largest]
        return atheris.Mutate(text, largest)

    write, seeds = TARGETS[target]
    folder = Path(tempfile.mkdtemp())
    (corpus := folder / "corpus").mkdir()
    for index, seed in enumerate(seeds):
        (corpus / str(index)).write_text(json.dumps(seed))
    words = [sys.argv[0], str(corpus), f"-artifact_prefix={folder}/", "-timeout=10", *flags]
    atheris.Setup(words, lambda text: check(write, folder, text) and None, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    fuzz(sys.argv[1], sys.argv[2:])
