"""What loaders expect of a quantized model. They check little, so a mistake gives wrong numbers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._base.known_dtypes import Descriptor, wide_float_named
from .._io.json_text import read_json
from .._io.stored import Scaling, Source
from .._scaled.blocks import BY_TENSOR, full_block
from .._scaled.named import E8M0
from . import layers, model_types, servers
from .checkpoint import Checkpoint
from .folders import CONFIG, INDEX, MODEL_KEYS, WEIGHTS, is_safetensors
from .layouts import KEY
from .layouts.record import OTHER_WAY, Contents, Group, Layout, is_matrix_block
from .packed_weights import packed_scaling
from .writable import general_layout

_STAY = "Keep the model in its present layout, or dequantize it"


def refuse_model_parts(source: Source) -> None:
    """Refuses a folder that holds a model but was not recognised as one.

    As a dataset, the model would have its norms and embeddings quantized, and lose its config.
    """
    paths = [file.path for file in source.files]
    folders = {path.parent for path in paths if is_safetensors(path)}
    for path in source.other_files if source.config is None else ():
        if path.name == CONFIG and path.parent in folders and read_json(path).keys() & MODEL_KEYS:
            if (path.parent / WEIGHTS).exists() or (path.parent / INDEX).exists():
                raise ValueError(
                    f"{source.path}: has a model in {path.parent}, which cannot be quantized as "
                    "a part of a dataset: give that folder as the source"
                )
            raise ValueError(
                f"{path.parent}: is a model, but not transformers' kind, as it has neither "
                f"{WEIGHTS} nor {INDEX}. {OTHER_WAY}"
            )


def dtype_of_model(config: dict[str, Any]) -> Descriptor | None:
    parts = [each for each in (config, config.get("text_config")) if isinstance(each, dict)]
    names = (each.get(key) for each in parts for key in ("dtype", "torch_dtype"))
    return wide_float_named(next(filter(None, names), None))


def _types_in(config: Any) -> Iterator[Any]:
    """The model's type, and that of each part at any depth, such as a backbone."""
    waiting = [config]
    while waiting:
        if isinstance(part := waiting.pop(), dict):
            yield part.get("model_type")
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part


@dataclass(frozen=True)
class NewModel:
    """Checks and describes a model that is to be written in `layout`, with the source's names."""

    source: Checkpoint
    layout: Layout
    is_moved: bool = False  # it is already quantized, so the flags of `quantize` are no help

    def __post_init__(self) -> None:
        if kind := self._type_among(model_types.CONV1D):
            raise self.refusal(
                f"{kind} models have Conv1D layers, which loaders such as transformers cannot read "
                f"once they are quantized. {OTHER_WAY}"
            )
        if (kinds := self.layout.own_model_types) and not self._type_among(kinds):
            raise self.refusal(
                f"the {self.layout.name} layout is only for the model type {kinds[0]}, and "
                "this model is not of that type: leave out --layout"
            )
        if kind := self._type_among(self.layout.misread_model_types):
            other = general_layout(lambda each: not self._type_among(each.misread_model_types))
            advice = f"Use --layout {other}" if other else OTHER_WAY
            raise self.refusal(
                f"transformers loses the scales of {kind} in the {self.layout.name} layout, "
                f"so the weights would load wrongly. {_STAY if self.is_moved else advice}"
            )

    def _type_among(self, kinds: Sequence[str]) -> str | None:
        return next((kind for kind in _types_in(self.source.config) if kind in kinds), None)

    def refusal(self, cause: str) -> ValueError:
        return ValueError(f"{self.source.path}: {cause}")

    def check_group(self, group: Group) -> None:
        assert self.layout.reason_to_refuse
        if reason := self.layout.reason_to_refuse(group):
            raise self.refusal(reason)

    def weight_name(self, layer: str) -> str:
        """The name of the layer's weight. A stack of experts has no ".weight" in its name."""
        return layer if self.layout.stacks else f"{layer}.weight"

    def scaling_of(self, layer: str, group: Group, dtype: Descriptor, original: Any) -> Scaling:
        """How to store the layer's scales, which have `dtype`. Named schemes need whole blocks."""
        shape = self.source.tensors[name := self.weight_name(layer)].data.shape
        assert group.blocking
        block, suffix = (
            full_block(shape, group.blocking.trailing_sizes(shape)),
            self.layout.scale_suffix,
        )
        file_shape = (1,) if group.blocking == BY_TENSOR else None
        is_bytes = bool(group.scheme) and dtype == E8M0
        scaling = Scaling(block, dtype, original, suffix, file_shape, is_bytes)
        if not (scheme := group.scheme):
            return scaling
        if group.is_packed:
            assert self.layout.packed_weight
            scaling = packed_scaling(self.layout.packed_weight(name), scheme, shape, original)
        if (columns := shape[scaling.block.index(scheme.length)]) % scheme.length:
            advice = "Leave it out with --exclude, or use --format e4m3fn"
            if self.layout.stacks:
                advice = OTHER_WAY
            raise self.refusal(
                f"{layer!r} has {columns} columns, and {scheme.name.upper()} needs a multiple of "
                f"{scheme.length}. {_STAY if self.is_moved else advice}"
            )
        return scaling

    def check_shapes(self, groups: Mapping[str, Group]) -> list[str]:
        """Refuses partial blocks that loaders would misread, and returns notes about any others."""
        allowed = []
        for layer, group in groups.items() if not self.layout.allows_partial_blocks else ():
            shape = self.source.tensors[name := f"{layer}.weight"].data.shape
            assert group.blocking
            block = group.blocking.trailing_sizes(shape)
            has_partial = [size > n and size % n > 0 for size, n in zip(shape, block, strict=True)]
            if not any(has_partial):
                continue
            # If the number of blocks divides the rows, transformers silently assumes equal blocks.
            is_misread = shape[0] % -(-shape[0] // block[0]) == 0
            is_known = layer.rpartition(".")[2] in servers.WITH_PARTIAL_ROWS
            if has_partial[1] or is_misread or not is_known:
                other = general_layout(lambda each: each.allows_partial_blocks)
                raise self.refusal(
                    f"{name!r} has the shape {shape}, and loaders misread partial blocks of "
                    f"{block} in the {self.layout.name} layout: use --layout {other}"
                )
            allowed.append(name)
        if not allowed:
            return []
        return [
            f"{len(allowed)} weight(s), such as {allowed[0]!r}, end in a partial block of rows, as "
            "in DeepSeek-V3. vLLM and SGLang read that, but on a CPU transformers raises an error."
        ]

    def check_left_out(self, left_out: list[str], quantized: Sequence[str]) -> None:
        """Refuses to leave the layers of `left_out` wide, if loaders would then misread them."""
        experts = set(map(servers.experts_module, quantized)) - {None}
        renamed = self._type_among(self.layout.renamed_model_types)
        for layer in left_out:
            if layers.special_role(layer):
                continue
            if (module := servers.experts_module(layer)) in experts:
                raise self.refusal(
                    f"loaders join the weights of {module!r}, but {layer!r} would not be quantized "
                    "like the others: quantize all of them or none"
                )
            if renamed and layers.is_linear(layer.rpartition(".")[2]):
                other = general_layout(lambda each: renamed not in each.renamed_model_types)
                advice = f"Quantize every linear layer, or use --layout {other}"
                raise self.refusal(
                    f"transformers renames the layers of {renamed} models, and would then take "
                    f"{layer!r} for a quantized one. {_STAY if self.is_moved else advice}"
                )

    def kept_layers(self, groups: Mapping[str, Group]) -> list[str]:
        return [
            layer
            for name, tensor in self.source.tensors.items()
            if layers.is_weight_matrix(name, tensor.data.shape)
            if (layer := name.removesuffix(".weight")) not in groups
        ]

    def described(
        self, groups: Mapping[str, Group], *, has_cache_scales: bool = False
    ) -> Checkpoint:
        """The source, with a config that says that the layers of `groups` are quantized."""
        members: dict[Group, list[str]] = defaultdict(list)
        for layer, group in groups.items():
            members[group].append(layer)
        kept = self.kept_layers(groups)
        if not any(layer.rpartition(".")[2] == "lm_head" for layer in groups):
            kept = list(dict.fromkeys(["lm_head", *kept]))  # even if it is tied, and so absent
        contents = Contents(
            dict(sorted(members.items(), key=lambda item: -len(item[1]))),
            kept,
            servers.kept_experts(self.source.tensors, groups),
            has_cache_scales,
        )
        assert self.layout.write_config and self.source.config is not None
        return replace(
            self.source, config=self.source.config | {KEY: self.layout.write_config(contents)}
        )

    def notes(self, groups: Mapping[str, Group]) -> list[str]:
        """Warnings for the summary about what some loaders will refuse or misread."""
        finders = self._notes_of_fused_sets, self._notes_of_experts, self._notes_of_blocks
        return [note for find in finders for note in find(groups)]

    def _notes_of_blocks(self, groups: Mapping[str, Group]) -> Iterator[str]:
        static = [g for g in groups.values() if g.activations == "static" and not g.is_packed]
        if any(is_matrix_block(group.blocking) for group in static):
            yield "vLLM does not load weights in blocks if their activations are static."
        for layer, group in groups.items() if self.layout.allows_partial_blocks else ():
            if group.scheme:  # `scaling_of` allows a named scheme no partial block
                continue
            sizes = group.blocking.sizes if group.blocking else None
            columns = self.source.tensors[f"{layer}.weight"].data.shape[1]
            if group.activations == "dynamic" and isinstance(sizes, tuple) and columns % sizes[-1]:
                yield (
                    f"Activations are quantized in groups of {sizes[-1]}, which do not divide the "
                    f"{columns} columns of {layer!r}. A loader that quantizes them may fail, "
                    "unless the model has scales by row, or quantize was given --activations none."
                )
                return

    def _notes_of_fused_sets(self, groups: Mapping[str, Group]) -> Iterator[str]:
        every, scheme = [*groups, *self.kept_layers(groups)], next(iter(groups.values())).scheme
        bits = scheme.format.bits if scheme else 8
        for kinds, verb in ((servers.FUSED, "join"), (servers.FUSED_IN_SOME_MODELS, "may join")):
            sets = servers.fused_sets(every, kinds)
            if split := [each for each in sets if len({name in groups for name in each}) > 1]:
                yield (
                    f"vLLM and SGLang {verb} {', '.join(split[0])}, and then refuse the model "
                    f"because only some of them are fp{bits}. {len(split)} such set(s) are split."
                )

    def _notes_of_experts(self, groups: Mapping[str, Group]) -> Iterator[str]:
        found = {group for layer, group in groups.items() if servers.experts_module(layer)}
        for scheme, fault in self.layout.faults_with_experts.items():
            if any(each.scheme == scheme for each in found):
                yield (
                    f"Do not load this model in transformers. Its experts are {scheme.name.upper()}"
                    f", and transformers 5.27 {fault}. For transformers, dequantize the model, "
                    "or quantize the original to mxfp4."
                )
        found = {group for group in found if not group.is_packed}
        if any(each.activations == "none" for each in found):
            yield "With --activations none, neither vLLM nor SGLang loads a mixture of experts."
        if any(each.activations == "static" and each.blocking != BY_TENSOR for each in found):
            yield (
                "vLLM and SGLang load experts with static activations only if each weight has "
                "one scale, and these have more."
            )
        if not self.layout.loads_blocks_of_experts and any(
            is_matrix_block(g.blocking) for g in found
        ):
            other = general_layout(lambda each: each.loads_blocks_of_experts)
            yield (
                f"transformers does not load experts with blocks in the {self.layout.name} "
                f"layout. It needs the {other} layout for those."
            )
