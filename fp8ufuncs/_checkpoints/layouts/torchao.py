"""torchao's layout, in which the file's metadata has a JSON record of every tensor."""

from collections.abc import Sequence
from typing import Any

from ..._base.known_dtypes import wide_float_named
from ..._io.errors import advising, are_counts
from ..._io.json_text import json_object
from ..._scaled.blocks import Shape
from ..advice import OTHER_LIBRARY
from .record import Clues, Description, Layout, Weight, blockings_giving, check_keys, name_in

# The first two give the block and the original type. The others say only how to multiply.
_KEYS = (
    *("block_size", "dtype", "mm_config", "act_quant_kwargs", "kernel_preference"),
    *("hp_value_lb", "hp_value_ub"),
)


def _stored_name(name: str, part: str) -> str:
    layer, _, leaf = name.rpartition(".")
    return name_in(layer, f"_{leaf}_{part}")


def _weight(name: str, record: dict[str, Any], shape: Shape) -> Weight:
    data = record["_data"]
    if len(block := tuple(data["block_size"])) != len(shape):
        raise ValueError(f"the block_size of {name!r} is {block}, but its shape is {shape}")
    original = data.get("dtype")
    return Weight(
        [_stored_name(name, "scale")],
        blockings_giving(block, shape),
        None,
        name,
        original=wide_float_named(original.get("_data")) if isinstance(original, dict) else None,
    )


def _check(name: str, record: dict[str, Any]) -> None:
    match record:
        case {"_type": "Float8Tensor", "_data": {"block_size": block} as data} if are_counts(
            block, least=1
        ):
            check_keys(data, _KEYS, f"torchao's record of {name!r}")
            parts: Sequence[str] = record.get("_tensor_data_names", ["qdata", "scale"])
            if parts not in (["qdata", "scale"], ["scale", "qdata"]):
                raise ValueError(f"{name!r} has the parts {parts!r:.80}, not only codes and scales")
        case {"_type": "Float8Tensor"}:
            raise ValueError(f"torchao's metadata key {name!r} needs a _data.block_size")
        case _:
            raise ValueError(
                f"{name!r} is torchao's {record['_type']!r:.80}, which is not supported"
            )


def _read(clues: Clues) -> Description | None:
    texts = {key: text for key, text in clues.metadata.items() if '"_type"' in text}
    if not clues.settings and not any('"Float8Tensor"' in text for text in texts.values()):
        return None
    with advising(OTHER_LIBRARY):
        records = {
            key: record
            for key, text in texts.items()
            if "_type" in (record := json_object(clues.path, text, f"the metadata key {key!r}"))
        }
    codes = {
        _stored_name(key, "qdata"): key
        for key, each in records.items()
        if each["_type"] != "Tensor"
    }
    if not codes:
        raise ValueError("its quant_method is torchao, but no metadata describes a Float8Tensor")
    for name in codes.values():
        _check(name, records[name])

    def weight_of(name: str, shape: Shape) -> Weight | None:
        return _weight(codes[name], records[codes[name]], shape) if name in codes else None

    return Description(weight_of, listed=codes, metadata_keys={*records, "tensor_names"})


LAYOUT = Layout(
    "torchao", _read, methods=("torchao",), needs_config=False, weight_scales=("_weight_scale",)
)
