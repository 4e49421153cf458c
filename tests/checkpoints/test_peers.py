"""torch, the safetensors library and transformers, as the other side."""

import importlib

import ml_dtypes
import numpy as np
import pytest

import fp8ufuncs as f8
from command import run
from fp8ufuncs._checkpoints.model_types import RENAMED_LAYERS
from producers import as_numpy
from renamed_types import renamed_types
from support import assert_codes

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]

MINILM, SMOLLM = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"]
FINE = ["--layout", "fine-grained"]


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def transformers():
    return importlib.import_module("transformers")


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("wide", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("block", [(256, 384), (1, 384), (128, 128)])
def test_the_torch_recipe(target, torch, rng, suffix, wide, block):
    x = torch.from_numpy(rng.standard_t(3, (256, 384))).to(getattr(torch, wide))
    dtype = getattr(torch, f"float8_{suffix}")
    largest = torch.finfo(dtype).max
    tiles = x.float().reshape(256 // block[0], block[0], 384 // block[1], block[1])
    scales = tiles.abs().amax((1, 3), keepdim=True) / largest
    codes = (tiles / scales).clamp(-largest, largest).to(dtype).reshape(x.shape)
    qa = f8.quantize(as_numpy(x), f"fp8_{suffix}", block=block)
    assert_codes(qa.scales, as_numpy(scales[:, 0, :, 0]))
    assert_codes(qa.codes, as_numpy(codes))


def test_safetensors_reads_our_files_and_we_read_its(tmp_path, rng):
    from safetensors.torch import load_file, save_file

    x = rng.uniform(1, 9, (5, 70))
    dtypes = [*"?bBhHiIlLefdF", ml_dtypes.bfloat16, *(f"fp8_{each}" for each in FORMATS)]
    plain = {str(dtype): x.astype(dtype).T for dtype in dtypes} | {"0-d": np.array(2.0)}
    mx = f8.quantize(x, f8.fp8_e3m4, block=32, scale_dtype=f8.fp8_e8m0fnu)
    f8.save(ours := tmp_path / "ours.safetensors", plain | {"mx": mx, "empty": x[:0]})
    tensors = load_file(ours)
    save_file(tensors, theirs := tmp_path / "theirs.safetensors")
    loaded = f8.load(theirs)
    assert loaded["empty"].shape == tensors["empty"].shape == (0, 70)
    for name, expected in (plain | {"mx": mx.codes.view(np.uint8), "mx_scale": mx.scales}).items():
        for found in (as_numpy(tensors[name]), loaded[name]):
            assert found.dtype == expected.dtype
            assert_codes(found, expected)


def assert_loads_as_we_dequantize(loader, original, flags, tmp_path):
    """Expanding the weights at once would hide a wrong `ignore`, so they are kept as codes too."""
    import torch
    from transformers import CompressedTensorsConfig

    assert run("quantize", original, tmp_path / "fp8", *flags)["total"]["size"] > 0
    run("dequantize", tmp_path / "fp8", tmp_path / "plain")
    weights, keys, ways = [], [], [("plain", {}), ("fp8", {})]
    if FINE[1] not in flags:
        ways.append(("fp8", {"quantization_config": CompressedTensorsConfig(dequantize=False)}))
    for folder, options in ways:
        model, info = loader.from_pretrained(
            tmp_path / folder, dtype=torch.float32, output_loading_info=True, **options
        )
        tokens = {"input_ids": torch.tensor([[3, 4]])}
        if model.config.is_encoder_decoder:
            tokens["decoder_input_ids"] = tokens["input_ids"]
        model(**tokens)  # expands the weights
        weights.append(model.state_dict())
        keys.append((info["missing_keys"], info["unexpected_keys"]))
        assert keys[-1] == keys[0]
        for name, expected in weights[0].items():
            assert torch.equal(weights[-1][name], expected), name
    return keys[1], weights[1]


@pytest.mark.parametrize(
    ("name", "loader", "flags"),
    [
        (MINILM, "AutoModel", []),
        (MINILM, "AutoModel", ["--scale", "tensor"]),
        (MINILM, "AutoModel", ["--scale", "block:128x128"]),
        (MINILM, "AutoModel", FINE),
        pytest.param(SMOLLM, "AutoModelForCausalLM", [], marks=pytest.mark.exhaustive),
    ],
)
def test_transformers_loads_real_models(tmp_path, transformers, name, loader, flags):
    from huggingface_hub import snapshot_download

    original = snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])
    keys, weights = assert_loads_as_we_dequantize(
        getattr(transformers, loader), original, flags, tmp_path
    )
    assert not any(keys)
    quantized = {
        n: qa for n, qa in f8.load(tmp_path / "fp8").items() if isinstance(qa, f8.QuantizedArray)
    }
    assert len(quantized) == {MINILM: 36, SMOLLM: 210}[name]
    for each, qa in quantized.items():
        assert_codes(as_numpy(weights[each]), qa.dequantize())


@pytest.mark.parametrize("flags", [[], FINE, [*FINE, "--format", "e4m3fnuz"]])
@pytest.mark.parametrize(
    ("kind", "saver", "loader"),
    [
        ("llama", "AutoModelForCausalLM", "AutoModelForCausalLM"),
        ("qwen2_moe", "AutoModelForCausalLM", "AutoModel"),
        ("phimoe", "AutoModelForCausalLM", "AutoModelForCausalLM"),
        ("biogpt", "AutoModelForCausalLM", "AutoModelForCausalLM"),
        ("albert", "AutoModelForMaskedLM", "AutoModelForMaskedLM"),
        ("t5", "AutoModelForSeq2SeqLM", "AutoModelForSeq2SeqLM"),
    ],
)
def test_transformers_loads_small_sharded_models(
    tmp_path, torch, transformers, kind, saver, loader, flags
):
    """These have routers, tied heads with other names, and layers narrower than a block."""
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2, "vocab_size": 99}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "d_ff": 128, "num_experts": 4}
    sizes |= {"moe_intermediate_size": 128, "shared_expert_intermediate_size": 128}
    torch.manual_seed(0)
    model = getattr(transformers, saver).from_config(
        transformers.AutoConfig.for_model(kind, **sizes)
    )
    model.save_pretrained(original := tmp_path / "original", max_shard_size="100KB")
    assert_loads_as_we_dequantize(getattr(transformers, loader), original, flags, tmp_path)


@pytest.mark.parametrize("flags", [[], FINE])
def test_sentence_transformers_embeds_with_the_manuals_model(tmp_path, flags):
    from huggingface_hub import snapshot_download
    from sentence_transformers import SentenceTransformer

    original = snapshot_download(MINILM, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    run("quantize", original, tmp_path / "fp8", *flags)
    run("dequantize", tmp_path / "fp8", tmp_path / "plain")
    sentences = ["A cat sleeps on the sofa.", "The kitten naps on a couch.", "Prices rose in May."]
    before, after, plain = (
        SentenceTransformer(str(folder), device="cpu").encode(sentences, normalize_embeddings=True)
        for folder in (original, tmp_path / "fp8", tmp_path / "plain")
    )
    assert_codes(after, plain)
    assert not np.array_equal(before, after) and np.vecdot(before, after).min() > 0.99
    assert np.allclose(before @ before.T, after @ after.T, atol=0.02)


@pytest.mark.parametrize("kind", ["t5", "whisper"])
def test_generate_may_call_the_encoder_first(tmp_path, torch, transformers, kind):
    sizes = {"d_model": 48, "d_ff": 64, "num_layers": 1, "encoder_layers": 1, "decoder_layers": 1}
    sizes |= {"max_source_positions": 8, "decoder_start_token_id": 0}
    loader, inputs = transformers.AutoModelForSeq2SeqLM, torch.tensor([[3, 4]])
    torch.manual_seed(0)
    if kind == "whisper":
        loader, inputs = transformers.AutoModelForSpeechSeq2Seq, torch.randn(1, 80, 16)
    config = transformers.AutoConfig.for_model(kind, **sizes)
    loader.from_config(config).save_pretrained(tmp_path / "original")
    run("quantize", tmp_path / "original", tmp_path / "fp8")
    run("dequantize", tmp_path / "fp8", tmp_path / "plain")
    options = {"max_new_tokens": 2, "return_dict_in_generate": True, "output_logits": True}
    found, expected = (
        loader.from_pretrained(tmp_path / each).generate(inputs, **options).logits
        for each in ("fp8", "plain")
    )
    assert torch.allclose(torch.stack(found), torch.stack(expected), atol=1e-4)


def test_the_list_of_renamed_types_is_up_to_date():
    assert renamed_types() == RENAMED_LAYERS
