"""The command writes models in the named schemes."""

import json
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from command import refusal, run, text
from files import header_of, write_model
from packed_stand_ins import stream_of
from stand_ins import stored
from support import assert_codes

ATTENTION, MLP = "model.layers.0.self_attn", "model.layers.0.mlp"
FUSED = [[f"{ATTENTION}.{each}_proj" for each in "qkv"], [f"{MLP}.gate_proj", f"{MLP}.up_proj"]]
LAYERS = [*FUSED[0], *FUSED[1], f"{MLP}.down_proj"]
STACKS = {f"{MLP}.experts.gate_up_proj": (3, 64, 40), f"{MLP}.experts.down_proj": (3, 32, 64)}
FORMATS = {"mxfp4": "pack-quantized", "mxfp6_e2m3": "pack-quantized", "nvfp4": "pack-quantized"}
FORMATS["mxfp8"] = "quantized"

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def weights_of(shapes):
    rng = np.random.default_rng(4)
    return {
        name: (rng.standard_normal(shape) * (index + 1)).astype("bfloat16")
        for index, (name, shape) in enumerate(shapes.items())
    }


def llama(columns=64, shards=1, config=None):
    shapes = {f"{layer}.weight": (24, columns) for layer in ["model.embed_tokens", *LAYERS]}
    write_model(Path("in"), weights := weights_of(shapes), config, shards)
    return weights


def gpt_oss(stacks=STACKS):
    shapes = {f"{each}.weight": (8, 64) for each in (f"{ATTENTION}.q_proj", f"{MLP}.router")}
    weights = weights_of(shapes | stacks | {f"{MLP}.experts.down_proj_bias": (3, 64)})
    write_model(Path("in"), weights, {"model_type": "gpt_oss"})
    return weights


def settings():
    return json.loads(Path("out/config.json").read_text())["quantization_config"]


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_compressed_tensors(name, search, small_pieces):
    weights = llama(shards=3)
    report = run("quantize", "in", "out", "--format", name, *["--search"] * search)
    found, loaded = stored("out"), f8.load("out")
    for layer in LAYERS:
        joined = next((each for each in FUSED if layer in each), [layer])
        options = {"search": search}
        if name == "nvfp4":
            together = np.concatenate([weights[f"{each}.weight"] for each in joined])
            options["tensor_scale"] = scale = f8.quantize(together, name).tensor_scale
            assert found[f"{layer}.weight_global_scale"] == ("F32", [1], (1 / scale).tobytes())
        qa = f8.quantize(weights[f"{layer}.weight"], name, **options)
        leaf, tag = ("weight", "F8_E4M3") if name == "mxfp8" else ("weight_packed", "U8")
        stream = stream_of(f8.to_ml_dtypes(qa.codes))
        assert found[f"{layer}.{leaf}"] == (tag, [*stream.shape], stream.tobytes())
        tag = "F8_E4M3" if name == "nvfp4" else "U8"
        assert found[f"{layer}.weight_scale"] == (tag, [*qa.scales.shape], qa.scales.tobytes())
        assert_codes(loaded[f"{layer}.weight"].codes, qa.codes)
        assert report["tensors"][f"{layer}.weight"]["bytes"] == qa.nbytes
    assert len(found) == 1 + len(LAYERS) * (2 + (name == "nvfp4"))
    index = json.loads(Path("out/model.safetensors.index.json").read_text())
    assert index["weight_map"].keys() == found.keys()
    assert index["metadata"]["total_size"] == sum(len(each[2]) for each in found.values())
    assert settings()["format"] == f"{name.partition('_')[0]}-{FORMATS[name]}"
    [group] = settings()["config_groups"].values()
    assert ("input_activations" in group) == (name == "mxfp8")
    assert run("compare", "in", "out")["total"]["snr_db"] == pytest.approx(
        report["total"]["snr_db"]
    )


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_describes_itself_in_the_lowest_version(name):
    llama()
    run("quantize", "in", "out", "--format", name)
    metadata = header_of(path := Path("out/model.safetensors"))["__metadata__"]
    assert json.loads(metadata["fp8ufuncs"])["version"] == (1 if name == "mxfp8" else 2)
    run("dequantize", "out", "plain", "--dtype", "original")
    alone = f8.load(path.rename("alone.safetensors"))
    for layer in LAYERS:
        expected = alone[f"{layer}.weight"].dequantize("bfloat16")
        assert_codes(f8.load("plain")[f"{layer}.weight"], expected)


def test_a_config_that_contradicts_our_metadata_is_refused():
    llama()
    run("quantize", "in", "out", "--format", "mxfp4")
    run("quantize", "in", "fp8")
    Path("out/config.json").write_text(Path("fp8/config.json").read_text())
    assert "its own file says" in refusal("dequantize", "out", "plain")


def test_mx_activations_on_request():
    llama()
    run("quantize", "in", "out", "--format", "MXFP4", "--activations", "dynamic")
    [group] = settings()["config_groups"].values()
    assert group["input_activations"] == group["weights"] | {"dynamic": True}


@pytest.mark.parametrize("search", [False, True])
def test_gpt_oss(search, small_pieces):
    weights = gpt_oss()
    report = run("quantize", "in", "out", "--format", "mxfp4", *["--search"] * search)
    found, alone = stored("out"), f8.load("out/model.safetensors")
    assert settings()["quant_method"] == "mxfp4" and run("inspect", "out")["layout"] == "gpt-oss"
    assert {f"{ATTENTION}.q_proj", f"{MLP}.router"} < {*settings()["modules_to_not_convert"]}
    run("dequantize", "out", "plain")
    for name in weights.keys() - STACKS.keys():
        assert found.pop(name) == stored("in")[name]
    for name in STACKS:
        qa = f8.quantize(weights[name].mT, "mxfp4", search=search)
        assert found.pop(f"{name}_blocks") == ("U8", [*qa.scales.shape, 16], qa.packed.tobytes())
        assert found.pop(f"{name}_scales") == ("U8", [*qa.scales.shape], qa.scales.tobytes())
        for values in (f8.load_model("out")[name].dequantize(), alone[name].dequantize()):
            assert_codes(values, qa.dequantize().mT)
        assert_codes(f8.load("plain")[name], qa.dequantize().mT)
        assert report["tensors"][name]["shape"] == [*STACKS[name]]
    assert not found
    assert run("compare", "in", "out")["total"]["snr_db"] == pytest.approx(
        report["total"]["snr_db"]
    )


def test_gpt_oss_in_another_layout_keeps_its_experts_wide():
    gpt_oss()
    run("quantize", "in", "out", "--format", "mxfp4", "--layout", "compressed-tensors")
    assert all(stored("out")[name] == stored("in")[name] for name in STACKS)
    assert f"{ATTENTION}.q_proj.weight_packed" in stored("out")


@pytest.mark.parametrize("name", FORMATS)
def test_experts_that_transformers_cannot_read_get_a_warning(name):
    layers = [f"{MLP}.experts.{index}.{each}_proj" for index in "01" for each in ("gate", "up")]
    write_model(Path("in"), weights_of({f"{layer}.weight": (8, 64) for layer in layers}))
    notes = text("quantize", "in", "out", "--format", name)
    assert ("Do not load this model in transformers" in notes) == (name in ("nvfp4", "mxfp8"))
    if name == "nvfp4":
        scales = [stored("out")[f"{layer}.weight_global_scale"] for layer in layers]
        assert scales[0] == scales[1] != scales[2] == scales[3]


def test_a_scale_that_agrees_with_the_name_changes_nothing():
    llama()
    run("quantize", "in", "out", "--format", "mxfp4")
    run("quantize", "in", "same", "--format", "mxfp4", "--scale", "mx")
    assert stored("same") == stored("out")


REFUSALS = [
    (llama, ["--scale", "mx"], "or --format mxfp8"),
    (llama, ["--format", "mxfp6_e3m2"], "misread mxfp6_e3m2"),
    (llama, ["--format", "mxfp8_e5m2"], "misread mxfp8_e5m2"),
    (llama, ["--format", "e2m1fn"], "or mxfp4 or nvfp4"),
    (llama, ["--format", "mxfp4", "--layout", "fine-grained"], "leave out --layout"),
    (llama, ["--format", "mxfp4", "--layout", "gpt-oss"], "only for the model type gpt_oss"),
    (llama, ["--format", "mxfp4", "--scale", "row"], "leave out --scale"),
    (llama, ["--format", "nvfp4", "--activations", "dynamic"], "calibration data"),
    (llama, ["--format", "nvfp4", "--scale-rounding", "even"], "for powers of two"),
    (lambda: llama(48), ["--format", "mxfp4"], "48 columns, and MXFP4 needs a multiple of 32"),
    (lambda: llama(48), ["--format", "mxfp8"], "48 columns, and MXFP8 needs a multiple of 32"),
    (lambda: llama(24), ["--format", "nvfp4"], "24 columns, and NVFP4 needs a multiple of 16"),
    (lambda: llama(config={"model_type": "gpt2"}), ["--format", "nvfp4"], "Conv1D"),
    (gpt_oss, ["--format", "mxfp4", "--exclude", "*down_proj"], "all experts quantized"),
    (gpt_oss, ["--format", "mxfp4", "--activations", "dynamic"], "leave out --activations"),
    (gpt_oss, ["--format", "nvfp4", "--layout", "gpt-oss"], "use --format mxfp4"),
    (lambda: gpt_oss({}), ["--format", "mxfp4"], "there is none"),
    (lambda: gpt_oss(dict.fromkeys(STACKS, (2, 40, 64))), ["--format", "mxfp4"], "multiple of 32"),
]


@pytest.mark.parametrize(("write", "flags", "cause"), REFUSALS)
def test_what_loaders_would_misread_is_refused(write, flags, cause):
    write()
    assert cause in refusal("quantize", "in", "out", *flags)
    assert not Path("out").exists()


def test_an_fp8_model_is_not_requantized_to_fewer_bits():
    llama()
    run("quantize", "in", "fp8")
    for flags in ([], ["--layout", "compressed-tensors"]):
        error = refusal("requantize", "fp8", "out", "--format", "nvfp4", *flags)
        assert "dequantize the source" in error
