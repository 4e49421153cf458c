"""`requantize --layout` changes no code and no scale's value."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from command import outcome, refusal, run
from files import contents, header_of, model_weights, write_model
from serving import scheme_for
from stand_ins import (
    ATTENTION,
    CACHE_SCALES,
    FP8,
    INPUT_SCALE,
    MODELS,
    MX,
    PLAIN,
    QMAP,
    ROW,
    SHAPES,
    STAND_INS,
    TENSOR,
    cache,
    keyed,
    stored,
)
from support import assert_codes, assert_values

IN, OUT, MOVE = Path("in"), Path("out"), ["--layout", "compressed-tensors"]
LAYER, ONE, CODES = f"{ATTENTION}.o_proj", np.ones(1, "f4"), np.full((4, 32), 448, "fp8_e4m3fn")
SYMMETRIC = FP8 | {"symmetric": True}
STATIC = SYMMETRIC | {"dynamic": False, "strategy": "tensor"}

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def settings_of(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


def strategies(stand_in):
    """The strategies that the config must give the weights and the dynamic activations."""
    if stand_in.block == (1, 32) and stand_in.scale_type == "uint8":
        return MX, MX
    if names := {ROW: ("channel", "token"), TENSOR: ("tensor", "tensor")}.get(stand_in.block):
        return [{"strategy": name} for name in names]
    weights = {"strategy": "block", "block_structure": list(stand_in.block)}
    return weights, {"strategy": "group", "group_size": stand_in.block[1]}


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_moves(small_pieces, name, shards):
    stand_in = MODELS[name]
    run("requantize", stand_in.write(IN, shards=shards), OUT, *MOVE)
    weights, dynamic = strategies(stand_in)
    before, after, settings = stored(IN), stored(OUT), settings_of(OUT)

    statics = {f"{layer}.input_scale": INPUT_SCALE for layer in SHAPES if stand_in.inputs}
    statics |= {f"{ATTENTION}.{k}_scale": v for k, v in CACHE_SCALES.items() if stand_in.cache}
    expected = {name: ("F32", [1], np.float32(each).tobytes()) for name, each in statics.items()}
    expected |= {name: before[name] for name in PLAIN}
    for layer in SHAPES:
        scales = stand_in.parts(layer)[1]
        tag = before[f"{layer}.{stand_in.scales}"][0]
        if scales.itemsize == 1 and weights is not MX:
            tag, scales = "F32", (2.0 ** (scales.view("u1").astype(int) - 127)).astype("f4")
        shape = [1] if stand_in.block == TENSOR else list(scales.shape)
        expected[f"{layer}.weight"] = before[f"{layer}.{stand_in.codes}"]
        expected[f"{layer}.weight_scale"] = tag, shape, scales.tobytes()
    assert after == expected

    assert settings["format"] == ("mxfp8-quantized" if weights is MX else "float-quantized")
    assert settings["dequantize"] is True
    assert settings.get("kv_cache_scheme") == (STATIC if stand_in.cache else None)
    [group] = settings["config_groups"].values()
    assert group == {
        "targets": ["Linear"],
        "weights": SYMMETRIC | {"dynamic": False} | weights,
        "input_activations": STATIC if stand_in.inputs else SYMMETRIC | {"dynamic": True} | dynamic,
    }
    assert {"lm_head", "model.embed_tokens"} <= {*settings["ignore"]}
    assert all(scheme_for(settings, layer) for layer in SHAPES)
    assert (OUT / "config.json").read_text().count("quant_method") == 1
    assert not [path for path in OUT.iterdir() if "quant" in path.name]
    for path in OUT.glob("*.safetensors"):
        assert header_of(path)["__metadata__"].keys() <= {"format", "fp8ufuncs"}

    assert run("inspect", OUT)["layout"] == "compressed-tensors"
    assert run("compare", IN, OUT)["total"]["max_error"] == 0
    for weight, values in stand_in.weights().items():
        assert_values(f8.load(OUT)[weight].dequantize(), values)
    run("requantize", OUT, "again", *MOVE)
    assert (stored("again"), settings_of(Path("again"))) == (after, settings)


@pytest.mark.parametrize("name", ["quark", "modelopt, MXFP8", "fine-grained, DeepSeek-V4"])
def test_a_move_to_e4m3fnuz_doubles_every_scale(name):
    run("requantize", MODELS[name].write(IN), "fn", *MOVE)
    run("requantize", IN, OUT, *MOVE, "--format", "e4m3fnuz")
    before, after = f8.load("fn"), f8.load(OUT)
    assert before.keys() == after.keys()
    for each in before.keys() - PLAIN.keys():
        if isinstance(qa := after[each], f8.QuantizedArray):
            assert qa.codes.dtype == f8.fp8_e4m3fnuz
            assert_values(qa.scales, 2 * before[each].scales.astype("f4"))
        else:
            assert_codes(after[each], 2 * before[each])


def test_one_scale_for_both_caches_becomes_two():
    run(
        "requantize",
        MODELS["fp8, by row"].write(IN, {f"{ATTENTION}.kv_scale": 3 * ONE}),
        OUT,
        *MOVE,
    )
    assert [f8.load(OUT)[f"{ATTENTION}.{part}_scale"] for part in "kv"] == [3, 3]


def test_the_older_names_of_cache_scales_in_compressed_tensors():
    stand_in = replace(MODELS["compressed-tensors, static"], cache=cache("{}_proj.output_scale"))
    run("requantize", stand_in.write(IN), OUT, *MOVE)
    assert {part: f8.load(OUT)[f"{ATTENTION}.{part}_scale"] for part in "kv"} == CACHE_SCALES


def test_static_scales_that_are_all_absent_get_a_note():
    stand_in = replace(MODELS["compressed-tensors, static"], inputs=None, cache={})
    notes = " ".join(run("requantize", stand_in.write(IN), OUT, *MOVE)["total"]["notes"])
    assert "now dynamic" in notes and "no longer described" in notes


def test_scales_that_nothing_reads_are_dropped_and_named():
    left_over = {
        f"{LAYER}.input_scale": ONE,
        f"{ATTENTION}.q_scale": ONE,
        f"{ATTENTION}.prob_scale": ONE,
    }
    notes = run("requantize", MODELS["fine-grained"].write(IN, left_over), OUT, *MOVE)["total"][
        "notes"
    ]
    assert all(name in " ".join(notes) and name not in stored(OUT) for name in left_over)


def test_quantos_scales_of_fp8_inputs_are_static():
    qmap = {layer: each | {"activations": "qfloat8_e4m3fn"} for layer, each in QMAP.items()}
    source = replace(MODELS["quanto"], side_files={"quanto_qmap.json": qmap}).write(IN)
    run("requantize", source, OUT, *MOVE)
    assert scheme_for(settings_of(OUT), LAYER)["input_activations"] == STATIC
    assert f"{LAYER}.input_scale" in stored(OUT) and f"{LAYER}.output_scale" not in stored(OUT)


def test_layers_that_differ_get_groups_of_their_own():
    changes = {f"{LAYER}.weight_scale": ONE, f"{LAYER}.input_scale": ONE}
    changes |= {"lm_head.weight": CODES, "lm_head.weight_scale": np.ones(4, "f4")}
    run("requantize", MODELS["fp8, by row"].write(IN, changes), OUT, *MOVE)
    schemes = {layer: scheme_for(settings_of(OUT), layer) for layer in (*SHAPES, "lm_head")}
    assert schemes.pop(LAYER)["weights"]["strategy"] == "tensor"
    assert {each["input_activations"]["strategy"] for each in schemes.values()} == {"token"}
    assert run("compare", IN, OUT)["total"]["max_error"] == 0


@pytest.mark.parametrize(
    ("name", "scales", "warning"),
    [
        ("modelopt, by row", np.ones(4, "f4"), "only if each weight has one scale"),
        ("modelopt, by block", np.ones((1, 1, 1, 1), "f4"), "vLLM does not load weights in blocks"),
    ],
)
def test_static_activations_that_servers_refuse_are_carried_with_a_warning(name, scales, warning):
    expert = "model.layers.0.mlp.experts.0.down_proj"
    source = MODELS[name].write(IN, fp8_layer(expert, scales) | {f"{expert}.input_scale": ONE})
    assert warning in " ".join(run("requantize", source, OUT, *MOVE)["total"]["notes"])
    assert f"{expert}.input_scale" in stored(OUT)


def fp8_layer(name, scales=ONE, codes=CODES):
    return {f"{name}.weight": codes, f"{name}.weight_scale": scales}


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("mistral", {}, "with a config.json"),
        ("comfyui, old", {}, "with a config.json"),
        (
            "fp8, by row",
            {"e.experts.up": CODES[None], "e.experts.up_scale": ONE},
            "stacked experts",
        ),
        ("fp8, by row", fp8_layer("fc1", codes=CODES.astype("fp8_e5m2")), "is e5m2"),
        ("fp8, by row", fp8_layer("model.embed_positions"), "fp8 embedding"),
        ("fp8, by row", fp8_layer(f"{ATTENTION}.q_proj"), "loaders join"),
        (
            "fp8, by row",
            fp8_layer("m.experts.0.w1") | {"m.experts.1.w1.weight": ONE[None]},
            "or none",
        ),
        ("fp8, by row", {f"{ATTENTION}.k_scale": ONE}, f"{ATTENTION}.v_scale"),
        ("fp8, static", {f"{LAYER}.input_scale": None}, "described as static"),
        ("fp8, static", {f"{LAYER}.input_scale": np.ones(2, "f4")}, "must be one float"),
        ("fp8, static", {f"{LAYER}.activation_scale": ONE}, "would both become"),
        (
            "modelopt, MXFP8",
            fp8_layer("fc1", np.ones((4, 1), "u1"), CODES[:, :9]),
            "multiple of 32",
        ),
        (
            "fine-grained, powers in bytes",
            {f"{LAYER}.pre_quant_scale": ONE},
            "pre_quant_scale",
        ),
        ("compressed-tensors, MXFP8", fp8_layer("fc1", np.ones((4, 1), "f4")), "different blocks"),
    ],
)
def test_what_loaders_would_misread_is_not_moved(name, changes, cause):
    source = STAND_INS[name].write(IN, changes)
    before = contents(Path())
    assert cause in refusal("requantize", source, OUT.with_suffix(source.suffix), *MOVE)
    assert contents(Path()) == before


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "llama4"}, "loses the scales of llama4"),
        ({"model_type": "gpt2"}, "Conv1D"),
        ({"vision_config": {"model_type": "vit"}}, "renames the layers of vit"),
    ],
)
def test_a_move_makes_the_checks_of_quantize(config, cause):
    stand_in = replace(MODELS["fbgemm"], config=keyed("fbgemm_fp8") | config)
    assert cause in refusal("requantize", stand_in.write(IN, {"fc1.weight": ONE[None]}), OUT, *MOVE)


def test_flags_and_sources_that_do_not_suit_a_move():
    source = MODELS["fbgemm"].write(IN)
    assert outcome("requantize", source, OUT)[0] == 2
    assert "--bare-codes" in refusal("requantize", source, OUT, *MOVE, "--bare-codes")
    assert "needs a folder" in refusal("requantize", source, "out.safetensors", *MOVE)
    assert "would misread e5m2" in refusal("requantize", source, OUT, *MOVE, "--format", "e5m2")
    plain = write_model(Path("plain"), model_weights((2, 2)))
    assert "use quantize" in refusal("requantize", plain, OUT, *MOVE)
    cast = write_model(Path("cast"), {"fc1.weight": np.ones((2, 2), "fp8_e4m3fn")})
    assert "nothing says how" in refusal("requantize", cast, OUT, *MOVE)
