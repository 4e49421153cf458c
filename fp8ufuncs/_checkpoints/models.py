"""What loaders expect of a quantized model. They check little, so a mistake gives wrong numbers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.formats import Format
from .._io.json_text import read_json
from .._io.kinds import SAFETENSORS
from .._io.problems import bad_file
from .._io.stored import Source, Tensor
from .._scaled.blocks import Shape
from . import layers, layouts, model_types
from .folders import CONFIG, INDEX, MODEL_KEYS, WEIGHTS
from .layers import Patterns, matches

_FNUZ_NOTE = (
    "An e4m3fnuz model is for your own kernels. Give loaders the e4m3fn one: vLLM and SGLang "
    "convert that themselves, and compressed-tensors rounds the smallest e4m3fnuz values."
)
_OTHER_WAY = "To shrink it for storage alone, give its .safetensors files one at a time"
_EXPERT = re.compile(r"(.*\.experts)\.[0-9]+\.")


def check_format(folder: Path, row: Format, *, allows_fnuz: bool) -> list[str]:
    """Returns notes for the summary."""
    if row.suffix == "e4m3fn":
        return []
    if row.suffix == "e4m3fnuz" and allows_fnuz:
        return [_FNUZ_NOTE]
    advice = ", or requantize that" if row.suffix == "e4m3fnuz" else f". {_OTHER_WAY}"
    raise ValueError(
        f"{folder}: loaders would misread {row.suffix} weights: use --format e4m3fn{advice}"
    )


def refuse_model_parts(source: Source) -> None:
    """As a dataset, a model would have its norms and embeddings quantized, and lose its config."""
    folders = {
        file.path.parent
        for file in source.files
        if file.path.suffix.lower() in SAFETENSORS.suffixes
    }
    for path in source.other_files if source.config is None else ():
        if path.name == CONFIG and path.parent in folders and read_json(path).keys() & MODEL_KEYS:
            if (path.parent / WEIGHTS).exists() or (path.parent / INDEX).exists():
                raise ValueError(f"{source.path}: has a model in {path.parent}: give that folder")
            raise ValueError(f"{path.parent}: is a model, but not transformers'. {_OTHER_WAY}")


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
        self._check_model_type()

    def _type_among(self, kinds: list[str]) -> str | None:
        """The model's type, or that of a part such as its vision tower."""
        parts = [self.config, *(each for each in self.config.values() if isinstance(each, dict))]
        return next((kind for part in parts if (kind := part.get("model_type")) in kinds), None)

    def _check_model_type(self) -> None:
        if kind := self._type_among(model_types.CONV1D):
            raise self._refusal(
                f"{kind} has Conv1D layers, which loaders do not dequantize. {_OTHER_WAY}"
            )
        lost = model_types.LOST_SCALES
        if (kind := self.config.get("model_type")) in lost[self.layout]:
            others = [f"Use --layout {name}" for name, kinds in lost.items() if kind not in kinds]
            raise self._refusal(
                f"transformers loses the scales of {kind} in the {self.layout} layout. "
                + [*others, _OTHER_WAY][0]
            )

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"{self.source.path}: {cause}")

    def reason_to_keep(self, name: str, tensor: Tensor) -> str | None:
        layer, _, kind = name.rpartition(".")
        if kind != "weight" or len(tensor.data.shape) != 2 or not tensor.nbytes:
            return "not a linear layer's weight"
        if role := layers.special_role(layer):
            return role
        leaf = layer.rpartition(".")[2]
        is_named = any(
            leaf in re.split(r"[.*]", pattern) and matches(name, pattern)
            for pattern in self.patterns.include
        )
        return None if is_named or layers.is_linear(leaf) else "not known to be a linear layer"

    def check_shape(self, name: str, shape: Shape, block: Shape) -> None:
        is_partial = any(size > n and size % n for size, n in zip(shape, block, strict=True))
        if self.layout == layouts.FINE_GRAINED and is_partial:
            raise self._refusal(
                f"{name!r} has the shape {shape}, and loaders misread partial blocks of {block} "
                "in the fine-grained layout: use --layout compressed-tensors"
            )

    def _check_choice(self, unquantized: list[str], quantized: set[str]) -> None:
        experts = {match[1] for name in quantized if (match := _EXPERT.match(name))}
        renamed = self._type_among(model_types.RENAMED_LAYERS)
        for layer in unquantized:
            if not self.patterns.reason_to_keep(f"{layer}.weight") or layers.special_role(layer):
                continue
            if (match := _EXPERT.match(layer)) and match[1] in experts:
                raise self._refusal(
                    f"loaders join the weights of {match[1]!r}: quantize all of them or none"
                )
            is_linear = layers.is_linear(layer.rpartition(".")[2])
            if renamed and is_linear and self.layout == layouts.COMPRESSED_TENSORS:
                raise self._refusal(
                    f"transformers renames the layers of {renamed}, and would take {layer!r} for "
                    "a quantized one: quantize every linear layer, or use --layout fine-grained"
                )

    def new_config(self, quantized: set[str]) -> dict[str, Any]:
        if not quantized:
            raise self._refusal(
                "no linear layer is left to quantize: `fp8ufuncs inspect` lists the tensors, "
                "and --include '*.NAME' declares that layers called NAME are linear"
            )
        unquantized = []
        for name, tensor in self.source.tensors.items():
            is_matrix = name.endswith(".weight") and len(tensor.data.shape) == 2
            if tensor.holds_codes or (is_matrix and tensor.data.dtype.itemsize == 1):
                raise bad_file(
                    tensor.data.path,
                    f"{name!r} is {tensor.data.dtype}, but config.json does not say how it "
                    "was quantized: start from the original weights",
                )
            if is_matrix and name not in quantized:
                unquantized.append(name.removesuffix(".weight"))
        self._check_choice(unquantized, quantized)
        names = list(dict.fromkeys(["lm_head", *unquantized]))
        if self.layout == layouts.COMPRESSED_TENSORS:
            changed = [name.removesuffix(".weight") for name in quantized]
            names += [f"re:{each}" for each in layers.patterns_for(unquantized, changed)]
        return self.config | {layouts.KEY: layouts.describe(self.layout, self.scale, names)}
