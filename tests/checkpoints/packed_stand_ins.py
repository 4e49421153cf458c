"""A small model in each layout of four or six bits, written without our code."""

import json
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from files import write_model
from stand_ins import PLAIN, SHAPES, compressed, keyed

FP4, FP6 = ml_dtypes.float4_e2m1fn, ml_dtypes.float6_e2m3fn
EXPERTS = {f"model.layers.0.mlp.experts.{n}.{leaf}": (8, 64) for n in "01" for leaf in ("w1", "w2")}
STACKS = {"model.layers.0.mlp.experts.gate_up_proj": (3, 40, 64)}
STACKS["model.layers.0.mlp.experts.down_proj"] = (3, 64, 64)
MX = {"strategy": "group", "group_size": 32, "scale_dtype": "torch.uint8"}
NV = {"num_bits": 4, "strategy": "tensor_group", "group_size": 16}
LOCAL = NV | {"type": "float", "dynamic": "local"}
INPUT_SCALE = np.float32(0.3)


def stream_of(codes):
    bits = np.unpackbits(codes.view(np.uint8)[..., None], axis=-1, bitorder="little")
    bits = bits[..., : ml_dtypes.finfo(codes.dtype).bits].reshape(*codes.shape[:-1], -1)
    return np.packbits(bits, axis=-1, bitorder="little")


@dataclass(frozen=True)
class PackedStandIn:
    layout: str
    config: dict
    codes: str = ".weight_packed"
    scales: str = ".weight_scale"
    scale_type: str = "uint8"
    tensor_scale: str | None = None
    divides: bool = False
    inputs: str | None = None
    format: type = FP4
    byte_type: str = "uint8"
    shapes: dict = field(default_factory=SHAPES.copy)  # as they are stored
    others: dict = field(default_factory=dict)
    side_files: dict = field(default_factory=dict)

    @property
    def length(self):
        return 16 if self.tensor_scale else 32

    @property
    def is_stacked(self):
        return self.layout == "gpt-oss"

    def parts(self, layer):
        """Its codes, the bytes of its scales, and its stored tensor scale."""
        rng, shape = np.random.default_rng(list(self.shapes).index(layer)), self.shapes[layer]
        codes = rng.integers(0, 2 ** ml_dtypes.finfo(self.format).bits, shape, np.uint8)
        least, most = (0, 127) if self.tensor_scale else (110, 130)
        scales = rng.integers(least, most, (*shape[:-1], shape[-1] // self.length), np.uint8)
        return codes.view(self.format), scales, np.float32(rng.uniform(0.001, 2000))

    def weights(self):
        found = {}
        for layer in self.shapes:
            codes, scales, stored = self.parts(layer)
            if self.tensor_scale:
                scales = scales.view(ml_dtypes.float8_e4m3fn).astype("f4")
                scales *= 1 / stored if self.divides else stored
            else:
                scales = np.exp2(scales.astype("f4") - 127)
            values = codes.astype("f4") * scales.repeat(self.length, -1)
            found |= {layer: values.mT} if self.is_stacked else {f"{layer}.weight": values}
        return found

    def tensors(self):
        found = PLAIN | self.others
        for layer in self.shapes:
            codes, scales, stored = self.parts(layer)
            stream = stream_of(codes).view(self.byte_type)
            found[layer + self.codes] = (
                stream.reshape(*scales.shape, -1) if self.is_stacked else stream
            )
            found[layer + self.scales] = scales.view(self.scale_type)
            if self.tensor_scale:
                found[layer + self.tensor_scale] = np.full((1,) * self.divides, stored)
            if self.inputs:
                found[layer + self.inputs] = np.full((1,) * self.divides, INPUT_SCALE)
        return found

    def write(self, path, changes=None, shards=1):
        """`changes` adds or replaces tensors, and removes those that it maps to None."""
        tensors = {k: v for k, v in (self.tensors() | (changes or {})).items() if v is not None}
        write_model(path, tensors, {"dtype": "bfloat16"} | self.config, shards)
        for name, value in self.side_files.items():
            (path / name).write_text(json.dumps(value))
        return path


def fp4_experts(scales, config, **settings):
    shared = "model.layers.0.mlp.shared_experts.w1"
    others = {f"{shared}.weight": np.full((8, 64), 96, "fp8_e4m3fn")}
    others[shared + scales] = np.full((1, 1), 0.25, "fp8_e8m0fnu")
    config = config | keyed("fp8", weight_block_size=[128, 128], scale_fmt="ue8m0", **settings)
    options = {"byte_type": "int8", "shapes": EXPERTS, "others": others}
    return PackedStandIn("fine-grained", config, ".weight", scales, "fp8_e8m0fnu", **options)


_INVERTED = {"scale_type": "fp8_e4m3fn", "tensor_scale": ".weight_global_scale", "divides": True}
_MODELOPT = {"codes": ".weight", "scale_type": "fp8_e4m3fn", "tensor_scale": ".weight_scale_2"}
PACKED = {
    "MXFP4": PackedStandIn(
        "compressed-tensors", compressed(MX | {"num_bits": 4}, format="mxfp4-pack-quantized")
    ),
    "MXFP6": PackedStandIn(
        "compressed-tensors",
        compressed(MX | {"num_bits": 6}, format="mxfp6-pack-quantized"),
        format=FP6,
    ),
    "NVFP4": PackedStandIn(
        "compressed-tensors", compressed(NV, format="nvfp4-pack-quantized"), **_INVERTED
    ),
    "NVFP4, with activations": PackedStandIn(
        "compressed-tensors",
        compressed(NV | {"scale_dtype": "torch.float8_e4m3fn"}, LOCAL),
        inputs=".input_global_scale",
        **_INVERTED,
    ),
    "modelopt": PackedStandIn(
        "modelopt",
        keyed("modelopt", quant_algo="NVFP4", group_size=16),
        inputs=".input_scale",
        **_MODELOPT,
    ),
    "modelopt, side file": PackedStandIn(
        "modelopt",
        {},
        side_files={"hf_quant_config.json": {"quantization": {"quant_algo": "W4A16_NVFP4"}}},
        **_MODELOPT,
    ),
    "gpt-oss": PackedStandIn(
        "gpt-oss",
        {"model_type": "gpt_oss"} | keyed("mxfp4", modules_to_not_convert=["lm_head"]),
        "_blocks",
        "_scales",
        shapes=STACKS,
        others={f"{name}_bias": np.ones(shape[:2], "bfloat16") for name, shape in STACKS.items()},
    ),
    "fp4 experts": fp4_experts(".scale", {"expert_dtype": "fp4"}),
    "fp4 experts, usual names": fp4_experts(".weight_scale_inv", {}, expert_dtype="fp4"),
}
