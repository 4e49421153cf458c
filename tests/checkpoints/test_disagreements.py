"""A description that is not known in full, or that the tensors contradict, is refused."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fp8ufuncs as f8
from checks import assert_has_weights, assert_refused
from command import refusal, run
from stand_ins import (
    ATTENTION,
    QMAP,
    ROW,
    STAND_INS,
    keyed,
    quark,
    stored,
    text_tensor,
    torchao_records,
)

IN, LAYER, ONE = Path("in"), f"{ATTENTION}.o_proj", np.ones(1, "f4")

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.fixture(params=STAND_INS)
def stand_in(request):
    return STAND_INS[request.param]


@pytest.mark.parametrize("fault", ["wrong shape", "no scales", "integer scales", "one more tensor"])
def test_tensors_that_disagree_with_the_description(stand_in, fault):
    name = f"{LAYER}.{stand_in.scales}"
    scales = stand_in.tensors()[name]
    changes, named = {
        "wrong shape": ({name: np.resize(scales, (3, 5))}, f"{name!r} has the shape (3, 5)"),
        "no scales": ({name: None}, LAYER),
        "integer scales": ({name: np.ones(scales.shape, "i4")}, "int32"),
        "one more tensor": ({f"{LAYER}.pre_quant_scale": ONE}, "pre_quant_scale"),
    }[fault]
    assert_refused(stand_in.write(IN, changes), named)


def test_scales_of_a_weight_that_is_not_fp8(stand_in):
    name = f"{LAYER}.{stand_in.codes}"
    source = stand_in.write(IN, {name: stand_in.tensors()[name].astype("f4")})
    if stand_in.scales == "scale":  # beside no codes, that is a parameter
        assert f"{LAYER}.scale" in run("dequantize", source, "out")["tensors"]
    else:
        assert_refused(source, LAYER)


def changed(name, **changes):
    return replace(STAND_INS[name], **changes)


def with_record(**record):
    records = torchao_records(ROW) | {f"{LAYER}.weight": json.dumps(record)}
    return changed("torchao, file", block=ROW, metadata=records)


def with_marker(marker):
    stand_in = STAND_INS["comfyui, markers"]
    return replace(stand_in, markers=stand_in.markers | {f"{LAYER}.comfy_quant": marker})


def with_qmap(**entry):
    return changed("quanto", side_files={"quanto_qmap.json": QMAP | {LAYER: entry}})


def with_groups(size=32, **weights):
    groups = {"group_0": {"weights": weights}}
    settings = keyed("modelopt", quant_algo="FP8_PB_WO", group_size=size, config_groups=groups)
    return changed("modelopt, by block", config=settings)


BY_COLUMN = {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 1}
BY_ROW = {"qscheme": "per_channel", "ch_axis": 0}
UNKNOWN = {
    "NVFP4_AWQ": changed("modelopt, by row", config=keyed("modelopt", quant_algo="NVFP4_AWQ")),
    "W4A8": changed(
        "modelopt, side file",
        side_files={"hf_quant_config.json": {"quantization": {"quant_algo": "W4A8"}}},
    ),
    "'rotation'": changed(
        "modelopt, side file",
        side_files={"hf_quant_config.json": {"quantization": {"quant_algo": "FP8", "rotation": 1}}},
    ),
    "are not fp8": with_groups(num_bits=4, type="int"),
    "one size, not [32, 48, 48]": with_groups(block_structure=[48, 48]),
    "'ch_axis': 1": changed(
        "quark, by row", config=quark(BY_ROW, layer_quant_config={"*o_proj": {"weight": BY_COLUMN}})
    ),
    "'fake_quantized'": changed(
        "quark, by row", config=quark(BY_ROW, export={"weight_format": "fake_quantized"})
    ),
    "'algo_config'": changed("quark, by row", config=quark(BY_ROW, algo_config=[{"name": "awq"}])),
    "'fp8_e5m2'": changed(
        "mistral", side_files={"params.json": {"quantization": {"qformat_weight": "fp8_e5m2"}}}
    ),
    "'Int4Tensor'": with_record(_type="Int4Tensor"),
    "'transposed'": with_record(
        _type="Float8Tensor", _data={"block_size": [1, 64], "transposed": True}
    ),
    "'qint4'": with_qmap(weights="qint4"),
    "is e5m2, but it is e4m3fn": with_qmap(weights="qfloat8_e5m2"),
    "'mxfp8'": with_marker(text_tensor({"format": "mxfp8"})),
    "not valid JSON": with_marker(np.zeros(3, "u1")),
    "uint8": changed("fine-grained", scale_type="uint8"),
    "powers of two": changed("modelopt, MXFP8", scale_type="float32"),
    "does not fit": changed("fbgemm", block=(None, 1)),
    "new_quant_map.json": changed(
        "quanto", side_files={"quanto_qmap.json": QMAP, "new_quant_map.json": {"a": 1}}
    ),
    "'quant_extra'": changed("comfyui, old", metadata={"quant_extra": "rotated"}),
}


@pytest.mark.parametrize("named", UNKNOWN)
def test_what_is_not_known_in_full_is_refused(named):
    assert_refused(UNKNOWN[named].write(IN), named)


def test_a_refusal_has_advice_that_the_note_of_inspect_leaves_out():
    source = UNKNOWN["not valid JSON"].write(IN)
    error = refusal("dequantize", source, "out.safetensors")
    seen, advice = error.removeprefix("fp8ufuncs: ").split(". ", 1)
    assert advice.startswith("Convert it with the library that wrote it")
    [note] = run("inspect", source)["total"]["notes"]
    assert note == f"{seen}. So the values may not be the real ones."
    source = UNKNOWN["does not fit"].write(Path("other"))
    assert "disagree: fetch the whole model again" in refusal("dequantize", source, "out")
    (source / "config.json").write_text("{")
    assert ". Correct the file, or download or copy it again" in refusal("inspect", source)


def test_modelopts_groups_may_give_the_size_of_its_blocks():
    stand_in = with_groups(None, group_size=32)
    assert_has_weights(f8.load_model(stand_in.write(IN)), stand_in)


def test_codes_that_the_description_leaves_out(stand_in):
    codes = {f"unlisted.{stand_in.codes}": np.full((2, 2), 64, stand_in.format)}
    assert_refused(stand_in.write(IN, codes), "unlisted")


@pytest.mark.parametrize("name", ["compressed-tensors, static", "quark, by row"])
def test_an_fp8_zero_point_must_be_zero(name):
    stand_in, point = STAND_INS[name], f"{LAYER}.weight_zero_point"
    run("dequantize", stand_in.write(Path("a"), {point: np.zeros((64, 1), "fp8_e4m3fn")}), "b")
    assert point not in stored("b")
    assert_refused(stand_in.write(IN, {point: np.ones(1, "fp8_e4m3fn")}), "is not zero")


def test_load_refuses_in_a_new_layout_what_load_model_does():
    source = STAND_INS["modelopt, by row"].write(IN, {f"{LAYER}.pre_quant_scale": ONE})
    with pytest.raises(f8.FileFormatError, match="pre_quant_scale"):
        f8.load(source)
