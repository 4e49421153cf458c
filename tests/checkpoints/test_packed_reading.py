"""Other people's models of four and six bits are read right, or refused."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from checks import assert_has_weights, assert_refused
from command import refusal, run, text
from packed_stand_ins import INPUT_SCALE, MX, NV, PACKED, stream_of
from stand_ins import ATTENTION, PLAIN, SHAPES, compressed, keyed, stored
from support import assert_codes, assert_values

IN, LAYER, MOVE = Path("in"), f"{ATTENTION}.o_proj", ["--layout", "compressed-tensors"]
UNMOVABLE = {"gpt-oss": "stacked experts", "fine-grained": "different blocks"}

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.fixture(params=PACKED)
def stand_in(request):
    return PACKED[request.param]


def settings_of(folder):
    return json.loads(Path(folder, "config.json").read_text())["quantization_config"]


@pytest.mark.parametrize("shards", [1, 3])
def test_load_model_and_inspect(stand_in, shards):
    tensors = f8.load_model(stand_in.write(IN, shards=shards))
    assert_has_weights(tensors, stand_in)
    for layer, (name, values) in zip(stand_in.shapes, stand_in.weights().items(), strict=True):
        codes, qa = stand_in.parts(layer)[0], tensors[name]
        codes = codes.mT if stand_in.is_stacked else codes
        assert_codes(qa.codes, codes)
        assert_codes(qa.packed, stream_of(codes))
        assert (qa.tensor_scale is None) == (stand_in.tensor_scale is None)
        for key in (1, slice(1, None), (..., 3), (-1, [0, 5])):
            assert_values(qa[key], values[key])
        vector = np.ones(qa.shape[-1], "f4")
        assert np.allclose(qa @ vector, values @ vector, atol=1e-4 * np.abs(values).max())
    assert not tensors.keys() & {layer + stand_in.scales for layer in stand_in.shapes}
    report = run("inspect", IN)
    assert (report["layout"], report["total"]["notes"]) == (stand_in.layout, [])
    assert report["tensors"].keys() == tensors.keys()
    assert report["total"]["bytes"] == sum(each.nbytes for each in stand_in.tensors().values())


def test_dequantize_leaves_no_trace(stand_in, small_pieces):
    run("dequantize", stand_in.write(IN, shards=2), "out")
    assert_has_weights(tensors := f8.load("out"), stand_in)
    kept = {name for name in stand_in.others if name.endswith(("weight", "bias"))}
    assert tensors.keys() == PLAIN.keys() | stand_in.weights().keys() | kept
    assert not re.search("quant|fp4", Path("out/config.json").read_text())
    assert not Path("out/hf_quant_config.json").exists()
    assert run("compare", IN, "out")["total"]["max_error"] == 0


def test_quantize_copies_the_model_whole(stand_in, small_pieces):
    run("quantize", stand_in.write(IN), "out")
    assert stored("out") == stored(IN)
    assert_has_weights(f8.load_model("out"), stand_in)
    assert "already quantized" in refusal("quantize", IN, "again", "--format", "mxfp4")


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "mxfp6_e2m3", "nvfp4"])
def test_a_layout_cannot_keep_another_format(stand_in, name):
    is_own = (name, stand_in.format.__name__) == ("mxfp6_e2m3", "float6_e2m3fn")
    if is_own or (name == "nvfp4" and stand_in.tensor_scale):
        run("requantize", stand_in.write(IN), "out", "--format", name)
        assert stored("out") == stored(IN)
    else:
        error = refusal("requantize", stand_in.write(IN), "out", "--format", name)
        assert "dequantize the source" in error and not Path("out").exists()


@pytest.mark.parametrize("out", ["out.safetensors", "out.zarr"])
def test_one_file_of_fp8_keeps_every_value(stand_in, out, small_pieces):
    run("requantize", stand_in.write(IN), out, "--format", "e4m3fn")
    assert_has_weights(f8.load_model(out), stand_in)


def test_a_move_changes_no_code(stand_in, small_pieces):
    source = stand_in.write(IN, shards=2)
    if cause := UNMOVABLE.get(stand_in.layout):
        assert cause in refusal("requantize", source, "out", *MOVE)
        return
    run("requantize", source, "out", *MOVE)
    before, after = stored(source), stored("out")
    for layer in SHAPES:
        assert after[f"{layer}.weight_packed"] == before[layer + stand_in.codes]
        assert after[f"{layer}.weight_scale"] == before[f"{layer}.weight_scale"]
        for leaf, value in (("weight", stand_in.parts(layer)[2]), ("input", INPUT_SCALE)):
            found = after.get(f"{layer}.{leaf}_global_scale")
            is_there = stand_in.tensor_scale if leaf == "weight" else stand_in.inputs
            expected = "F32", [1], (value if stand_in.divides else 1 / value).tobytes()
            assert found == (expected if is_there else None)
    assert len(after) == len(before)
    [group] = settings_of("out")["config_groups"].values()
    expected = group["weights"] | {"dynamic": "local"} if stand_in.inputs else None
    assert group.get("input_activations") == expected
    for name, values in stand_in.weights().items():
        np.testing.assert_allclose(f8.load_model("out")[name].dequantize(), values, rtol=3e-7)


def test_gpt_oss_is_already_mxfp4():
    run("requantize", PACKED["gpt-oss"].write(IN), "out", "--format", "mxfp4")
    assert stored("out") == stored(IN)


def test_codes_without_their_description_are_refused(stand_in):
    layer, file = next(iter(stand_in.shapes)), stand_in.write(IN) / "model.safetensors"
    with pytest.warns(UserWarning, match="given unscaled"):
        f8.load(file)
    for source in (file, replace(stand_in, config={}, side_files={}).write(Path("bare"))):
        assert layer in refusal("dequantize", source, "out.safetensors")
        with pytest.raises(f8.FileFormatError, match=layer):
            f8.load_model(source)


def test_a_move_tells_of_joined_layers_with_different_tensor_scales():
    stand_in = replace(PACKED["modelopt"], shapes={f"{ATTENTION}.{n}_proj": (8, 32) for n in "qkv"})
    assert "different tensor scales" in text("requantize", stand_in.write(IN), "out", *MOVE)
    shared = {layer + stand_in.tensor_scale: np.ones((), "f4") for layer in stand_in.shapes}
    source = stand_in.write(Path("shared"), shared)
    assert "different tensor scales" not in text("requantize", source, "other", *MOVE)


def test_a_move_keeps_dynamic_activations():
    weights = MX | {"num_bits": 4}
    config = compressed(weights, weights | {"type": "float", "dynamic": True})
    run("requantize", replace(PACKED["MXFP4"], config=config).write(IN), "out", *MOVE)
    [group] = settings_of("out")["config_groups"].values()
    assert group["input_activations"] == group["weights"] | {"dynamic": True}


def test_a_move_tells_of_absent_scales_and_refuses_a_zero():
    stand_in = PACKED["modelopt"]
    source = replace(stand_in, inputs=None).write(IN)
    assert "had no scales, so now stay wide" in text("requantize", source, "out", *MOVE)
    source = stand_in.write(Path("zero"), {f"{LAYER}.input_scale": np.zeros((), "f4")})
    assert "no positive, finite inverse" in refusal("requantize", source, "other", *MOVE)


def test_fp8_and_packed_groups_may_share_a_model():
    stand_in = PACKED["NVFP4"]
    config = compressed(NV, format="mixed-precision")
    fp8 = {"weights": {"num_bits": 8, "type": "float", "strategy": "tensor"}}
    config["quantization_config"]["config_groups"]["group_1"] = fp8
    others = {
        "fc.weight": np.full((2, 2), 96, "fp8_e4m3fn"),
        "fc.weight_scale": np.ones(1, "f4") / 4,
    }
    tensors = f8.load_model(replace(stand_in, config=config, others=others).write(IN))
    assert_has_weights(tensors, stand_in)
    assert tensors["fc.weight"].dequantize().tolist() == [[24, 24]] * 2


def test_load_gives_what_it_gave_or_else_what_load_model_gives(stand_in):
    source = stand_in.write(IN)
    if stand_in.side_files or stand_in.scales == ".weight_scale_inv":
        with pytest.warns(UserWarning, match="given unscaled"):
            tensors = f8.load(source)
        for layer in stand_in.shapes:
            for name in (layer + stand_in.codes, layer + stand_in.scales):
                assert_codes(tensors[name], stand_in.tensors()[name])
    else:
        assert_has_weights(f8.load(source), stand_in)


CHANGES = {
    "a short row": lambda array: array[..., :-1],
    "a missing row": lambda array: array[:-1],
    "one axis": np.ravel,
    "absent": lambda array: None,
    "another type": lambda array: array.view(np.uint8).astype(np.int32),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("part", ["codes", "scales"])
def test_a_part_that_does_not_fit_is_refused(stand_in, part, change):
    layer = next(iter(stand_in.shapes))
    name = layer + getattr(stand_in, part)
    assert_refused(stand_in.write(IN, {name: CHANGES[change](stand_in.tensors()[name])}), layer)


@pytest.mark.parametrize("name", ["NVFP4", "modelopt"])
@pytest.mark.parametrize("value", [None, np.ones(2, "f4"), np.ones(1, "f2"), 0, -1, np.nan, np.inf])
def test_a_bad_tensor_scale_is_refused(name, value):
    scale = LAYER + PACKED[name].tensor_scale
    value = np.float32([value]) if np.isscalar(value) else value
    source = PACKED[name].write(IN, {scale: value})
    assert scale in refusal("dequantize", source, "out")
    with pytest.raises(f8.FileFormatError, match=scale):
        f8.load_model(source)


def test_an_unknown_companion_is_refused(stand_in):
    layer = next(iter(stand_in.shapes))
    name = f"{layer}_extra" if stand_in.is_stacked else f"{layer}.pre_quant_scale"
    assert_refused(stand_in.write(IN, {name: np.ones(64, "f4")}), name)


CONFIGS = [
    ("MXFP4", compressed(MX | {"num_bits": 6}), "do not fit each other"),
    ("MXFP6", compressed(MX | {"num_bits": 4}), "do not fit each other"),
    ("MXFP4", compressed(NV), "do not fit each other"),
    ("MXFP4", compressed(NV, format="mxfp4-pack-quantized"), "not mxfp4, as their format says"),
    ("MXFP4", compressed(MX | {"num_bits": 4, "group_size": 64}), "not one of"),
    ("MXFP4", compressed(MX | {"num_bits": 4, "symmetric": False}), "not one of"),
    ("MXFP4", compressed(MX | {"num_bits": 4, "actorder": "group"}), "not one of"),
    ("MXFP4", compressed(MX | {"num_bits": 4, "type": "int"}), "config_groups"),
    ("MXFP4", compressed(MX | {"num_bits": 4}, format="pack-quantized"), "'pack-quantized'"),
    ("MXFP4", compressed(MX), "packed"),
    ("modelopt", keyed("modelopt", quant_algo="NVFP4", group_size=32), "blocks of 32"),
    ("modelopt", keyed("modelopt", quant_algo="FP8"), "no tensor is an fp8 weight"),
    ("modelopt", keyed("mxfp4"), "no tensor is a packed weight"),
    ("gpt-oss", keyed("mxfp4", swizzle="hopper"), "'swizzle'"),
    ("fp4 experts", keyed("fp8", weight_block_size=[128, 128]), "packed"),
]


@pytest.mark.parametrize(("name", "config", "cause"), CONFIGS)
def test_a_description_that_disagrees_is_refused(name, config, cause):
    assert_refused(replace(PACKED[name], config=config).write(IN), cause)
