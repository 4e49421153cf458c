"""Codes that others wrote are read right or refused, in layouts that nobody has listed too."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fp8ufuncs as f8
from command import refusal, run
from files import contents, header_of, write_model, write_safetensors
from stand_ins import text_tensor
from support import assert_codes, assert_values

E4M3 = f8.fp8_e4m3fn
SCALED = np.array([[448, -224, 1, 0]] * 4, E4M3)
CAST = np.array([[0.5, -60, 1, np.nan]] * 4, E4M3)
ONE, ROWS = np.float32([0.002]), np.full((4, 1), 0.002, np.float32)
PACKED = np.ones((4, 2), np.uint8)
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic"}
NEW = {"quant_method": "new_fp8"}
PAIR = {"a.weight": SCALED, "a.weight_scale": ONE}
WEIGHTS = {"type": "float", "num_bits": 8, "strategy": "tensor"}
SHARD = "model-00001-of-00002.safetensors"
WORDS = st.text("cdqs_0", min_size=1, max_size=4)
COMMANDS = [["dequantize"], ["requantize", "--format", "e4m3fnuz"]]

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def model(tensors, config=None, shards=1, **side_files):
    write_model(Path("in"), tensors, config, shards)
    return with_files("in", **side_files)


def with_files(source, **side_files):
    for name, value in side_files.items():
        Path("in", f"{name}.json").write_text(json.dumps(value))
    return source


def file(tensors, metadata=None, name="x.safetensors", **side_files):
    Path("in").mkdir(exist_ok=True)
    return with_files(str(write_safetensors(Path("in", name), tensors, metadata)), **side_files)


def folder(*arguments, **side_files):
    return str(Path(file(*arguments, **side_files)).parent)


def known(tensors=PAIR, **settings):
    return model(tensors, {"quantization_config": FP8 | settings})


def compressed(weights=(), **settings):
    groups = {"g": {"weights": WEIGHTS | dict(weights)}}
    return known(quant_method="compressed-tensors", config_groups=groups, **settings)


def refusals(source, *flags):
    before = contents(Path())
    out = "new" if source == "in" else "new.safetensors"
    found = [refusal(command, source, out, *words, *flags) for command, *words in COMMANDS]
    assert contents(Path()) == before and found[0] == found[1]
    return found[0]


def dequantized(source, *flags):
    notes = run("dequantize", source, "out.safetensors", "--force", *flags)["total"]["notes"]
    return f8.load("out.safetensors"), " ".join(notes)


# Each makes a source from some codes, and comes with what its refusal must name.
DESCRIBED = {
    "mistral": (
        lambda q: folder(
            {"a.weight": q, "a.qscale_weight": ONE},
            name="consolidated.safetensors",
            params={"dim": 4, "quantization": {"qformat_weight": "fp4"}},
        ),
        "params.json",
    ),
    "torchao": (
        lambda q: file(
            {"a._weight_qdata": q, "a._weight_scale": ROWS},
            {"a.weight": json.dumps({"_type": "Float8Tensor"})},
        ),
        "metadata key 'a.weight'",
    ),
    "quanto": (
        lambda q: model(
            {"a.weight._data": q, "a.weight._scale": ROWS, "a.input_scale": ONE},
            quanto_qmap={"a": {"weights": "qfloat6"}},
        ),
        "quanto_qmap.json",
    ),
    "modelopt": (
        lambda q: model(
            {"a.weight": q, "a.weight_scale": ONE},
            hf_quant_config={"quantization": {"quant_algo": "FP6"}},
        ),
        "hf_quant_config.json",
    ),
    "old comfyui": (lambda q: file({"m.scaled_fp8": q[0, :0], "n.a.weight": q}), "comfyui layout"),
    "new comfyui": (
        lambda q: file({"a.weight": q, "a.comfy_quant": text_tensor({"format": "mxfp8"})}),
        "'a.comfy_quant'",
    ),
    "comfyui's metadata": (
        lambda q: file({"a.weight": q}, {"_quantization_metadata": "{}"}),
        "'_quantization_metadata'",
    ),
    "a nested config": (
        lambda q: model({"a.weight": q}, {"text_config": {"quantization_config": NEW}}),
        "'new_fp8'",
    ),
    "the old key": (
        lambda q: model({"a.weight": q}, {"compression_config": NEW}),
        "'new_fp8'",
    ),
    "a new key": (lambda q: model({"a.weight": q}, {"weightQuant": {"a": 2}}), "'weightQuant'"),
    "a scale in metadata": (lambda q: file({"a.weight": q}, {"a.gain": "0.1"}), "'a.gain'"),
    "a file beside a config": (
        lambda q: file({"w": q}, config={"quantization_config": FP8}),
        "'quantization_config' of config.json",
    ),
    "a file beside a side file": (
        lambda q: file({"a.weight": q}, new_quant_map={"a": 1}),
        "new_quant_map.json",
    ),
}
UNDESCRIBED = {
    "a companion": (lambda q: file({"a.weight": q, "a.gain": ONE}), "'a.gain'"),
    "a longer name": (lambda q: file({"emb": q, "emb_step": ROWS}), "'emb_step'"),
    "a sublayer": (lambda q: file({"a.weight": q, "a.observer.amax": ONE}), "'a.observer.amax'"),
    "another format": (lambda q: file({"a.weight": q, "a.s": ROWS.astype("fp8_e5m2")}), "'a.s'"),
    "a scale's name": (lambda q: file({"a.weight": q, "a.qscale_weight": q[0]}), "qscale_weight"),
    "a second scale": (lambda q: file({"a.weight": q, "a.weight_scale_2": q[0]}), "scale_2"),
    "one layer": (lambda q: file({"weight": q, "scale": ONE}), "'scale'"),
    "another shard": (lambda q: model({"a.weight": q, "a.gain": ONE}, shards=2), "'a.gain'"),
    "a model": (lambda q: model({"a.weight": q}), "'a.weight'"),
    "diffusers": (lambda q: folder({"a.weight": q}, config={"_class_name": "U"}), "'a.weight'"),
    "a shard": (lambda q: file({"a.weight": q}, name=SHARD), "give its folder"),
    "an indexed file": (
        lambda q: file({"w": q}, **{"x.safetensors.index": {"weight_map": {"w": "x.safetensors"}}}),
        "give its folder",
    ),
}


def cases(table):
    return pytest.mark.parametrize(("make", "named"), table.values(), ids=list(table))


@cases(DESCRIBED)
@pytest.mark.parametrize("codes", [SCALED, CAST], ids=["scaled", "small"])
def test_a_description_that_is_not_known_is_refused(make, named, codes):
    source = make(codes)
    assert named in refusals(source)
    assert named in refusal("quantize", source, "out" if Path(source).is_dir() else "out.zarr")
    assert named in refusal("compare", source, source)
    assert named in " ".join(run("inspect", source)["total"]["notes"])
    with pytest.warns(UserWarning, match="given unscaled") as caught:
        tensors = f8.load(source)
    assert caught[0].filename == __file__
    assert {type(each) for each in tensors.values()} == {np.ndarray}


@cases(UNDESCRIBED)
def test_codes_that_fill_their_range_need_an_explanation(make, named):
    source = make(SCALED)
    error = refusals(source)
    assert named in error and "--bare-codes" in error
    assert f8.load(source)  # with no warning, as nothing describes it
    assert run("compare", source, source)["total"]["notes"]


@cases(UNDESCRIBED)
def test_weights_that_were_only_cast_convert_with_a_note(make, named):
    tensors, notes = dequantized(make(CAST))
    assert_values(next(iter(tensors.values())), CAST)
    assert "No code reaches 64" in notes


@pytest.mark.parametrize(("peak", "is_refused"), [(60, False), (64, True), (-64, True)])
def test_one_code_in_the_last_piece_decides(small_pieces, peak, is_refused):
    last = np.ones((30, 30), E4M3)
    last[-1, -1] = peak
    source = model({"a.weight": CAST, "b.weight": last})
    assert "--bare-codes" in refusals(source) if is_refused else dequantized(source)


@cases(DESCRIBED | UNDESCRIBED)
def test_bare_codes_overrides_every_rule(make, named):
    source = make(SCALED)
    with warnings.catch_warnings(action="ignore"):
        before = f8.load(source)
    after, _ = dequantized(source, "--bare-codes")
    assert run("requantize", source, "r.zarr", "--format", "e4m3fnuz", "--bare-codes")
    assert after.keys() == before.keys()
    for name, tensor in before.items():
        assert_values(after[name], tensor)


def test_bare_codes_passes_over_a_known_config_but_not_our_metadata():
    run("dequantize", known(), "out", "--bare-codes")
    assert_values(f8.load("out")["a.weight"], SCALED)
    assert "quantization_config" not in Path("out/config.json").read_text()
    run(
        "requantize",
        "in/model.safetensors",
        "r.safetensors",
        "--format",
        "e4m3fnuz",
        "--bare-codes",
    )
    assert_values(f8.load("r.safetensors")["a.weight"].dequantize(), SCALED)
    assert_values(dequantized("r.safetensors", "--bare-codes")[0]["a.weight"], SCALED)


@given(
    st.lists(WORDS.map("{}.".format), max_size=3).map("".join),
    st.builds(str.format, st.sampled_from(["weight", "{}weight", "weight{}", "weight.{}"]), WORDS),
    st.lists(WORDS, min_size=1, max_size=2).map(".".join),
    st.sampled_from([ONE, ROWS, PACKED, np.ones((4, 1), f8.fp8_e8m0fnu)]),
)
def test_any_layout_that_keeps_scales_in_the_layer_is_refused(layer, codes, other, scales):
    source = file({layer + codes: SCALED, layer + other: scales})
    assert repr(layer + other) in refusals(source)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: known(PAIR | {"a.pre_quant_scale": ONE}), "'a.pre_quant_scale'"),
        (lambda: known(PAIR | {"b.weight": PACKED.view("i1"), "b.scale": ONE}), "'b.weight'"),
        (lambda: known(PAIR | {"e.up": PACKED, "e.up_scale_inv": ONE}), "'e.up'"),
        (lambda: known({"b.weight_packed": PACKED.astype("i4"), "b.weight_scale": ONE}), "packed"),
        (lambda: known(PAIR | {"a.weight": SCALED.astype("f4")}), "float32 and not fp8"),
        (lambda: known(output_axis=1), "'output_axis'"),
        (lambda: known(fmt="e2m1"), "'fmt'"),
        (lambda: known(scale_fmt="ue4m3"), "'scale_fmt'"),
        (lambda: known(quant_algo="FP8_NEW"), "'quant_algo'"),
        (lambda: known(hadamard=True), "'hadamard'"),
        (lambda: compressed(format="pack-quantized"), "'format'"),
        (lambda: compressed({"axis": 0}), "'config_groups.g.weights.axis'"),
        (lambda: known(quant_method="new_fp8"), "quant_method"),
        (lambda: known({"a.weight": SCALED, "a.scale": ONE}), "'a.weight_scale'"),
    ],
)
def test_a_known_layout_with_more_to_it_is_refused(make, named):
    source = make()
    assert named in refusals(source)
    assert named in refusal("quantize", source, "out")


def test_load_warns_of_a_setting_that_may_change_the_pairing():
    with pytest.warns(UserWarning, match="'fmt'"):
        assert type(f8.load(known(fmt="e2m1"))["a.weight"]) is f8.QuantizedArray


def test_what_a_known_layout_explains():
    extras = {"a.input_scale": ONE, "a.weight_zero_point": PACKED, "a.bias": ONE, "k_scale": ONE}
    settings = {"fmt": "e4m3", "ignored_layers": ["b"], "kv_cache_scheme": {"type": "float"}}
    source = known(PAIR | extras, **settings, version="1", new_flag=False)
    tensors, _ = dequantized(with_files(source, hf_quant_config={"quantization": {"a": 1}}))
    assert list(tensors) == ["a.weight", "a.bias"]
    assert_values(tensors["a.weight"], SCALED.astype("f4") * ONE)
    run("quantize", source, "copy")
    copied = header_of(Path("copy/model.safetensors"))
    assert {name: copied[name]["shape"] for name in copied.keys() - {"__metadata__"}} == {
        name: list(each.shape) for name, each in (PAIR | extras).items()
    }
    assert Path("copy/hf_quant_config.json").exists()


def test_packed_codes_are_refused_however_small_their_scales_are():
    source = file({"a.weight": PACKED, "a.weight_scale": CAST, "a.weight_scale_2": ONE})
    assert "'a.weight' is uint8" in refusals(source)
    assert "'a.weight' is uint8" in refusals(source, "--column", "a.weight_scale")


def test_the_rules_see_what_column_leaves_out_but_object_only_for_what_it_picks():
    source = file({"a.weight": SCALED, "a.gain": ONE, "b.weight": SCALED})
    assert "'a.gain'" in refusals(source, "--column", "a.weight")
    assert_values(dequantized(source, "--column", "b.weight")[0]["b.weight"], SCALED)
    source = file({"a.weight": SCALED, "ids": ROWS}, {"quantization": "new"})
    assert run("quantize", source, "q.npy", "--column", "ids")


@pytest.mark.parametrize(
    "make",
    [
        lambda: file({"emb": SCALED, "scores": ROWS, "embedded": ROWS}),
        lambda: file({"a.weight": SCALED, "a.bias": ONE, "a.norm.weight": ONE, "a.norm.mean": ONE}),
        lambda: file({"a.weight": SCALED, "a.position": SCALED, "q_norm.scale": ONE}),
        lambda: file({"a.weight": SCALED}, {"quantized_by": "me", "ss_loss_weight": "1"}),
        lambda: file({"a.weight": SCALED}, config={"model_type": "vae", "use_quant_conv": True}),
        lambda: file({"a.weight": SCALED}, quantiles={"a": 1}, quantize={"tensors": 1, "total": 1}),
        lambda: file({"emb": SCALED}, quantization_report={"a": 1}),
        lambda: folder({"emb": SCALED}, config={"num_quantizers": 8}),
    ],
)
def test_fp8_with_no_scales_still_converts(make):
    tensors, notes = dequantized(source := make())
    assert_values(next(iter(tensors.values())), SCALED)
    assert "No code reaches" not in notes and f8.load(source)


def test_one_file_beside_a_description_is_refused_with_the_way_out():
    assert "give its folder" in refusals(f"{known()}/model.safetensors")


def test_our_own_files_are_spared():
    qa = f8.quantize(np.eye(4), E4M3)
    source = file({}, name=SHARD, config={"quantization_config": FP8})
    f8.save(source, {"a.weight": qa, "a.gain": ONE})
    assert_values(dequantized(source)[0]["a.weight"], np.eye(4))
    assert run("quantize", source, "again.safetensors") and f8.load(source)


@pytest.mark.parametrize("out", ["out.safetensors", "out.zarr"])
def test_quantize_leaves_companions_and_cache_scales_alone(out):
    kept = {"a.weight": SCALED, "a.gain": ROWS, "attn.k_scale": ONE, "b.scales": ROWS}
    source = file(kept | {"b.qweight": PACKED.astype("i4"), "c.weight": ROWS, "c.v_scale": ROWS})
    rows = run("quantize", source, out)["tensors"]
    assert [name for name in rows if not rows[name]["kept"]] == ["c.weight", "c.v_scale"]
    for name, tensor in kept.items():
        assert_codes(f8.load(out)[name], tensor)
    assert "'a.gain'" in refusals(out)


def test_quantize_leaves_alone_the_scales_of_codes_in_another_shard():
    tensors = {"a.weight_scale": ROWS, "b.weight": ROWS}
    source = file(tensors, name=SHARD, config={"quantization_config": FP8})
    rows = run("quantize", source, "out.safetensors")["tensors"]
    assert [name for name in rows if not rows[name]["kept"]] == ["b.weight"]


def test_quantize_refuses_a_model_whose_fp8_tensors_it_could_not_read_back():
    source = model({"fc1.weight": np.ones((4, 4), "f4"), "experts.down_proj": CAST})
    assert "'experts.down_proj'" in refusal("quantize", source, "out")


def test_fp8_scales_of_stacked_integer_codes_are_not_taken_for_values():
    assert "'e.up' " in refusals(file({"e.up": PACKED, "e.up_scale": CAST})).replace(",", " ")


def test_plain_weights_with_unused_scales_still_convert():
    source = compressed(format="dense")
    file({"a.weight": CAST.astype("f4"), "a.weight_scale": ONE}, name="model.safetensors")
    assert list(dequantized(source)[0]) == ["a.weight"]


def test_a_side_file_that_is_not_valid_json_still_counts():
    source = model({"a.weight": CAST})
    Path("in/hf_quant_config.json").write_text('{"quant_algo": "FP8",}')
    assert "hf_quant_config.json" in refusals(source)


def test_no_description_outlives_what_it_describes():
    source = model(PAIR, {"quantization_config": FP8, "text_config": {"quantization_config": FP8}})
    run("dequantize", source, "plain")
    run("requantize", source, "bare", "--format", "e4m3fnuz", "--bare-codes")
    assert all("quant" not in Path(name, "config.json").read_text() for name in ("plain", "bare"))
    assert "'a.weight_scale'" in refusal("dequantize", "bare", "out")


def test_quantize_says_when_it_copies_codes_without_their_companions():
    source = file({"a.weight": SCALED, "a.gain": ONE})
    notes = run("quantize", source, "codes.npy", "--column", "a.weight")["total"]["notes"]
    assert "'a.gain'" in notes[0]


@pytest.mark.parametrize("group", ["", "graph/"])
def test_a_datasets_integer_weights_are_no_codes(group):
    weights = {f"{group}weight_mask": PACKED, f"{group}edge_weight": PACKED.astype("i8")}
    np.savez("in.npz", **weights, **{f"{group}features": ROWS})
    assert not run("quantize", "in.npz", "q.safetensors")["tensors"][f"{group}features"]["kept"]
    assert run("compare", "in.npz", "q.safetensors") and dequantized("q.safetensors")
