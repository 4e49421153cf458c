"""The `Layout` record that each layout fills in, and the records that its functions exchange."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from ..._base.known_dtypes import Descriptor
from ..._io.stored import Tensor
from ..._scaled.blocks import BY_ROW, BY_TENSOR, Blocking, Shape
from ..._scaled.named import NamedScheme
from ..model_types import LOST_IN_EVERY_LAYOUT

Settings: TypeAlias = dict[str, Any]  # a quantization_config
Activations: TypeAlias = Literal["dynamic", "none"]

USUAL_SUFFIXES = ("_scale", "_scale_inv")
OTHER_WAY = (
    "To shrink the model for storage alone, run the command on each of its .safetensors files"
)
MX_BLOCKING = Blocking(sizes=(1, 32))
# The formats of the codes that a description may call e4m3fn. `requantize` makes the second.
E4M3 = ("e4m3fn", "e4m3fnuz")
# The last parts of the name of each scale in an attention module, and what it scales.
CACHE_SCALES = {f"{part}_proj.{part}_scale": part for part in "qkv"}
CACHE_SCALES_OF_OUTPUTS = {f"{part}_proj.output_scale": part for part in "qkv"}
CACHE_SCALES_OF_OUTPUTS["prob_output_scale"] = "prob"


class Clues(NamedTuple):
    """Everything in which a layout may look for its description."""

    settings: Settings  # from the model's config; empty if that says nothing of quantizing
    side_file: Settings  # empty if the layout's own side file is absent
    tensors: Mapping[str, Tensor]
    metadata: Mapping[str, str]
    path: Path  # for messages
    config: Settings  # the model's whole config; empty if there is none


class Weight(NamedTuple):
    """How one tensor of codes is scaled."""

    scales: Sequence[str]  # exactly one of these names must exist
    blockings: Sequence[Blocking]
    formats: Sequence[str] | None = E4M3  # None allows any
    name: str | None = None  # its name in a plain model, if the codes are stored under another
    other_scales: Sequence[str] = ()  # the names to try if none of `scales` exists
    # Whether the scales are powers of two. Unless that is unstated, uint8 scales are read as e8m0.
    powers: Literal["unstated", "allowed", "required"] = "unstated"
    original: Descriptor | None = None  # the type of the values that were quantized
    has_spaced_axes: bool = False  # each axis of the scales may be followed by one of size 1
    may_be_cast: bool = False  # the scales may be absent if the codes are small, as after a cast


class PackedWeight(NamedTuple):
    """How one weight of four or six bits is stored. Its scales decide among the `schemes`."""

    name: str  # its name in a plain model
    codes: str
    scales: Sequence[str]  # exactly one of these names must exist
    schemes: Sequence[NamedScheme]
    tensor_scale: str | None = None
    is_inverse: bool = False  # the file holds 1 over the tensor scale
    is_swapped: bool = False  # a plain model has its last two axes the other way round
    has_axis_of_blocks: bool = False  # the bytes of each block lie along a last axis of their own


class Use(Enum):
    """What a description says of the scales of activations."""

    UNSTATED = auto()  # any that are stored are taken to be static, and for e4m3
    STATIC = auto()  # they are stored in the file
    DYNAMIC = auto()  # the loader computes them, so any that are stored go unused
    TWO_LEVEL = auto()  # they are NVFP4's tensor scales, and the scales of blocks are dynamic
    NOT_E4M3 = auto()  # the activations have another type, or are not quantized


@dataclass(frozen=True)
class Description:
    """What a layout found out about one model."""

    weight_of: Callable[[str, Shape], Weight | None]  # None for codes that it does not cover
    inputs_of: Callable[[str], Use] = lambda layer: Use.UNSTATED
    cache: Use = Use.UNSTATED  # for the scales of the KV cache
    settings: Settings = field(default_factory=dict)  # to be searched for unknown keys
    listed: Collection[str] = ()  # the codes that must exist
    layers: Collection[str] = ()  # layers that may have scales of activations but no weight
    markers: Collection[str] = ()  # the tensors that are a part of the description
    metadata_keys: Collection[str] = ()
    cache_scales: Mapping[str, str] = field(default_factory=dict)  # added to the layout's own
    # Says which packed weight a tensor of bytes holds. None if the model has no packed weights.
    packed_of: Callable[[str], PackedWeight | None] | None = None
    # Programs rely on `f8.load` giving such a model's packed codes apart from their scales.
    loads_unpaired: bool = False


class Group(NamedTuple):
    """Layers that are quantized alike."""

    blocking: Blocking | None  # every layout refuses None, which means no scales
    activations: Activations | Literal["static"]
    scheme: NamedScheme | None = None

    @property
    def is_packed(self) -> bool:
        return bool(self.scheme and self.scheme.format.is_narrow)


class Contents(NamedTuple):
    """What the config of a model that we write must tell its loaders."""

    groups: Mapping[Group, list[str]]  # each group with its layers, the largest group first
    kept: list[str]  # the layers that are not quantized
    kept_experts: list[str]  # the modules of experts that are not quantized
    has_cache_scales: bool = False


@dataclass(frozen=True)
class Layout:
    """One library's way to name, shape and describe a model's codes and scales."""

    name: str
    # Gives None if the clues are not of this layout. A ValueError gives the reason to refuse them.
    read: Callable[[Clues], Description | None]
    methods: Sequence[str | None] = ()  # the values of `quant_method` that it may have
    needs_config: bool = True  # if not, a side file or the tensors' own file can describe it
    side_file: str | None = None
    own_settings: Sequence[str] = ()  # the keys that it takes into account, besides the usual ones
    # The last parts of the names of a layer's scales.
    weight_scales: Sequence[str] = ("weight_scale",)
    input_scales: Sequence[str] = ("input_scale",)
    inverse_input_scale: str | None = None  # holds 1 over the tensor scale of NVFP4 activations
    cache_scales: Mapping[str, str] | None = None  # None if it has none, not even `k_scale`
    # If set, `f8.load` accepts unused scales and unknown settings, because programs rely on that.
    is_lenient: bool = False

    # The rest is for a layout that we write.
    write_config: Callable[[Contents], Settings] | None = None
    reason_to_refuse: Callable[[Group], str | None] | None = None
    scale_suffix: str = "_scale"  # after the name of a weight
    formats: Sequence[str] = ("e4m3fn",)
    schemes: Sequence[NamedScheme] = ()
    packed_weight: Callable[[str], PackedWeight] | None = None  # takes the weight's plain name
    # If any are given, the layout is only for these, and is their default for its `schemes`.
    own_model_types: Sequence[str] = ()
    # If set, only the stacks of experts whose names match are quantized, and no linear layer.
    stacks: re.Pattern[str] | None = None
    default_blocking: Blocking = BY_ROW
    allows_partial_blocks: bool = True
    takes_other_layouts: bool = False  # `requantize` can move a model into it
    loads_blocks_of_experts: bool = True  # transformers can load experts whose scales are by block
    # What goes wrong when transformers loads experts in one of the schemes.
    faults_with_experts: Mapping[NamedScheme, str] = field(default_factory=dict)
    misread_model_types: Sequence[str] = LOST_IN_EVERY_LAYOUT  # transformers loses their scales
    renamed_model_types: Sequence[str] = ()  # transformers takes their wide layers for quantized


def layer_of(name: str, leaf: str = "weight") -> str | None:
    """The layer whose tensor `leaf` this is. A model that is one layer has the empty name."""
    return name.removesuffix(leaf)[:-1] if f".{name}".endswith(f".{leaf}") else None


def name_in(layer: str, leaf: str) -> str:
    return f"{layer}.{leaf}" if layer else leaf


def by_layer(rule: Callable[[str], Weight | None]) -> Callable[[str, Shape], Weight | None]:
    """Makes a `weight_of` from a rule for layers, where codes are always a layer's `weight`."""
    return lambda name, shape: None if (layer := layer_of(name)) is None else rule(layer)


def blockings_giving(block: Shape, shape: Shape) -> list[Blocking]:
    """Each way to say that this shape has this block, the plainest first."""
    clipped = tuple(map(min, shape, block))
    plain = [each for each in (BY_TENSOR, BY_ROW) if each.trailing_sizes(shape) == clipped]
    return [*plain, Blocking(sizes=block)]


def check_keys(found: Settings, harmless: Collection[str], where: str) -> None:
    """Refuses any key that is turned on and is not known to be `harmless`."""
    for key, value in found.items():
        if key not in harmless and is_turned_on(value):
            raise ValueError(f"{where} has the unknown setting {key!r}: {value!r:.80}")


def is_turned_on(value: Any) -> bool:
    return bool(value) or type(value) is int  # 0 may be an axis


def is_matrix_block(blocking: Blocking | None) -> bool:
    return bool(blocking and isinstance(blocking.sizes, tuple) and len(blocking.sizes) == 2)
