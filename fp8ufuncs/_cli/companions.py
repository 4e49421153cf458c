"""The files of a model besides its weights and its config."""

import shutil
from pathlib import Path

from .._io.sources import PICKLES, WEIGHTS, Source

WEIGHT_ENDINGS = (
    *PICKLES,
    *(".safetensors", ".index.json", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data", ".gguf"),
    *(".tflite", ".pb", ".mlmodel", ".keras", ".npz", ".zarr"),
)


def copy_companions(source: Source, folder: Path) -> list[Path]:
    """Returns what it skips: other copies of the weights, and the folders that hold those."""
    places = [path.relative_to(source.path) for path in source.other_files]
    weights = {place for place in places if place.name.lower().endswith(WEIGHT_ENDINGS)}
    # sentence-transformers keeps small layers of its own in folders such as 2_Dense.
    layers = {place for place in weights if place.match("[0-9]_*/*")}
    weights -= {
        each for each in layers if each.name == WEIGHTS or each.with_name(WEIGHTS) not in layers
    }
    exports = {place.parts[0] for place in weights - layers}
    skipped = [place for place in places if place in weights or place.parts[0] in exports]
    for place in {*places} - {*skipped}:
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.path / place, folder / place)
    return [source.path / place for place in skipped]
