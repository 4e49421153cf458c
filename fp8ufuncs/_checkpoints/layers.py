"""Tells a model's layers apart by name, as a checkpoint does not say what kind each is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

_LINEAR = re.compile(
    r"(\w+_)?proj(_with_mqa|_qkv|_qkvz|_z)?|[qkvo]|(q|k|v|out)_lin|to_(q|k|v|kv|out)|w[123io]|wi_[01]"
    r"|(fc|lin|linear|linear_fc)_?([12]|in|out)|query|key|value|qkv|Wqkv|Wi|Wo|query_key_value"
    r"|dense(_h_to_4h|_4h_to_h)?|c_fc|c_attn|ffn|ffn_output"
)
_LOOKUP_TABLE = re.compile(r"embed(_tokens|_positions|_in)?|\w*embeddings?|wte|wpe|shared")
_HEADS = r"\w*head|cls|\w*predictions|\w*classifier|score|pooler|qa_outputs|vocab_\w+"
_ROLES = {
    "embedding": r".*embed|(.*\.)?(wte|wpe|shared|relative_attention_bias)$",
    "router": r".*router|(.*[._])?gate$",
    "head": rf"(.*\.)?({_HEADS})(\.|$)|(.*\.)?(decoder|output_projection|proj_out)$",
}


def is_linear(leaf: str) -> bool:
    return bool(_LINEAR.fullmatch(leaf))


def is_weight_matrix(name: str, shape: tuple[int, ...]) -> bool:
    return name.endswith(".weight") and len(shape) == 2


def is_lookup_table(leaf: str) -> bool:
    return bool(_LOOKUP_TABLE.fullmatch(leaf))


def special_role(layer: str) -> str | None:
    """The layer's role, if it is an embedding, a router or a head. `quantize` skips those."""
    return next((role for role, pattern in _ROLES.items() if re.match(pattern, layer)), None)


def patterns_for(unquantized: list[str], quantized: list[str]) -> list[str]:
    """Regular expressions for the layers that are not quantized, whatever a loader calls them.

    Exact names would not do. Loaders add and drop prefixes, and they create heads that are not in
    the checkpoint, such as one that shares the embedding's weights.
    """
    taken = {ending for layer in quantized for ending in _endings(layer)}
    shortest = {
        next((ending for ending in _endings(layer) if ending not in taken), None)
        for layer in unquantized
        if not special_role(layer)
    }
    patterns = []
    for pattern in _ROLES.values():
        # Another library may have quantized a head, a router or the like.
        exceptions = exact_patterns([layer for layer in quantized if re.match(pattern, layer)])
        patterns.append(f"(?!{'|'.join(exceptions)})({pattern})" if exceptions else pattern)
    return patterns + [_pattern_of(each) for each in sorted(filter(None, shortest))]


def exact_patterns(layers: list[str]) -> list[str]:
    """A regular expression for each of these layers alone, under any prefix."""
    return [_pattern_of(_parts(layer)) for layer in layers]


def _pattern_of(ending: tuple[str, ...]) -> str:
    return r"(.*\.)?" + r"\.(model\.)?".join(map(re.escape, ending)) + "$"


def _parts(layer: str) -> tuple[str, ...]:
    """The parts of the name except "model", which loaders insert and remove as they please."""
    return tuple(part for part in layer.split(".") if part != "model")


def _endings(layer: str) -> list[tuple[str, ...]]:
    """The name's endings, shortest first, except those of digits alone, which are too vague."""
    parts = _parts(layer)
    endings = [parts[-count:] for count in range(1, len(parts) + 1)]
    return [ending for ending in endings if not "".join(ending).isdecimal()]


def matches(name: str, pattern: str) -> bool:
    """Whether a glob matches a tensor's name, with or without the ending ".weight"."""
    names = name, name.removesuffix(".weight")
    return pattern in names or any(fnmatchcase(each, pattern) for each in names)


@dataclass(frozen=True)
class Patterns:
    include: Sequence[str]
    exclude: Sequence[str]

    def excludes(self, name: str) -> bool:
        return any(matches(name, pattern) for pattern in self.exclude)

    def reason_to_keep(self, name: str) -> str | None:
        if self.excludes(name):
            return "excluded"
        if self.include and not any(matches(name, pattern) for pattern in self.include):
            return "not included"
        return None
