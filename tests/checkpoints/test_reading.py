"""Other people's layouts are read right."""

import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fp8ufuncs as f8
from checks import assert_has_weights, assert_refused, like
from command import refusal, run, text
from files import header_of, write_model, write_safetensors
from fp8ufuncs._checkpoints.layouts import LAYOUTS
from packed_stand_ins import PACKED
from stand_ins import (
    ATTENTION,
    BLOCKS,
    MODELS,
    PLAIN,
    SHAPES,
    STAND_INS,
    keyed,
    quark,
    sizes_of,
    stored,
)
from support import assert_codes, assert_values

IN, LAYER, ONE = Path("in"), f"{ATTENTION}.o_proj", np.ones(1, "f4")
FNUZ = ["--format", "e4m3fnuz"]

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.fixture(params=STAND_INS)
def stand_in(request):
    return STAND_INS[request.param]


def test_every_layout_has_a_stand_in():
    assert {each.layout for each in (STAND_INS | PACKED).values()} == LAYOUTS.keys()


def test_load_model_and_inspect(stand_in):
    tensors = f8.load_model(source := stand_in.write(IN))
    parts = {f"{layer}.{leaf}" for layer in SHAPES for leaf in (stand_in.codes, stand_in.scales)}
    others = {name: each for name, each in stand_in.tensors().items() if name not in parts}
    assert tensors.keys() == others.keys() | stand_in.weights().keys()
    assert_has_weights(tensors, stand_in)
    for layer, shape in SHAPES.items():
        assert tensors[f"{layer}.weight"].block == sizes_of(stand_in.block, shape)
        assert_codes(tensors[f"{layer}.weight"].codes, stand_in.parts(layer)[0])
    for name, expected in others.items():
        assert_codes(tensors[name], expected)
    report = run("inspect", source)
    assert (report["layout"], report["total"]["notes"]) == (stand_in.layout, [])
    assert report["tensors"].keys() == tensors.keys()
    assert f"The layout is {stand_in.layout}." in text("inspect", source)


def test_dequantize_leaves_no_trace(stand_in, small_pieces):
    source = replace(stand_in, metadata=stand_in.metadata | {"author": "é"}).write(IN)
    run("dequantize", source, out := like(source))
    tensors = f8.load(out)
    assert stored(out).keys() == PLAIN.keys() | stand_in.weights().keys()
    assert_has_weights(tensors, stand_in)
    assert all(tensors[name].dtype == each.dtype for name, each in PLAIN.items())
    assert run("inspect", out)["layout"] is None
    for path in out.iterdir() if out.is_dir() else [out]:
        assert "quant" not in path.name
        if path.suffix == ".json":
            assert not re.search("quant|compress", path.read_text())
        elif stand_in.layout != "mistral":
            assert header_of(path)["__metadata__"].keys() - {"format"} == {"author"}
    assert run("compare", source, out)["total"]["max_error"] == 0


@pytest.mark.parametrize("name", MODELS)
def test_scales_may_lie_in_other_shards(name):
    run("dequantize", MODELS[name].write(IN, shards=3), "out")
    assert_has_weights(f8.load("out"), MODELS[name])
    Path(IN, shard := "model-00002-of-00003.safetensors").unlink()
    assert_refused(IN, f"{shard}: is missing")


@pytest.mark.parametrize(
    "typed",
    [{"dtype": "bfloat16"}, {"torch_dtype": "bfloat16"}, {"text_config": {"dtype": "bfloat16"}}],
)
def test_dtype_model_gives_one_type(typed):
    stand_in = replace(MODELS["fbgemm"], config=MODELS["fbgemm"].config | {"dtype": None})
    source = replace(stand_in, config=stand_in.config | typed).write(IN)
    assert "add --dtype model" in text("dequantize", source, "wide")
    assert "--dtype model" not in text("dequantize", source, "out", "--dtype", "model")
    assert {each.dtype.name for each in f8.load("out").values()} == {"bfloat16"}
    for name, qa in f8.load(source).items():
        if isinstance(qa, f8.QuantizedArray):
            assert_codes(f8.load("out")[name], qa.dequantize("bfloat16"))
    source = stand_in.write(Path("untyped"))
    assert "as in --dtype bfloat16" in refusal("dequantize", source, "new", "--dtype", "model")


def test_a_new_format_keeps_the_layout_or_is_refused(stand_in, small_pieces):
    source = stand_in.write(IN)
    if stand_in.format == "fp8_e5m2":
        assert "as e5m2" in refusal("requantize", source, like(source), *FNUZ)
        return
    run("requantize", source, out := like(source), *FNUZ)
    assert run("inspect", out)["layout"] == stand_in.layout
    shapes = [{name: each[1] for name, each in stored(path).items()} for path in (source, out)]
    assert shapes[0] == shapes[1]
    assert_has_weights(tensors := f8.load_model(out), stand_in)
    assert tensors[f"{LAYER}.weight"].codes.dtype == f8.fp8_e4m3fnuz
    for name, scale in stand_in.activation_scales().items():
        assert_codes(tensors[name], np.array(2 * scale))
    for name in (*PLAIN, *stand_in.markers, *(f"{LAYER}.{leaf}" for leaf in stand_in.unused)):
        assert stored(out)[name] == stored(source)[name]

    run("requantize", out, again := like(source, "again"), *FNUZ)
    assert stored(again) == stored(out)
    run("requantize", out, back := like(source, "back"), "--format", "e4m3fn")
    assert all(stored(back)[name] == stored(source)[name] for name in stand_in.activation_scales())


@pytest.mark.parametrize("out", ["out.safetensors", "out.zarr"])
def test_a_new_format_in_one_file_is_read_back_right(stand_in, out):
    is_e5m2 = stand_in.format == "fp8_e5m2"
    if is_e5m2 and out.endswith(".safetensors"):
        out = "other.zarr"  # its description would come along, and names the format
    run("requantize", stand_in.write(IN), out, "--format", "e5m2fnuz" if is_e5m2 else "e4m3fnuz")
    assert_has_weights(f8.load_model(out), stand_in)


def test_quantize_copies_a_described_source_whole_or_refuses(stand_in):
    source = stand_in.write(IN)
    if not stand_in.is_folder:
        assert f"in the {stand_in.layout} layout" in refusal("quantize", source, like(source))
        return
    run("quantize", source, "out")
    assert stored("out") == stored(source)
    for path in source.glob("*.json"):
        assert json.loads(Path("out", path.name).read_text()) == json.loads(path.read_text())
    assert run("inspect", "out")["layout"] == stand_in.layout
    assert "already quantized" in refusal("quantize", source, "new", "--activations", "none")


def test_load_pairs_only_what_the_usual_key_describes(stand_in):
    source = stand_in.write(IN)
    if "quantization_config" in (stand_in.config or {}):
        assert_has_weights(f8.load(source), stand_in)
        assert f8.load(source).keys() == f8.load_model(source).keys()
        return
    with pytest.warns(UserWarning, match="load_model"):
        tensors = f8.load(source)
    assert {name: each.dtype for name, each in tensors.items()} == {
        name: each.dtype for name, each in stand_in.tensors().items()
    }


@pytest.mark.parametrize("name", ["mistral", "torchao, file"])
def test_inspect_picks_tensors_by_their_stored_names_too(name):
    scales = f"{LAYER}.{STAND_INS[name].scales}"
    assert list(run("inspect", STAND_INS[name].write(IN), "--column", scales)["tensors"]) == [
        scales
    ]


@pytest.mark.parametrize("name", ["torchao, file", "comfyui, old", "comfyui, metadata"])
def test_bare_codes_leaves_nothing_that_would_scale_them_again(name):
    stand_in = STAND_INS[name]
    run("requantize", stand_in.write(IN), "bare.safetensors", *FNUZ, "--bare-codes")
    run("dequantize", "bare.safetensors", "out.safetensors")
    found = f8.load("out.safetensors")[f"{LAYER}.{stand_in.codes}"]
    assert_values(found, stand_in.parts(LAYER)[0].astype("f4") + 0)


def test_load_model_warns_of_weights_that_were_only_cast():
    source = write_model(IN, {"a.weight": np.ones((2, 2), "fp8_e4m3fn")})
    with pytest.warns(UserWarning, match="No code reaches 64") as caught:
        assert f8.load_model(source)["a.weight"].dtype == f8.fp8_e4m3fn
    assert caught[0].filename == __file__


def test_quark_overrides_its_global_entry_by_glob():
    override = {"*o_proj": {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_tensor"}}}
    config = quark({"qscheme": "per_channel", "ch_axis": 0}, layer_quant_config=override)
    stand_in = replace(STAND_INS["quark, by row"], config=config)
    tensors = f8.load_model(stand_in.write(IN, {f"{LAYER}.weight_scale": ONE}))
    assert [tensors[f"{each}.weight"].block[0] for each in SHAPES] == [1, 1, 64, 1]


def test_config_json_wins_and_the_other_form_loses_its_description():
    source = STAND_INS["fbgemm"].write(IN)
    for path in STAND_INS["mistral"].write(Path("other")).iterdir():
        path.rename(source / path.name)
    assert run("inspect", source)["layout"] == "fbgemm"
    run("dequantize", source, "out")
    assert json.loads(Path("out/params.json").read_text()) == {"dim": 64}
    assert_has_weights(f8.load("out"), STAND_INS["fbgemm"])


def test_a_file_that_describes_itself_needs_no_folder_even_beside_a_config():
    source = STAND_INS["torchao, folder"].write(IN) / "model.safetensors"
    assert_has_weights(f8.load_model(source), STAND_INS["torchao, folder"])
    source = STAND_INS["quanto"].write(Path("other")) / "model.safetensors"
    assert_refused(source, "give its folder")


def test_the_old_comfyui_marker_covers_its_prefix_and_spares_cast_layers():
    stand_in, small = STAND_INS["comfyui, old"], np.full((2, 2, 3), 0.5, "fp8_e4m3fn")
    run("dequantize", stand_in.write(IN, {"model.conv.weight": small}), "a.safetensors")
    assert_values(f8.load("a.safetensors")["model.conv.weight"], small)
    run("requantize", "in.safetensors", "b.safetensors", *FNUZ)
    assert stored("b.safetensors").keys() == stored("in.safetensors").keys()
    assert_values(f8.load_model("b.safetensors")["model.conv.weight"], small)
    assert "as e4m3fn" in refusal(
        "requantize", "in.safetensors", "c.safetensors", "--format", "e5m2"
    )
    outside = {"text.fc.weight": small[0], "text.fc.scale_weight": ONE}
    assert_refused(stand_in.write(IN, outside), "text.fc.scale_weight")


@given(st.tuples(*[st.integers(1, 9)] * 3), st.tuples(*[st.integers(1, 5)] * 2), st.booleans())
def test_stacked_experts_each_have_their_own_blocks(shape, block, has_blocks):
    rng, name = np.random.default_rng(0), "mlp.experts.down_proj"
    block = block if has_blocks else shape[1:]
    codes = rng.uniform(-400, 400, shape).astype("fp8_e4m3fn")
    places = np.indices(shape) // np.reshape((1, *block), (3, 1, 1, 1))
    scales = rng.uniform(1, 2, places[:, -1, -1, -1] + 1).astype("f4")
    source = Path(f"in{len(list(Path().iterdir()))}")
    config = keyed("fp8", weight_block_size=block if has_blocks else None)
    write_model(source, {name: codes, f"{name}_scale_inv": scales}, config)
    run("dequantize", source, "out", "--force")
    assert list(f8.load("out")) == [name]
    assert_values(f8.load("out")[name], codes.astype("f4") * scales[tuple(places)])


def test_a_cache_scale_has_one_item_unless_the_config_says_otherwise():
    heads = {f"{ATTENTION}.k_scale": np.ones(4, "f4")}
    for name, is_kept in (("fine-grained", True), ("compressed-tensors, static", False)):
        rows = run("dequantize", STAND_INS[name].write(Path(name), heads), "out", "--force")
        assert (heads.keys() <= rows["tensors"].keys()) == is_kept


def test_our_own_scales_need_no_description_that_lies_beside_them():
    """Some files that were written with --bare-codes are like this."""
    qa = f8.quantize(np.eye(4), f8.fp8_e4m3fnuz)
    f8.save("ours.safetensors", {"a._weight_qdata": qa})
    metadata = header_of(Path("ours.safetensors"))["__metadata__"]
    metadata["a.weight"] = json.dumps({"_type": "Float8Tensor", "_data": {"block_size": [4, 4]}})
    tensors = {"a._weight_qdata": qa.codes, "a._weight_qdata_scale": qa.scales}
    source = write_safetensors(Path("in.safetensors"), tensors, metadata)
    with warnings.catch_warnings(action="error"):
        assert_values(f8.load_model(source)["a._weight_qdata"].dequantize(), np.eye(4))


def test_a_nested_key_may_repeat_the_first_but_not_contradict_it():
    stand_in = STAND_INS["fine-grained"]
    assert f8.load_model(replace(stand_in, config=BLOCKS | {"text_config": BLOCKS}).write(IN))
    other = replace(stand_in, config=BLOCKS | {"text_config": keyed("fp8")})
    assert_refused(other.write(Path("other")), "'text_config.quantization_config'")
