import json
import os
import re

import ml_dtypes
import numpy as np
import pytest

import fp8ufuncs as f8
from command import refusal, run, text
from files import LINEAR, OTHERS, contents, header_of, model_weights, write_model
from support import assert_codes, assert_values

E4M3 = f8.fp8_e4m3fn
INDEX = "model.safetensors.index.json"
FINE = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic"}


def compressed(*strategies, **changes):
    fixed = {"num_bits": 8, "type": "float", "symmetric": True, "dynamic": False}
    groups = {
        f"group_{index}": {"targets": ["Linear"], "weights": fixed | strategy}
        for index, strategy in enumerate(strategies)
    }
    settings = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    return settings | {"quantization_status": "compressed", "config_groups": groups} | changes


def blocks(*sizes):
    return {"strategy": "block", "block_structure": list(sizes)}


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model", model_weights())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize(
    ("flags", "settings", "scales", "block"),
    [
        ([], compressed({"strategy": "channel"}), {"_scale": [128, 1]}, (1, 256)),
        (["--scale", "tensor"], compressed({"strategy": "tensor"}), {"_scale": [1]}, (128, 256)),
        (["--scale", "block:96x96"], compressed(blocks(96, 96)), {"_scale": [2, 3]}, (96, 96)),
        (
            ["--layout", "fine-grained"],
            FINE | {"weight_block_size": [128, 128]},
            {"_scale_inv": [1, 2]},
            (128, 128),
        ),
    ],
)
def test_there_and_back(tmp_path, out, shards, flags, settings, scales, block):
    weights = model_weights(dtype=ml_dtypes.bfloat16)
    model = write_model(tmp_path / "model", weights, {"name": "é"}, shards)
    rows = run("quantize", model, out, *flags)["tensors"]
    assert [*sorted(name for name in rows if not rows[name]["kept"])] == sorted(LINEAR)
    assert {name: rows[name]["kept"] for name in OTHERS} == OTHERS
    written = config_of(out)["quantization_config"]
    left_alone = written.pop("ignore", None) or written.pop("modules_to_not_convert")
    if groups := written.get("config_groups"):  # test_servers.py checks the activations
        assert written.pop("dequantize") is True and groups["group_0"].pop("input_activations")
    assert written == settings
    assert {name.removesuffix(".weight") for name in OTHERS} <= {*left_alone}

    headers = {path.name: header_of(path) for path in out.glob("*.safetensors")}
    assert all(header.pop("__metadata__")["format"] == "pt" for header in headers.values())
    places = {name: shard for shard, header in headers.items() for name in header}
    [(suffix, shape)] = scales.items()
    assert places.keys() == {*weights, *(name + suffix for name in LINEAR)}
    assert headers[places[LINEAR[0]]][LINEAR[0] + suffix]["shape"] == shape
    if shards > 1:
        size = run("inspect", out)["total"]["bytes"]
        assert json.loads((out / INDEX).read_text()) == {
            "metadata": {"total_size": size},
            "weight_map": places,
        }

    run("dequantize", out, back := tmp_path / "back")
    assert config_of(back) == config_of(model)
    assert {path.name for path in back.iterdir()} == {path.name for path in model.iterdir()}
    plain = f8.load(back)
    assert plain.keys() == weights.keys()
    for name, array in weights.items():
        expected = f8.quantize(array, E4M3, block=block).dequantize() if name in LINEAR else array
        assert_codes(plain[name], expected)


def test_ignore_holds_under_other_prefixes_and_for_absent_heads(model, out):
    run("quantize", model, out, "--exclude", "model.layers.1.self_attn.q_proj")
    ignore = config_of(out)["quantization_config"]["ignore"]

    def ignored(name):
        return any(re.match(each[3:], name) for each in ignore if each.startswith("re:"))

    assert all(map(ignored, ["layers.1.self_attn.q_proj", "text.mixer", "score", "pooler.dense"]))
    assert not any(map(ignored, ["layers.0.self_attn.q_proj", "layers.1.mlp.gate_proj"]))


def test_include_can_declare_a_layer_linear(model, out):
    rows = run("quantize", model, out, "--include", "*.mixer", "--include", "*.layers.0.*")[
        "tensors"
    ]
    quantized = [name for name, row in rows.items() if not row["kept"]]
    assert quantized == [*LINEAR[:3], "model.layers.0.mixer.weight"]


def test_companions_are_copied_but_no_other_weights(model, out):
    copied = ["tokenizer.model", "merges.txt", "1_Pooling/config.json", "2_Dense/model.safetensors"]
    copied += ["3_Dense/pytorch_model.bin"]
    skipped = ["pytorch_model.bin", "pytorch_model.bin.index.json", "tf_model.h5", "x.GGUF"]
    skipped += ["consolidated.safetensors", "onnx/model.onnx", "onnx/config.json", ".git/config"]
    for name in (*copied, *skipped, "2_Dense/pytorch_model.bin"):
        (model / name).parent.mkdir(exist_ok=True)
        (model / name).write_text(name)
    assert "onnx, pytorch_model.bin" in text("quantize", model, out)
    found = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    assert found == {*copied, "config.json", "model.safetensors"}
    assert all((out / name).read_text() == name for name in copied)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_cache_of_links_with_a_config_from_windows(tmp_path, out, encoding):
    model = write_model(tmp_path / "blobs", model_weights(), shards=2)
    (model / "vocab.txt").write_text("é", "utf-8")
    run("quantize", model, expected := tmp_path / "expected")
    config = json.dumps(config_of(model), indent=2)
    (model / "config.json").write_text(config, encoding, newline="\r\n")
    (snapshot := tmp_path / "snapshot").mkdir()
    for index, path in enumerate([*model.iterdir()]):
        (snapshot / path.name).symlink_to(f"../blobs/{path.rename(model / str(index)).name}")
    run("quantize", snapshot, out)
    assert not any(path.is_symlink() for path in out.iterdir())
    assert sorted(contents(out).values()) == sorted(contents(expected).values())


def test_a_folder_is_replaced_whole_and_only_by_force(model, out):
    out.mkdir()
    run("quantize", model, out)
    (out / "stale.safetensors").touch()
    assert "already exists" in refusal("quantize", model, out)
    run("quantize", model, out, "--force")
    assert sorted(path.name for path in out.iterdir()) == ["config.json", "model.safetensors"]
    assert sorted(out.parent.iterdir()) == [model, out]


def test_a_quantized_model_passes_through_or_changes_format(tmp_path, model, out):
    run("quantize", model, out, "--layout", "fine-grained")
    again = tmp_path / "again"
    assert "6 already quantized" in text("quantize", out, again)
    assert sorted(contents(again).values()) == sorted(contents(out).values())
    assert "is already quantized" in refusal("quantize", out, again, "--scale", "row", "--force")
    assert "would misread e5m2" in refusal("requantize", out, again, "--format", "e5m2", "--force")
    assert "your own kernels" in text("requantize", out, again, "--format", "e4m3fnuz", "--force")
    assert f8.load(again)[LINEAR[0]].codes.dtype == f8.fp8_e4m3fnuz
    assert run("compare", out, again)["total"]["max_error"] == 0


@pytest.mark.parametrize(
    ("flags", "config", "extra", "cause"),
    [
        (["--format", "e5m2"], {}, {}, "would misread e5m2 weights: use --format e4m3fn"),
        (["--format", "e4m3fnuz"], {}, {}, "or requantize that"),
        (["--layout", "gpt-oss"], {}, {}, "use --format mxfp4, or leave out --layout"),
        (["--scale", "mx"], {}, {}, "loaders need --scale row"),
        (["--scale", "none"], {}, {}, "loaders need --scale row"),
        (["--layout", "fine-grained", "--scale", "row"], {}, {}, "needs blocks"),
        (
            ["--layout", "fine-grained"],
            {},
            {LINEAR[0]: np.ones((192, 128), "f4")},
            "use --layout compressed-tensors",
        ),
        (["--include", "*embed*"], {}, {}, "only what is kept (embedding)"),
        (
            ["--exclude", "*.experts.1.*"],
            {},
            {"model.layers.0.mlp.experts.1.w1.weight": np.ones((2, 2), "f4")},
            "all of them or none",
        ),
        (["--exclude", "*"], {}, {}, "no linear layer is left"),
        (["--exclude", "*.q_proj"], {"model_type": "vit"}, {}, "renames the layers of vit"),
        (["--include", "*.q_proj"], {"encoder": {"model_type": "swin"}}, {}, "layers of swin"),
        ([], {"model_type": "gpt2"}, {}, "Conv1D"),
        ([], {"decoder": {"model_type": "gpt2"}}, {}, "Conv1D"),
        ([], {"model_type": "exaone"}, {}, "Use --layout fine-grained"),
        ([], {"model_type": "nomic_bert"}, {}, "for storage alone"),
        ([], {"quantization_config": {"quant_method": "gptq"}}, {}, "quantized with 'gptq'"),
        ([], {}, {LINEAR[0]: np.ones((2, 2), E4M3)}, "does not say how it was quantized"),
        ([], {}, {LINEAR[0] + "_scale": np.ones(1, "f4")}, "which is taken"),
    ],
)
def test_what_a_loader_would_misread_is_refused(tmp_path, out, flags, config, extra, cause):
    model = write_model(tmp_path / "model", model_weights() | extra, config, shards=5)
    error = refusal("quantize", model, out, *flags)
    assert cause in error
    assert str(model) in error
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    ("settings", "suffix", "block", "shape", "scale_dtype"),
    [
        (FINE | {"weight_block_size": [128, 128]}, "_scale_inv", (128, 128), (2, 2), np.float32),
        (FINE | {"weight_block_size": [1, 32]}, "_scale_inv", (1, 32), (192, 5), f8.fp8_e8m0fnu),
        (FINE, "_scale", (192, 130), (), np.float32),
        (compressed({"strategy": "tensor"}), "_scale", (192, 130), (1,), ml_dtypes.bfloat16),
        (compressed({"strategy": "channel"}), "_scale", (1, 130), (192, 1), np.float16),
        (compressed({"strategy": "group", "group_size": 65}), "_scale", (1, 65), (192, 2), "f4"),
        (compressed({"strategy": "channel"}, blocks(100, 99)), "_scale", (100, 99), (2, 2), "f4"),
    ],
)
def test_models_that_others_quantized(
    tmp_path, out, rng, shards, settings, suffix, block, shape, scale_dtype
):
    qa = f8.quantize(rng.standard_normal((192, 130)), E4M3, block=block, scale_dtype=scale_dtype)
    tensors = {"a.weight": qa.codes, f"a.weight{suffix}": qa.scales.reshape(shape)}
    tensors["a.input_scale"] = np.ones((), "f4")
    model = write_model(tmp_path / "model", tensors, {"quantization_config": settings}, shards)
    loaded = f8.load(model)
    assert (list(loaded), loaded["a.weight"].block) == (["a.weight", "a.input_scale"], block)
    assert_values(loaded["a.weight"].dequantize(), qa.dequantize())
    assert "Dropped 1 scale" in text("dequantize", model, out)
    assert list(f8.load(out)) == ["a.weight"]
    assert_values(f8.load(out)["a.weight"], qa.dequantize())


@pytest.mark.parametrize(
    ("settings", "suffixes", "cause"),
    [
        (compressed(blocks(4, 4)), [], "has no scales"),
        (compressed(blocks(4, 4)), ["_scale", "_scale_inv"], "two sets of scales"),
        (compressed(blocks(2, 2)), ["_scale"], "does not fit blocks of (2, 2)"),
        (compressed(blocks(4, 4), blocks(5, 5)), ["_scale"], "several of its blocks"),
        (compressed(blocks(4, 4) | {"symmetric": False}), ["_scale"], "not symmetric fp8"),
        (compressed(blocks(4, 4) | {"type": "int"}), ["_scale"], "not symmetric fp8"),
        (compressed(blocks(4, 4), transform_config={"a": 1}), ["_scale"], "rotated"),
        (FINE | {"weight_block_size": [0, 4]}, ["_scale_inv"], "does not describe an fp8 layout"),
        ("fp8", ["_scale"], "does not describe an fp8 layout"),
    ],
)
def test_scales_are_never_guessed(tmp_path, settings, suffixes, cause):
    tensors = {"w": np.ones((8, 8), E4M3)} | {
        f"w{each}": np.ones((2, 2), "f4") for each in suffixes
    }
    model = write_model(tmp_path / "model", tensors, {"quantization_config": settings})
    with pytest.raises(f8.FileFormatError, match=re.escape(cause)):
        f8.load(model)


def test_the_advice_on_a_contradiction_is_in_the_error_but_not_in_the_note(tmp_path, out):
    config = {"compression_config": {"quant_method": "fbgemm_fp8"}}
    model = write_model(tmp_path / "model", {"a.weight": np.ones((2, 2), "f4")}, config)
    cause = "describes the fbgemm layout, but no tensor is an fp8 weight with scales."
    error = refusal("dequantize", model, out)
    assert cause in error and "fetch the whole model again" in error
    assert run("inspect", model)["total"]["notes"] == [
        f"{model / 'config.json'}: {cause} So the values may not be the real ones."
    ]


def test_dequantize_keeps_parameters_that_are_called_scales(tmp_path, out):
    learned = {"attention.k_scale": np.ones(3, "f4"), "mixer.input_scale": np.ones(3, "f4")}
    run("quantize", write_model(tmp_path / "model", model_weights() | learned), out)
    assert run("dequantize", out, tmp_path / "back")["tensors"].keys() >= learned.keys()


def test_a_model_is_never_taken_for_a_dataset(tmp_path, model, out):
    assert f"has a model in {model}" in refusal("quantize", tmp_path, out)
    (model / "model.safetensors").rename(model / "diffusion_pytorch_model.safetensors")
    assert "not transformers'" in refusal("quantize", model, out)


SHARD = "model-00001-of-00002.safetensors"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (SHARD, None, f"{SHARD}: is missing"),
        (SHARD, "version https://git-lfs.github.com/spec/v1", f"{SHARD}: is a Git LFS pointer"),
        (SHARD, None, "lists this shard: fetch or copy the whole model again"),
        (INDEX, None, "has neither model.safetensors nor"),
        (INDEX, {"weight_map": {"a": 1}}, "needs a weight_map"),
        (INDEX, {"weight_map": {"a": SHARD}}, f"{SHARD}: lacks 'a'"),
        *[
            (INDEX, {"weight_map": {"a": shard}}, "leaves the folder")
            for shard in (f"../model/{SHARD}", f"/{SHARD}", f"..\\{SHARD}", "..", "C:x")
        ],
        ("config.json", "{", "config.json: its text is not valid JSON"),
    ],
)
def test_broken_folders(tmp_path, out, name, content, cause):
    model = write_model(tmp_path / "model", model_weights((2, 2)), shards=2)
    (model / name).unlink()
    if content:
        (model / name).write_text(content if isinstance(content, str) else json.dumps(content))
    assert cause in refusal("quantize", model, out)
    assert not out.exists()
