"""transformers loads our models of four and six bits, and we read those of other libraries."""

import importlib

import numpy as np
import pytest

import fp8ufuncs as f8
import producers
from command import run, text
from producers import TOKENS, as_numpy, linear_layers
from support import assert_codes, assert_values

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 99}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 32}
SIZES |= {"num_experts": 4, "num_local_experts": 4, "num_experts_per_tok": 2}
SIZES |= {"moe_intermediate_size": 96, "shared_expert_intermediate_size": 96}


def saved(folder, kind):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="100KB")
    return model


def loaded(folder, **options):
    import torch

    loader = importlib.import_module("transformers").AutoModelForCausalLM
    model, info = loader.from_pretrained(
        folder, dtype=torch.bfloat16, output_loading_info=True, **options
    )
    assert not info["missing_keys"] and model(torch.tensor(TOKENS)).logits.isfinite().all()
    return model, info["unexpected_keys"]


def assert_close(found, expected, *, is_exact):
    """compressed-tensors finds NVFP4's scales in bfloat16, and then rounds their products too."""
    if is_exact:
        assert_values(found, expected)
    np.testing.assert_allclose(found.astype("f4"), expected.astype("f4"), rtol=0.012)


@pytest.mark.peers
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("llama", name) for name in ("mxfp4", "mxfp6_e2m3", "mxfp8", "nvfp4")),
        *((kind, name) for kind in ("qwen2_moe", "mixtral") for name in ("mxfp4", "mxfp6_e2m3")),
        ("gpt_oss", "mxfp4"),
        ("gpt_oss", "nvfp4"),
    ],
)
def test_transformers_loads_what_we_write(tmp_path, kind, name):
    import transformers

    saved(tmp_path / "original", kind)
    report = run("quantize", tmp_path / "original", tmp_path / "q", "--format", name)
    assert 15 < report["total"]["snr_db"] < 35
    run("dequantize", tmp_path / "q", tmp_path / "plain", "--dtype", "model")
    expected, ways = loaded(tmp_path / "plain")[0].state_dict(), [{}]
    if run("inspect", tmp_path / "q")["layout"] == "compressed-tensors":
        ways.append({"quantization_config": transformers.CompressedTensorsConfig(dequantize=False)})
    for options in ways:
        model, unexpected = loaded(tmp_path / "q", **options)
        assert not unexpected
        for key, weight in expected.items():
            found = as_numpy(model.state_dict()[key])
            assert_close(found, as_numpy(weight), is_exact=name != "nvfp4")


@pytest.mark.peers
def test_transformers_misreads_the_experts_that_we_warn_of(tmp_path):
    """If this fails, transformers has been mended, and the summary's warning can go."""
    original, name = saved(tmp_path / "original", "mixtral"), "model.layers.0.mlp.experts.down_proj"
    for scheme in ("nvfp4", "mxfp8"):
        notes = text("quantize", tmp_path / "original", tmp_path / scheme, "--format", scheme)
        assert "Do not load this model in transformers" in notes
    found = loaded(tmp_path / "nvfp4")[0].state_dict()[name]
    assert found.abs().max() > 1000 * original.state_dict()[name].abs().max()
    with pytest.raises(RuntimeError, match="conversion of the weights"):
        loaded(tmp_path / "mxfp8")


def case(producer, *arguments, mark="peers"):
    return pytest.param(producer, arguments, id=arguments[0], marks=getattr(pytest.mark, mark))


@pytest.mark.parametrize(
    ("producer", "arguments"),
    [
        *(
            case(producers.compressed_tensors, preset, "bfloat16")
            for preset in ("MXFP4", "MXFP4A16", "MXFP6A16", "NVFP4", "NVFP4A16")
        ),
        case(producers.modelopt, "NVFP4_DEFAULT_CFG", mark="vendors"),
        case(producers.modelopt, "W4A16_NVFP4_CFG", mark="vendors"),
    ],
)
def test_we_read_what_they_read_and_it_loads_once_moved(tmp_path, producer, arguments):
    expected = producer(source := tmp_path / "theirs", *arguments)
    tensors = f8.load_model(source)
    assert {n for n in tensors if isinstance(tensors[n], f8.QuantizedArray)} == expected.keys()
    is_nvfp4 = "NVFP4" in arguments[0]
    for name, weight in expected.items():
        found = tensors[name].dequantize(as_numpy(weight).dtype)
        is_exact = producer is producers.modelopt or not is_nvfp4
        assert_close(found + 0, as_numpy(weight) + 0, is_exact=is_exact)  # theirs drop -0's sign
    run("requantize", source, tmp_path / "moved", "--layout", "compressed-tensors")
    model, unexpected = loaded(tmp_path / "moved")
    assert {name.rpartition(".")[2] for name in unexpected} <= {"input_global_scale"}
    for name, layer in linear_layers(model).items():
        assert_codes(f8.load(tmp_path / "moved")[name].packed, tensors[name].packed)
        assert_close(as_numpy(layer.weight), tensors[name].dequantize(), is_exact=not is_nvfp4)
