"""What loaders expect of a quantized model. They check little, so a mistake gives wrong numbers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._formats import Format
from .._io import layouts
from .._io.problems import bad_file
from .._io.sources import Source
from .._io.stored import Tensor
from .._scaled.blocks import Shape
from .selection import Patterns, matches

# A checkpoint does not say what kind of layer a matrix belongs to, so these go by the layer's name.
_LINEAR = re.compile(
    r"\w+_proj(_with_mqa)?|[qkvo]|[qkv]_lin|out_lin|w[123io]|wi_[01]|(fc|lin|linear)_?([12]|in|out)"
    r"|query|key|value|qkv|Wqkv|Wi|Wo|query_key_value|dense(_h_to_4h|_4h_to_h)?|c_fc|c_attn"
)
_NEVER = {
    "embedding": re.compile(r"embed|(^|\.)(wte|wpe|shared)$|relative_attention_bias"),
    "router": re.compile(r"router|(^|[._])gate$"),
    "head": re.compile(
        r"(^|\.)(\w*head|cls|\w*classifier|score|pooler|qa_outputs|vocab_\w+)(\.|$)"
    ),
}
# A head that is tied to the embeddings is a linear layer that the checkpoint does not mention.
_TIED_HEADS = [
    "lm_head",
    "lm_head.decoder",
    "cls.predictions.decoder",
    "decoder",
    "embed_out",
    "proj_out",
    "vocab_projector",
]
_CONV1D_TYPES = ("gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp")
_FORMATS = ("e4m3fn", "e4m3fnuz")
_OTHER_WAY = "To shrink it for storage alone, give its .safetensors files one at a time"
_ACTIVATION_SCALES = re.compile(
    r".*\.((weight|input|output)_(scale|zero_point)|activation_scale|[qkv]_scale|kv_scale)"
)


def check_format(folder: Path, row: Format) -> None:
    if row.suffix not in _FORMATS:
        raise ValueError(
            f"{folder}: loaders would misread {row.suffix} weights: use --format e4m3fn. "
            + _OTHER_WAY
        )


def belongs_to_quantization(name: str) -> bool:
    """Whether a tensor that no weight claims has no place in a plain model."""
    return bool(_ACTIVATION_SCALES.fullmatch(name))


@dataclass(frozen=True)
class ModelPlan:
    source: Source
    config: dict[str, Any]
    layout: str
    scale: str | Shape
    patterns: Patterns

    def __post_init__(self) -> None:
        is_block = isinstance(self.scale, tuple) and len(self.scale) == 2
        if self.layout == layouts.FINE_GRAINED and not is_block:
            raise self._refusal("the fine-grained layout needs blocks: leave out --scale")
        if not is_block and self.scale not in ("row", "tensor"):
            raise self._refusal(
                f"loaders need --scale row, tensor or block:ROWSxCOLUMNS. {_OTHER_WAY}"
            )
        if self.config.get("model_type") in _CONV1D_TYPES:
            raise self._refusal(
                f"{self.config['model_type']} has Conv1D layers, which loaders do not dequantize. "
                + _OTHER_WAY
            )

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"{self.source.path}: {cause}")

    def reason_to_keep(self, name: str, tensor: Tensor) -> str | None:
        layer, _, kind = name.rpartition(".")
        if kind != "weight" or len(tensor.data.shape) != 2 or not tensor.nbytes:
            return "not a linear layer's weight"
        for reason, pattern in _NEVER.items():
            if pattern.search(layer):
                return reason
        leaf = layer.rpartition(".")[2]
        is_named = any(
            leaf in re.split(r"[.*]", pattern) and matches(name, pattern)
            for pattern in self.patterns.include
        )
        return None if is_named or _LINEAR.fullmatch(leaf) else "not known to be a linear layer"

    def check_shape(self, name: str, shape: Shape, block: Shape) -> None:
        is_partial = any(size > n and size % n for size, n in zip(shape, block, strict=True))
        if self.layout == layouts.FINE_GRAINED and is_partial:
            raise self._refusal(
                f"{name!r} has the shape {shape}, and loaders misread partial blocks of {block} "
                "in the fine-grained layout: use --layout compressed-tensors"
            )

    def new_config(self, quantized: set[str]) -> dict[str, Any]:
        if not quantized:
            raise self._refusal(
                "no linear layer is left to quantize: `fp8ufuncs inspect` lists the tensors, "
                "and --include '*.NAME' declares that layers called NAME are linear"
            )
        unquantized = []
        for name, tensor in self.source.tensors.items():
            if name not in quantized and name.endswith(".weight") and len(tensor.data.shape) == 2:
                if tensor.data.dtype.itemsize == 1:
                    raise bad_file(
                        tensor.data.path,
                        f"{name!r} is {tensor.data.dtype}, but config.json does not say how it "
                        "was quantized: start from the original weights",
                    )
                unquantized.append(name.removesuffix(".weight"))
        names = list(dict.fromkeys([*_TIED_HEADS, *unquantized]))
        return self.config | {
            "quantization_config": layouts.describe(self.layout, self.scale, names)
        }
