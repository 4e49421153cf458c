"""A small model in each of other people's layouts, written without our code."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import fp8ufuncs  # noqa: F401  (it gives NumPy the names of the dtypes)
from files import header_of, write_model, write_safetensors

ATTENTION = "model.layers.0.self_attn"
# Blocks of 32 leave partial ones, and the square weight hides a transposed scale.
SHAPES = {
    f"{ATTENTION}.k_proj": (40, 64),
    f"{ATTENTION}.v_proj": (40, 64),
    f"{ATTENTION}.o_proj": (64, 64),
    "model.layers.0.mlp.down_proj": (64, 96),
}
PLAIN = {
    "model.embed_tokens.weight": np.full((5, 64), 0.5, "bfloat16"),
    f"{ATTENTION}.o_proj.bias": np.full(64, 2, "bfloat16"),
    f"{ATTENTION}.q_norm.scale": np.full(8, 3, "bfloat16"),
}
INPUT_SCALE, CACHE_SCALES = 0.375, {"k": 0.75, "v": 1.25}
TENSOR, ROW = (None, None), (1, None)  # None is a whole axis
FP8 = {"num_bits": 8, "type": "float"}
MX = FP8 | {"strategy": "group", "group_size": 32, "scale_dtype": "torch.uint8"}


def text_tensor(value):
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def keyed(method, **settings):
    return {"quantization_config": {"quant_method": method, **settings}}


def compressed(weights, inputs=None, **settings):
    group = {"targets": ["Linear"], "weights": FP8 | weights, "input_activations": inputs}
    return keyed("compressed-tensors", config_groups={"group_0": group}, **settings)


def quark(weight, **settings):
    entry = {"weight": {"dtype": "fp8_e4m3", **weight}, "input_tensors": {"dtype": "fp8_e4m3"}}
    export = {"weight_format": "real_quantized"}
    return keyed("quark", **{"global_quant_config": entry, "export": export} | settings)


def torchao_records(block):
    records = {name: {"_type": "Tensor"} for name in PLAIN}
    for layer, shape in SHAPES.items():
        data = {"block_size": sizes_of(block, shape)}
        records[f"{layer}.weight"] = {"_type": "Float8Tensor", "_data": data}
    return {key: json.dumps(each) for key, each in (records | {"tensor_names": [*records]}).items()}


def sizes_of(block, shape):
    return tuple(n or size for n, size in zip(block, shape, strict=True))


def cache(pattern):
    return {pattern.format(part): value for part, value in CACHE_SCALES.items()}


@dataclass(frozen=True)
class StandIn:
    layout: str
    block: tuple
    config: dict | None = None  # without one, the model is a single file
    codes: str = "weight"
    scales: str = "weight_scale"
    scale_type: str = "float32"
    reshaped: Callable = lambda scales: scales
    inputs: str | None = None
    cache: dict = field(default_factory=dict)
    unused: tuple = ()  # each layer's scales that nothing reads
    markers: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)
    side_files: dict = field(default_factory=dict)
    format: str = "fp8_e4m3fn"

    def parts(self, layer):
        """Its codes, which take every finite value, and its scales."""
        rng, shape = np.random.default_rng(list(SHAPES).index(layer)), SHAPES[layer]
        every = np.arange(256, dtype=np.uint8).view(self.format)
        codes = np.resize(rng.permutation(every[np.isfinite(every)]), shape)
        counts = [-(-size // n) for size, n in zip(shape, sizes_of(self.block, shape), strict=True)]
        if self.scale_type in ("uint8", "fp8_e8m0fnu"):
            return codes, rng.integers(110, 130, counts, np.uint8).view(self.scale_type)
        return codes, rng.uniform(0.001, 0.01, counts).astype(self.scale_type)

    def weights(self):
        found = {}
        for layer, shape in SHAPES.items():
            codes, scales = self.parts(layer)
            if scales.itemsize == 1:
                scales = 2.0 ** (scales.view(np.uint8).astype(int) - 127)
            rows, columns = np.indices(shape) // np.reshape(sizes_of(self.block, shape), (2, 1, 1))
            found[f"{layer}.weight"] = codes.astype("f4") * scales.astype("f4")[rows, columns]
        return found

    def activation_scales(self):
        found = {f"{layer}.{self.inputs}": INPUT_SCALE for layer in SHAPES if self.inputs}
        found |= {f"{ATTENTION}.{name}": value for name, value in self.cache.items()}
        return {name: np.array(value, "f4") for name, value in found.items()}

    def tensors(self):
        found = PLAIN | self.markers | self.activation_scales()
        for layer in SHAPES:
            codes, scales = self.parts(layer)
            found[f"{layer}.{self.codes}"] = codes
            found[f"{layer}.{self.scales}"] = self.reshaped(scales)
            found |= {f"{layer}.{leaf}": np.ones((), "f4") for leaf in self.unused}
        return found

    @property
    def is_folder(self):
        return self.config is not None or bool(self.side_files)

    def write(self, path, changes=None, shards=1):
        """`changes` adds or replaces tensors, and removes those that it maps to None."""
        tensors = {k: v for k, v in (self.tensors() | (changes or {})).items() if v is not None}
        if not self.is_folder:
            return write_safetensors(path.with_suffix(".safetensors"), tensors, self.metadata)
        if self.config is None:
            path.mkdir()
            write_safetensors(path / "consolidated.safetensors", tensors)
        else:
            write_model(path, tensors, {"dtype": "bfloat16"} | self.config, shards, self.metadata)
        for name, value in self.side_files.items():
            (path / name).write_text(json.dumps(value))
        return path


def stored(source):
    """Each tensor's type, shape and bytes, read without our code."""
    found = {}
    for path in Path(source).glob("*.safetensors") if Path(source).is_dir() else [Path(source)]:
        data, header = path.read_bytes(), header_of(path)
        data = data[8 + int.from_bytes(data[:8], "little") :]
        for name in header.keys() - {"__metadata__"}:
            fields = header[name]
            found[name] = fields["dtype"], fields["shape"], data[slice(*fields["data_offsets"])]
    return found


def scalar(scales):
    return scales.reshape(())


BLOCKS = keyed("fp8", weight_block_size=[32, 32], activation_scheme="dynamic")
POWERS = keyed("fp8", weight_block_size=[32, 32], scale_fmt="ue8m0")
STATIC = FP8 | {"strategy": "tensor", "dynamic": False}
MODELOPT_FILE = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
QMAP = {layer: {"weights": "qfloat8_e4m3fn", "activations": "none"} for layer in SHAPES}
QUANTO = {"codes": "weight._data", "scales": "weight._scale", "scale_type": "bfloat16"}
TORCHAO = {"codes": "_weight_qdata", "scales": "_weight_scale"}
COMFY_RECORDS = {layer: {"format": "float8_e4m3fn"} for layer in SHAPES}

STAND_INS = {
    "compressed-tensors, static": StandIn(
        "compressed-tensors",
        ROW,
        compressed({"strategy": "channel"}, STATIC, kv_cache_scheme=STATIC),
        scale_type="bfloat16",
        inputs="input_scale",
        cache=cache("{}_scale"),
    ),
    "compressed-tensors, MXFP8": StandIn(
        "compressed-tensors", (1, 32), compressed(MX, format="mxfp8-quantized"), scale_type="uint8"
    ),
    "compressed-tensors, groups under the old key": StandIn(
        "compressed-tensors",
        (1, 16),
        {"compression_config": compressed({"strategy": "group", "group_size": 16}).popitem()[1]},
    ),
    "fine-grained": StandIn("fine-grained", (32, 32), BLOCKS, scales="weight_scale_inv"),
    "fine-grained, nested": StandIn(
        "fine-grained", (32, 32), {"text_config": BLOCKS}, scales="weight_scale_inv"
    ),
    "fine-grained, DeepSeek-V4": StandIn(
        "fine-grained", (32, 32), POWERS, scales="scale", scale_type="fp8_e8m0fnu"
    ),
    "fine-grained, powers in bytes": StandIn(
        "fine-grained", (32, 32), POWERS, scales="weight_scale_inv", scale_type="uint8"
    ),
    "fine-grained, mxfp8": StandIn(
        "fine-grained",
        (1, 32),
        keyed("mxfp8", weight_block_size=[1, 32]),
        scales="weight_scale_inv",
        scale_type="uint8",
    ),
    "fp8, static": StandIn(
        "fp8",
        TENSOR,
        keyed("fp8", activation_scheme="static"),
        reshaped=scalar,
        inputs="input_scale",
        cache=cache("{}_scale"),
    ),
    "fp8, with transformers' names": StandIn(
        "fp8",
        TENSOR,
        keyed("fp8", weight_block_size=None, activation_scheme="static"),
        scales="weight_scale_inv",
        inputs="activation_scale",
    ),
    "fp8, by row": StandIn("fp8", ROW, keyed("fp8"), reshaped=np.ravel, scale_type="float16"),
    "fbgemm": StandIn("fbgemm", ROW, keyed("fbgemm_fp8", activation_scale_ub=1200.0)),
    "modelopt, side file": StandIn(
        "modelopt",
        TENSOR,
        {},
        reshaped=scalar,
        inputs="input_scale",
        cache=cache("{0}_proj.{0}_scale"),
        side_files={"hf_quant_config.json": MODELOPT_FILE},
    ),
    "modelopt, by row": StandIn(
        "modelopt",
        ROW,
        keyed("modelopt", quant_algo="FP8_PER_CHANNEL_PER_TOKEN"),
        reshaped=np.ravel,
    ),
    "modelopt, by block": StandIn(
        "modelopt",
        (32, 32),
        keyed("modelopt", quant_algo="FP8_PB_WO", group_size=32),
        reshaped=lambda scales: scales[:, None, :, None],
    ),
    "modelopt, MXFP8": StandIn(
        "modelopt", (1, 32), keyed("modelopt", quant_algo="MXFP8"), scale_type="uint8"
    ),
    "quark": StandIn(
        "quark",
        TENSOR,
        quark({"qscheme": "per_tensor"}),
        reshaped=scalar,
        inputs="input_scale",
        cache=cache("{}_proj.output_scale"),
    ),
    "quark, by row": StandIn(
        "quark", ROW, quark({"qscheme": "per_channel", "ch_axis": 0}), reshaped=np.ravel
    ),
    "mistral": StandIn(
        "mistral",
        TENSOR,
        scales="qscale_weight",
        scale_type="bfloat16",
        reshaped=np.ravel,
        inputs="qscale_act",
        cache=cache("{}_fake_quantizer.qscale_act"),
        side_files={"params.json": {"dim": 64, "quantization": {"qformat_weight": "fp8_e4m3"}}},
    ),
    "torchao, folder": StandIn(
        "torchao", ROW, keyed("torchao", quant_type={}), metadata=torchao_records(ROW), **TORCHAO
    ),
    "torchao, file": StandIn("torchao", (8, 32), metadata=torchao_records((8, 32)), **TORCHAO),
    "quanto": StandIn(
        "quanto",
        ROW,
        {},
        unused=("input_scale", "output_scale"),
        side_files={"quanto_qmap.json": QMAP},
        **QUANTO,
    ),
    "comfyui, old": StandIn(
        "comfyui",
        TENSOR,
        scales="scale_weight",
        reshaped=scalar,
        inputs="scale_input",
        markers={"model.scaled_fp8": np.zeros(2, "fp8_e4m3fn")},
    ),
    "comfyui, markers": StandIn(
        "comfyui",
        TENSOR,
        reshaped=scalar,
        markers={f"{each}.comfy_quant": text_tensor({"format": "float8_e5m2"}) for each in SHAPES},
        format="fp8_e5m2",
    ),
    "comfyui, metadata": StandIn(
        "comfyui",
        TENSOR,
        reshaped=scalar,
        inputs="input_scale",
        metadata={"_quantization_metadata": json.dumps({"layers": COMFY_RECORDS})},
    ),
}
MODELS = {name: each for name, each in STAND_INS.items() if each.config is not None}
