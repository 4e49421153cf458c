"""What holds for every layout in which we write fp8."""

import json

import pytest

import fp8ufuncs as f8
from command import refusal, run
from files import LINEAR, header_of, model_weights, write_model
from fp8ufuncs._checkpoints.layouts import WRITABLE_LAYOUTS
from support import assert_codes


@pytest.fixture(params=[name for name, layout in WRITABLE_LAYOUTS.items() if layout.formats])
def layout(request):
    return WRITABLE_LAYOUTS[request.param]


def test_others_files_in_a_layout_are_read_as_our_own_are(tmp_path, layout):
    """The copy lacks our metadata, so the config alone must say what the scales mean."""
    weights = model_weights()
    run(
        "quantize",
        write_model(tmp_path / "model", weights),
        tmp_path / "q",
        "--layout",
        layout.name,
    )
    ours, config = f8.load(tmp_path / "q"), json.loads((tmp_path / "q/config.json").read_text())
    assert config["quantization_config"]["quant_method"] == layout.methods[0]
    header = header_of(tmp_path / "q/model.safetensors")
    tensors = {name: ours[name] for name in weights} | {name: ours[name].codes for name in LINEAR}
    for name in LINEAR:
        scale_name = name + layout.scale_suffix
        tensors[scale_name] = ours[name].scales.reshape(header[scale_name]["shape"])
    run("dequantize", write_model(tmp_path / "theirs", tensors, config), tmp_path / "plain")
    plain = f8.load(tmp_path / "plain")
    assert plain.keys() == weights.keys()
    for name in LINEAR:
        expected = f8.quantize(weights[name], "e4m3fn", block=ours[name].block)
        assert_codes(plain[name], expected.dequantize())


def test_the_model_types_that_a_layout_loses_are_refused(tmp_path, layout):
    for kind in layout.misread_model_types:
        model = write_model(tmp_path / kind, model_weights((4, 4)), {"model_type": kind})
        error = refusal("quantize", model, tmp_path / "q", "--layout", layout.name)
        assert f"scales of {kind} in the {layout.name} layout" in error
