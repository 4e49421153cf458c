"""Takes the length of an empty shard's lists from the other shards of its table."""

from dataclasses import replace

from ..kinds import kind_of
from ..stored import Tensor, TensorFile


def with_known_widths(files: list[TensorFile]) -> list[TensorFile]:
    """Without this, an empty shard would be written with other types than the rest of its table."""
    tables = {file.path: file for file in files if (kind := kind_of(file.path)) and kind.has_rows}
    widths = {
        name: each.data.shape[1]
        for file in tables.values()
        for name, each in file.on_request.items()
        if len(each.data.shape) == 2 and each.data.shape[1]
    }

    def widened(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return tensors | {
            name: Tensor(replace(each.data, shape=(0, widths[name])))
            for name, each in tensors.items()
            if each.data.shape == (0, 0) and name in widths and not each.is_ours
        }

    return [
        replace(file, tensors=widened(file.tensors), on_request=widened(file.on_request))
        if file.path in tables
        else file
        for file in files
    ]
