"""Makes files and models as other programs would, without our writer."""

import json
from pathlib import Path

import numpy as np

TAGS = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "int64": "I64", "uint8": "U8"}
TAGS |= {"fp8_e4m3fn": "F8_E4M3", "fp8_e5m2": "F8_E5M2", "fp8_e8m0fnu": "F8_E8M0"}
TAGS |= {"fp8_e4m3fnuz": "F8_E4M3FNUZ", "int8": "I8", "int32": "I32"}
LINEAR = [
    f"model.layers.{layer}.{name}.weight"
    for layer in (0, 1)
    for name in ("self_attn.q_proj", "mlp.gate_proj", "mlp.experts.0.w1")
]
OTHERS = {
    "model.embed_tokens.weight": "embedding",
    "model.layers.0.mlp.gate.weight": "router",
    "model.layers.0.mixer.weight": "not known to be a linear layer",
    "lm_head.weight": "head",
}


def raw_safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def write_safetensors(path, tensors, metadata=None):
    """With an unpadded header, so most data is unaligned."""
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data := data + array.tobytes())]
        header[name] = {
            "dtype": TAGS[array.dtype.name],
            "shape": array.shape,
            "data_offsets": offsets,
        }
    path.write_bytes(raw_safetensors(header, data))
    return path


def header_of(path):
    data = path.read_bytes()
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])


def model_weights(shape=(128, 256), dtype=np.float32):
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape).astype(dtype) for name in [*LINEAR, *OTHERS]}
    return weights | {"model.norm.weight": np.ones(9, dtype), "positions": np.arange(5)}


def write_model(folder, tensors, config=None, shards=1, metadata=None):
    """Tensors are dealt out to the shards in turn, which parts scales from their codes."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | (config or {})))
    if shards == 1:
        write_safetensors(
            folder / "model.safetensors", tensors, {"format": "pt", **(metadata or {})}
        )
        return folder
    places = {
        name: f"model-{index % shards + 1:05}-of-{shards:05}.safetensors"
        for index, name in enumerate(tensors)
    }
    for shard in set(places.values()):
        own = {name: tensors[name] for name in tensors if places[name] == shard}
        write_safetensors(folder / shard, own, metadata)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def write_virtual(path, parts):
    """An HDF5 dataset `x` whose rows lie in other files, which are named from its folder."""
    import h5py

    first = next(iter(parts.values()))
    layout = h5py.VirtualLayout((len(parts) * len(first), *first.shape[1:]), first.dtype)
    for index, (name, rows) in enumerate(parts.items()):
        with h5py.File(Path(path).parent / name, "w") as file:
            file["x"] = rows
        source = h5py.VirtualSource(str(name), "x", rows.shape)
        layout[index * len(rows) : (index + 1) * len(rows)] = source
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
