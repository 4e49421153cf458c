"""What loaders expect of a quantized model. They check little, so a mistake gives wrong numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.formats import Format
from .._io.errors import bad_file
from .._io.json_text import read_json
from .._io.kinds import SAFETENSORS
from .._io.stored import Source, Tensor
from .._scaled.blocks import Shape
from .._scaled.scheme import Scheme
from . import layers, model_types
from .folders import CONFIG, INDEX, MODEL_KEYS, WEIGHTS
from .layers import Patterns, matches
from .layouts import KEY, WRITABLE_LAYOUTS
from .layouts.record import OTHER_WAY, Layout

_FORMAT_NOTES = {
    "e4m3fnuz": "An e4m3fnuz model is for your own kernels. Give loaders the e4m3fn one: vLLM and "
    "SGLang convert that themselves, and compressed-tensors rounds the smallest e4m3fnuz values."
}
_EXPERT = re.compile(r"(.*\.experts)\.[0-9]+\.")


def check_format(folder: Path, fmt: Format, layout: Layout | None) -> list[str]:
    """Without a layout, it is enough that any has the format. Returns notes for the summary."""
    anywhere = [suffix for each in WRITABLE_LAYOUTS.values() for suffix in each.formats]
    if fmt.suffix not in (allowed := layout.formats if layout else anywhere):
        advice = ", or requantize that" if fmt.suffix in anywhere else f". {OTHER_WAY}"
        raise ValueError(
            f"{folder}: loaders would misread {fmt.suffix} weights: "
            f"use --format {allowed[0]}{advice}"
        )
    return [_FORMAT_NOTES[fmt.suffix]] if fmt.suffix in _FORMAT_NOTES else []


def _layout_that(suits: Callable[[Layout], bool]) -> str | None:
    return next((name for name, layout in WRITABLE_LAYOUTS.items() if suits(layout)), None)


def refuse_model_parts(source: Source) -> None:
    """As a dataset, a model would have its norms and embeddings quantized, and lose its config."""
    paths = [file.path for file in source.files]
    folders = {path.parent for path in paths if path.suffix.lower() in SAFETENSORS.suffixes}
    for path in source.other_files if source.config is None else ():
        if path.name == CONFIG and path.parent in folders and read_json(path).keys() & MODEL_KEYS:
            if (path.parent / WEIGHTS).exists() or (path.parent / INDEX).exists():
                raise ValueError(f"{source.path}: has a model in {path.parent}: give that folder")
            raise ValueError(f"{path.parent}: is a model, but not transformers'. {OTHER_WAY}")


@dataclass(frozen=True)
class ModelPlan:
    source: Source
    config: dict[str, Any]
    layout: Layout
    scheme: Scheme
    patterns: Patterns

    def __post_init__(self) -> None:
        assert self.layout.reason_to_refuse
        if reason := self.layout.reason_to_refuse(self.scheme.blocking):
            raise self._refusal(reason)
        self._check_model_type()

    def _type_among(self, kinds: Sequence[str]) -> str | None:
        """The model's type, or that of a part such as its vision tower."""
        parts = [self.config, *(each for each in self.config.values() if isinstance(each, dict))]
        return next((kind for part in parts if (kind := part.get("model_type")) in kinds), None)

    def _check_model_type(self) -> None:
        if kind := self._type_among(model_types.CONV1D):
            raise self._refusal(
                f"{kind} has Conv1D layers, which loaders do not dequantize. {OTHER_WAY}"
            )
        if (kind := self.config.get("model_type")) in self.layout.misread_model_types:
            other = _layout_that(lambda each: kind not in each.misread_model_types)
            raise self._refusal(
                f"transformers loses the scales of {kind} in the {self.layout.name} layout. "
                + (f"Use --layout {other}" if other else OTHER_WAY)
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
        if is_partial and not self.layout.allows_partial_blocks:
            other = _layout_that(lambda each: each.allows_partial_blocks)
            raise self._refusal(
                f"{name!r} has the shape {shape}, and loaders misread partial blocks of {block} "
                f"in the {self.layout.name} layout: use --layout {other}"
            )

    def _check_choice(self, unquantized: list[str], quantized: set[str]) -> None:
        experts = {match[1] for name in quantized if (match := _EXPERT.match(name))}
        renamed = self._type_among(self.layout.renamed_model_types)
        for layer in unquantized:
            if not self.patterns.reason_to_keep(f"{layer}.weight") or layers.special_role(layer):
                continue
            if (match := _EXPERT.match(layer)) and match[1] in experts:
                raise self._refusal(
                    f"loaders join the weights of {match[1]!r}: quantize all of them or none"
                )
            if renamed and layers.is_linear(layer.rpartition(".")[2]):
                other = _layout_that(lambda each: renamed not in each.renamed_model_types)
                raise self._refusal(
                    f"transformers renames the layers of {renamed}, and would take {layer!r} for "
                    f"a quantized one: quantize every linear layer, or use --layout {other}"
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
        kept = list(dict.fromkeys(["lm_head", *unquantized]))
        changed = [name.removesuffix(".weight") for name in quantized]
        assert self.layout.write_config
        return self.config | {KEY: self.layout.write_config(self.scheme, kept, changed)}
