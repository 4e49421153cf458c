"""How vLLM and SGLang join a model's layers. They give each joined layer one scheme."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from .._io.stored import Tensor

# Servers join each of these sets of layers, within one module, into a single matrix.
FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
)
FUSED_IN_SOME_MODELS = (("query", "key", "value"), ("w1", "w3"), ("in_proj_qkv", "in_proj_z"))
# DeepSeek-V3 itself has a partial block of rows in this layer, and servers read that.
WITH_PARTIAL_ROWS = ("kv_a_proj_with_mqa",)

_EXPERT = re.compile(r"(.*\.experts)\.[0-9]+\.")
_IN_EXPERTS = re.compile(r"((.*\.)?experts)\.")
# Servers call these stacks `experts`, though their files do not.
_UNNAMED_STACK = re.compile(r"(.*moe)\.\w+\.weight")


def fused_sets(layers: Iterable[str], kinds: Iterable[tuple[str, ...]]) -> list[list[str]]:
    kind_of = {leaf: kind for kind in kinds for leaf in kind}
    found = defaultdict(list)
    for layer in layers:
        module, _, leaf = layer.rpartition(".")
        if leaf in kind_of:
            found[module, kind_of[leaf]].append(layer)
    return list(found.values())


def experts_module(layer: str) -> str | None:
    """The module that holds this layer of one expert."""
    return match[1] if (match := _EXPERT.match(layer)) else None


def kept_experts(tensors: Mapping[str, Tensor], quantized: Iterable[str]) -> list[str]:
    """The modules of experts in which no layer is quantized."""
    modules: dict[str, None] = {}
    for name, tensor in tensors.items():
        axes = len(tensor.data.shape)
        match = _IN_EXPERTS.match(name) if axes > 1 else None
        if match:
            modules[match[1]] = None
        elif axes == 3 and (match := _UNNAMED_STACK.fullmatch(name)):
            modules[f"{match[1]}.experts"] = None
    taken = {match[1] for layer in quantized if (match := _IN_EXPERTS.match(layer))}
    return [module for module in modules if module not in taken]
