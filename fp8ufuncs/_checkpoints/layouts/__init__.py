"""The one table of layouts: the ways in which models store and describe quantized weights."""

from . import (
    comfyui,
    compressed_tensors,
    fbgemm,
    fine_grained,
    gpt_oss,
    mistral,
    modelopt,
    per_tensor,
    quanto,
    quark,
    torchao,
)

KEY = "quantization_config"
LAYOUTS = {
    layout.name: layout
    for layout in (
        compressed_tensors.LAYOUT,
        fine_grained.LAYOUT,
        per_tensor.LAYOUT,
        fbgemm.LAYOUT,
        modelopt.LAYOUT,
        quark.LAYOUT,
        mistral.LAYOUT,
        torchao.LAYOUT,
        quanto.LAYOUT,
        comfyui.LAYOUT,
        gpt_oss.LAYOUT,
    )
}
DEFAULT_LAYOUT = compressed_tensors.LAYOUT
WRITABLE_LAYOUTS = {name: layout for name, layout in LAYOUTS.items() if layout.write_config}
TARGET_LAYOUTS = {name: layout for name, layout in LAYOUTS.items() if layout.takes_other_layouts}
