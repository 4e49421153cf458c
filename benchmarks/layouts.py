"""Times `requantize --layout` beside `cp`, and finds each command's memory, in every layout.

Needs Linux and 12 GB of disk. Arguments pick the layouts whose names hold one of them.
"""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fp8ufuncs as f8
from fp8ufuncs._io import entries, safetensors

from .processes import COMMAND, timed

SIZE, LAYERS, ROUNDS = 4096, 128, 7  # 2.1 GB of codes
MOVE = ["--layout", "compressed-tensors"]
ONE, ROWS = np.ones((), np.float32), np.ones((SIZE, 1), np.float32)
MX = {"type": "float", "num_bits": 8, "strategy": "group", "group_size": 32}
QUARK = {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 0}}
RECORD = json.dumps({"_type": "Float8Tensor", "_data": {"block_size": [1, SIZE]}})


class Model(NamedTuple):
    others: dict[str, np.ndarray]  # each layer's tensors, besides its codes
    settings: dict[str, Any] | None = None
    codes: str = "weight"


MODELS = {
    "compressed-tensors, MXFP8": Model(
        {"weight_scale": np.full((SIZE, SIZE // 32), 120, np.uint8)},
        {
            "quant_method": "compressed-tensors",
            "config_groups": {"g": {"weights": MX | {"scale_dtype": "torch.uint8"}}},
        },
    ),
    "fine-grained": Model(
        {"weight_scale_inv": np.ones((SIZE // 128,) * 2, np.float32)},
        {"quant_method": "fp8", "weight_block_size": [128, 128]},
    ),
    "fp8": Model({"weight_scale": ONE, "input_scale": ONE}, {"quant_method": "fp8"}),
    "fbgemm": Model({"weight_scale": ROWS}, {"quant_method": "fbgemm_fp8"}),
    "modelopt": Model(
        {"weight_scale": ONE, "input_scale": ONE}, {"quant_method": "modelopt", "quant_algo": "FP8"}
    ),
    "quark": Model(
        {"weight_scale": ROWS},
        {
            "quant_method": "quark",
            "global_quant_config": QUARK,
            "export": {"weight_format": "real_quantized"},
        },
    ),
    "mistral": Model({"qscale_weight": ONE, "qscale_act": ONE}, {"qformat_weight": "fp8_e4m3"}),
    "torchao": Model({"_weight_scale": ROWS}, {"quant_method": "torchao"}, "_weight_qdata"),
    "quanto": Model({"weight._scale": ROWS, "input_scale": ONE}, codes="weight._data"),
    "comfyui": Model(
        {"weight_scale": ONE, "comfy_quant": np.frombuffer(b'{"format":"float8_e4m3fn"}', "u1")}
    ),
}


def write(folder: Path, name: str, count: int) -> Path:
    model, layers = MODELS[name], [f"layers.{index}.o_proj" for index in range(count)]
    rows = np.random.default_rng(0).standard_normal((64, SIZE), np.float32) * 50
    parts = {model.codes: np.tile(rows.astype(f8.fp8_e4m3fn), (SIZE // 64, 1)), **model.others}
    tensors = {
        f"{layer}.{leaf}": entries.entry_of(parts[leaf]) for layer in layers for leaf in parts
    }
    files, weights = {"config": {"quantization_config": model.settings}}, "model"
    if name == "mistral":
        files, weights = {"params": {"quantization": model.settings}}, "consolidated"
    if name == "quanto":
        files["quanto_qmap"] = {layer: {"weights": "qfloat8_e4m3fn"} for layer in layers}
    metadata = {f"{layer}.weight": RECORD for layer in layers if name == "torchao"}
    folder.mkdir()
    for stem, value in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(value))
    with (folder / f"{weights}.safetensors").open("wb") as file:
        safetensors.write(file, tensors, metadata)
    return folder


def run(command: list[str], source: Path, *flags: str) -> tuple[float, float]:
    found = timed(*command, source, destination := source.with_name("out"), *flags)
    shutil.rmtree(destination)
    return found


def speed_cells(source: Path, small: Path) -> tuple[list[str], float]:
    rounds = []
    for _ in range(ROUNDS):
        copying = run(["cp", "-r"], source)[0]
        start_up = run([*COMMAND, "requantize"], small, *MOVE)[0]
        seconds, memory = run([*COMMAND, "requantize"], source, *MOVE)
        rounds.append((seconds, copying, seconds / copying, (seconds - start_up) / copying, memory))
    seconds, copying, ratio, net_ratio, memory = map(statistics.median, zip(*rounds, strict=True))
    return [f"{seconds:.2f} s", f"{copying:.2f} s", f"{ratio:.2f}", f"{net_ratio:.2f}"], memory


def measure(folder: Path, name: str) -> None:
    source, small = write(folder / "model", name, LAYERS), write(folder / "small", name, 1)
    cells, memory = ([""] * 4, 0) if name == "mistral" else speed_cells(source, small)
    jobs = [
        run([*COMMAND, "quantize"], source),
        run([*COMMAND, "dequantize"], source, "--dtype", "bfloat16"),
        run([*COMMAND, "requantize"], source, "--format", "e4m3fnuz"),
        timed(*COMMAND, "inspect", source),
        timed(*COMMAND, "compare", source, source),
    ]
    memory = max(memory, *(peak for _, peak in jobs))
    print(f"| {' | '.join([name, *cells])} | {memory:.0f} MB |", flush=True)


print("| Source | Time | `cp` | Ratio | Less start-up | Memory |\n" + "| --- " * 6 + "|")
for name in MODELS:
    if any(word in name for word in sys.argv[1:] or [""]):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), name)
