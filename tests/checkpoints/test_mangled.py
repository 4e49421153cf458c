"""A description with one part replaced, renamed or removed works, or is refused in one line."""

import json
import random
import shutil
from dataclasses import replace

import pytest

import fuzz
from command import outcome
from packed_stand_ins import PACKED
from stand_ins import STAND_INS

pytestmark = pytest.mark.slow

ROUNDS = 16
MODELS = STAND_INS | {f"packed {name}": each for name, each in PACKED.items()}
COMMANDS = [["inspect"], ["dequantize", "--dtype", "model"], ["dequantize"], ["quantize"]]
COMMANDS += [
    ["requantize", "--format", "e4m3fnuz"],
    ["requantize", "--layout", "compressed-tensors"],
]


def mangled(stand_in, choices):
    def changed(value):
        return json.loads(fuzz.mutated(json.dumps(value), choices))

    places = [("side_files", name) for name in stand_in.side_files]
    places += [("metadata", key) for key in getattr(stand_in, "metadata", ())]
    places += [("config", key) for key in stand_in.config or ()]
    field, key = choices.choice(places)
    old = getattr(stand_in, field)
    new = json.dumps(changed(json.loads(old[key]))) if field == "metadata" else changed(old[key])
    return replace(stand_in, **{field: old | {key: new}})


@pytest.mark.parametrize(
    "name", [name for name, each in MODELS.items() if not getattr(each, "markers", ())]
)
def test_mangled_descriptions(tmp_path, name):
    choices, statuses = random.Random(name), set()
    for index in range(ROUNDS):
        (folder := tmp_path / str(index)).mkdir()
        source = mangled(MODELS[name], choices).write(folder / "in")
        command, *flags = COMMANDS[index % len(COMMANDS)]
        out = [] if command == "inspect" else [source.with_stem("out")]
        status, _, error = outcome(command, source, *out, *flags)
        statuses.add(status)
        if status:
            assert str(folder) in error and error.count("\n") == 1, error
            assert list(folder.iterdir()) == [source]
        elif out and command != "quantize":  # quantize copies undescribed codes, with a note
            assert outcome("dequantize", *out, folder / "back.safetensors")[::2] == (0, "")
        shutil.rmtree(folder)
    assert 1 in statuses
