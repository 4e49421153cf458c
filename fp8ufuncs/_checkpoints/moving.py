"""Moves a quantized model to another layout. Codes never change, and scales are at most inverted.

Scales of activations are *static* if the file stores them, and *dynamic* if a loader computes them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from .._base.known_dtypes import WIDE_FLOATS, required_format
from .._io.derived import as_float32
from .._io.stored import Stored, Tensor, TensorFile
from .._scaled.blocks import BY_CHANNEL, BY_ROW, Blocking
from .._scaled.named import E8M0, MXFP8
from . import layers, servers
from .advice import DEQUANTIZE_FIRST
from .checkpoint import TRANSFORMERS, Checkpoint, Extra, Reading
from .layouts.record import MX_BLOCKING, Group, Layout, Use, is_matrix_block
from .models import NewModel
from .rewriting import undescribed

_STATIC = (Use.STATIC, Use.UNSTATED, Use.TWO_LEVEL)
_CACHE_PARTS = ("k", "v", "kv")  # each letter is a cache that the scale serves


class Moved(NamedTuple):
    model: Checkpoint
    dropped: list[str]  # the tensors that the new layout has no place for
    notes: list[str]


def moved(source: Checkpoint, layout: Layout) -> Moved:
    if source.config is None or source.form is not TRANSFORMERS:
        raise ValueError(
            f"{source.path}: --layout is for a model folder with a config.json, and with "
            "weights under the names that transformers uses: give such a folder, or use --format "
            "without --layout"
        )
    if not source.readings:
        raise ValueError(
            f"{source.path}: nothing says how it was quantized, so it cannot be moved to another "
            "layout: quantize the original weights instead"
        )
    return _Move(source, layout).result()


class _Move:
    def __init__(self, source: Checkpoint, layout: Layout) -> None:
        self._reading: Reading = source.distinct_readings[0]
        self._source = undescribed(source)
        self._model = NewModel(self._source, layout, is_moved=True)
        self._tensors, self._layout = self._source.tensors, layout
        self._weights = {
            self._checked_layer(name, tensor): tensor
            for name, tensor in self._tensors.items()
            if tensor.holds_codes and name not in self._reading.extras
        }

    def result(self) -> Moved:
        carried = self._carried_scales()
        extras = {new: extra for each in carried.values() for new, extra in each.items()}
        groups = self._groups({each.owner for each in extras.values() if not each.is_of_attention})
        self._model.check_left_out(self._model.kept_layers(groups), list(groups))
        has_cache_scales = any(each.is_of_attention for each in extras.values())
        model = self._model.described(groups, has_cache_scales=has_cache_scales)

        def rewritten(file: TensorFile) -> TensorFile:
            tensors = {}
            for name, tensor in file.tensors.items():
                if name in self._reading.extras:
                    data = _as_float(tensor.data)
                    for new, extra in carried.get(name, {}).items():
                        inverts = extra.is_inverse != self._reading.extras[name].is_inverse
                        scale = as_float32(data, inverts=True) if inverts else data
                        tensors[new] = Tensor(replace(scale, shape=(1,)))
                elif tensor.scaling:
                    tensors[name] = self._weight(name.removesuffix(".weight"), tensor, groups)
                else:
                    tensors[name] = tensor
            return replace(file, tensors=tensors)

        reading = replace(self._reading, extras=extras, weights={})
        files, readings = list(map(rewritten, model.files)), dict.fromkeys(model.readings, reading)
        dropped = [name for name in self._reading.extras if name not in carried]
        notes = [
            *self._notes_of_absent_scales(groups, has_cache_scales),
            *self._notes_of_tensor_scales(),
            *self._model.notes(groups),
        ]
        return Moved(replace(model, files=files, readings=readings), dropped, notes)

    def _notes_of_absent_scales(
        self, groups: Mapping[str, Group], has_cache_scales: bool
    ) -> Iterator[str]:
        description = self._reading.description
        dynamic = (layer for layer, group in groups.items() if group.activations == "dynamic")
        if any(description.inputs_of(layer) is Use.STATIC for layer in dynamic):
            yield "The activations were described as static but had no scales, so are now dynamic."
        plain = (layer for layer, group in groups.items() if group.activations == "none")
        if any(description.inputs_of(layer) is Use.TWO_LEVEL for layer in plain):
            yield "The activations were described as NVFP4 but had no scales, so now stay wide."
        if description.cache is Use.STATIC and not has_cache_scales:
            yield "The KV cache was described as fp8 but had no scales, so is no longer described."

    def _notes_of_tensor_scales(self) -> Iterator[str]:
        for members in servers.fused_sets(self._weights, servers.FUSED):
            if len({self._weights[layer].read_tensor_scale() for layer in members}) > 1:
                yield (
                    f"{', '.join(members)} have different tensor scales, as in the source. vLLM "
                    "joins such layers and keeps one scale, which makes the others' weights wrong."
                )
                return

    def _checked_layer(self, name: str, tensor: Tensor) -> str:
        layer, _, leaf = name.rpartition(".")
        suffix, place = required_format(tensor.data.dtype).suffix, f"the {self._layout.name} layout"
        if name not in self._reading.weights:
            cause = f"is fp8 with no scales that the description knows of, and {place} needs them"
        elif leaf != "weight" or not layer or len(tensor.data.shape) != 2:
            cause = (
                f"is not the weight matrix of one layer, and {place} cannot hold other quantized "
                "tensors, such as stacked experts"
            )
        elif suffix not in self._layout.formats and not self._reading.weights[name].scheme:
            cause = f"is {suffix}, and loaders of {place} need {self._layout.formats[0]}"
        elif layers.is_lookup_table(layer.rpartition(".")[2]):
            cause = f"is an fp8 embedding, which loaders of {place} would take for plain values"
        else:
            return layer
        raise self._model.refusal(f"{name!r} {cause}: {DEQUANTIZE_FIRST}")

    def _carried_scales(self) -> dict[str, dict[str, Extra]]:
        """The static scales of inputs and of the KV cache, each with its new names."""
        carried: dict[str, dict[str, Extra]] = {}
        origins: dict[str, str] = {}
        for name, extra in self._reading.extras.items():
            if not (new := self._new_names(extra)):
                continue
            data = self._tensors[name].data
            if math.prod(data.shape) != 1 or data.dtype not in (*WIDE_FLOATS, E8M0):
                raise self._model.refusal(
                    f"{name!r} is {data.dtype} of the shape {data.shape}, and a static scale of "
                    f"activations must be one float: {DEQUANTIZE_FIRST}"
                )
            for each in new:
                is_taken = each in self._tensors and each not in self._reading.extras
                if origins.setdefault(each, name) != name or is_taken:
                    other = each if is_taken else origins[each]
                    raise self._model.refusal(
                        f"{name!r} and {other!r} would both become {each!r}: {DEQUANTIZE_FIRST}"
                    )
            carried[name] = new
        for extra in (extra for each in carried.values() for extra in each.values()):
            for name in _cache_names(extra.owner, "kv") if extra.is_of_attention else ():
                if name not in origins:
                    raise self._model.refusal(
                        f"the KV cache needs scales for both keys and values, but {name!r} is "
                        f"missing: {DEQUANTIZE_FIRST}"
                    )
        return carried

    def _new_names(self, extra: Extra) -> dict[str, Extra]:
        if extra.use not in _STATIC:
            return {}
        if extra.is_of_attention:
            parts = extra.part if extra.part in _CACHE_PARTS else None
            return dict.fromkeys(_cache_names(extra.owner, parts or ""), extra)
        if extra.part != "input" or extra.owner not in self._weights:
            return {}
        scheme = self._reading.weights[f"{extra.owner}.weight"].scheme
        if not scheme:
            return {f"{extra.owner}.{self._layout.input_scales[0]}": extra}
        name, new = (
            f"{extra.owner}.{self._layout.inverse_input_scale}",
            extra._replace(is_inverse=True),
        )
        return {name: new} if scheme.has_tensor_scale and extra.use is Use.TWO_LEVEL else {}

    def _groups(self, static: set[str]) -> dict[str, Group]:
        """The group of each quantized layer. Those in `static` have a scale for their inputs."""
        choices = {
            layer: list(map(_of_matrix, self._reading.weights[f"{layer}.weight"].blockings))
            for layer in self._weights
        }
        # A small weight's scales may fit several blockings, so take the commonest in the model.
        counts = Counter(each for found in choices.values() for each in dict.fromkeys(found))
        groups = {}
        for layer, tensor in self._weights.items():
            assert tensor.scaling
            blocking = max(choices[layer], key=counts.__getitem__)
            is_mx = blocking == MX_BLOCKING and tensor.scaling.dtype == E8M0
            scheme = self._reading.weights[f"{layer}.weight"].scheme or (MXFP8 if is_mx else None)
            use = self._reading.description.inputs_of(layer)
            if static and use in (Use.STATIC, Use.TWO_LEVEL) and layer not in static:
                raise self._model.refusal(
                    f"its activations are described as static, but {layer!r} has no scale for "
                    f"them: {DEQUANTIZE_FIRST}"
                )
            group = Group(blocking, "static" if layer in static else "dynamic", scheme)
            if group.is_packed and layer not in static and use is not Use.DYNAMIC:
                group = group._replace(activations="none")
            groups[layer] = group
        self._check_groups(groups)
        return groups

    def _check_groups(self, groups: Mapping[str, Group]) -> None:
        for group in set(groups.values()):
            self._model.check_group(group)
        kinds = {(group.blocking, group.scheme): layer for layer, group in groups.items()}
        if len(kinds) > 1 and any(is_matrix_block(blocking) for blocking, _ in kinds):
            first, second, *_ = kinds.values()
            raise self._model.refusal(
                f"{first!r} and {second!r} have different blocks, and a model with blocks must "
                f"have the same throughout: {DEQUANTIZE_FIRST}"
            )
        experts = defaultdict(list)
        for layer in groups:
            if module := servers.experts_module(layer):
                experts[module].append(layer)
        for first, *others in (*servers.fused_sets(groups, servers.FUSED), *experts.values()):
            if other := next((each for each in others if groups[each] != groups[first]), None):
                raise self._model.refusal(
                    f"loaders join {first!r} and {other!r}, but their scales are of different "
                    f"kinds: {DEQUANTIZE_FIRST}"
                )

    def _weight(self, layer: str, tensor: Tensor, groups: Mapping[str, Group]) -> Tensor:
        assert tensor.scales and tensor.scaling
        scales = tensor.scales if groups[layer].scheme else _as_float(tensor.scales)
        scaling = self._model.scaling_of(
            layer, groups[layer], scales.dtype, tensor.scaling.original
        )
        return replace(tensor, scales=scales, scaling=scaling)


def _cache_names(module: str, parts: str) -> list[str]:
    return [f"{module}.{part}_scale" for part in parts]


def _of_matrix(blocking: Blocking) -> Blocking:
    """Gives blockings that mean the same for a matrix one form, so that they compare equal."""
    if isinstance(blocking.sizes, tuple) and len(blocking.sizes) == 1:
        return Blocking(sizes=(1, *blocking.sizes))
    return BY_ROW if blocking == BY_CHANNEL else blocking


def _as_float(scales: Stored) -> Stored:
    return as_float32(scales) if scales.dtype == E8M0 else scales
