"""The one table of layouts: the ways in which a model's config.json describes fp8 weights."""

from . import compressed_tensors, fine_grained

KEY = "quantization_config"
LAYOUTS = {
    layout.name: layout
    for layout in (
        compressed_tensors.LAYOUT,
        fine_grained.LAYOUT,
    )
}
DEFAULT_LAYOUT = compressed_tensors.LAYOUT
WRITABLE_LAYOUTS = {name: layout for name, layout in LAYOUTS.items() if layout.write_config}
SCALE_SUFFIXES = list(dict.fromkeys(layout.scale_suffix for layout in LAYOUTS.values()))
