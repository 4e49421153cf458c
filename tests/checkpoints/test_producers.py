"""Checkpoints that other libraries write are read as they read them, and still load once moved."""

import pytest

import fp8ufuncs as f8
import producers
from command import run
from producers import TOKENS, as_numpy, linear_layers
from support import assert_codes

pytestmark = pytest.mark.filterwarnings("ignore")


def case(layout, producer, *arguments, mark="peers", moves=True, **options):
    name = "-".join(map(str, [producer.__name__, *arguments, *options.values()]))

    def write(folder):
        return producer(folder, *arguments, **options)

    return pytest.param(layout, write, moves, id=name, marks=getattr(pytest.mark, mark))


CASES = [
    case("torchao", producers.torchao_in_transformers),
    *(case("torchao", producers.torchao, each) for each in ("tensor", "row", (128, 128))),
    case("quanto", producers.quanto, "qfloat8_e4m3fn"),
    case("quanto", producers.quanto, "qfloat8", "qfloat8", "bfloat16"),
    case("quanto", producers.quanto, "qfloat8_e5m2", moves=False),
    *(
        case("compressed-tensors", producers.compressed_tensors, each)
        for each in ("FP8", "FP8_DYNAMIC", "FP8_BLOCK")
    ),
    case("compressed-tensors", producers.compressed_tensors, "MXFP8", "bfloat16"),
    case("fine-grained", producers.transformers),
    case("fine-grained", producers.transformers, scale_fmt="ue8m0"),
    case("fp8", producers.transformers, weight_block_size=None),
    case("modelopt", producers.modelopt, "FP8_DEFAULT_CFG", has_cache=True, mark="vendors"),
    *(
        case("modelopt", producers.modelopt, f"{each}_CFG", mark="vendors")
        for each in ("FP8_PER_CHANNEL_PER_TOKEN", "FP8_2D_BLOCKWISE_WEIGHT_ONLY", "MXFP8_DEFAULT")
    ),
    case("quark", producers.quark, "fp8", kv_cache_scheme="fp8", mark="vendors"),
    case("quark", producers.quark, "ptpc_fp8", mark="vendors"),
]


@pytest.mark.parametrize(("layout", "write", "moves"), CASES)
def test_we_read_what_they_read(tmp_path, layout, write, moves):
    import torch
    from transformers import AutoModelForCausalLM, CompressedTensorsConfig

    source = tmp_path / "fp8"
    expected = {name: as_numpy(each) for name, each in write(source).items()}
    tensors = f8.load_model(source)
    assert run("inspect", source)["layout"] == layout and len(expected) == 7
    assert {n for n in tensors if isinstance(tensors[n], f8.QuantizedArray)} == expected.keys()
    for name, weight in expected.items():
        assert_codes(tensors[name].dequantize(weight.dtype), weight)

    def loaded(folder, **options):
        model, info = AutoModelForCausalLM.from_pretrained(
            tmp_path / folder, output_loading_info=True, **options
        )
        assert not info["missing_keys"] and model(torch.tensor(TOKENS)).logits.isfinite().all()
        for name, layer in linear_layers(model).items():
            found = as_numpy(layer.weight)
            assert_codes(found, tensors[name].dequantize(found.dtype))
        return {name.rpartition(".")[2] for name in info["unexpected_keys"]}

    run("dequantize", source, tmp_path / "plain", "--dtype", "model")
    assert not loaded("plain")
    if moves:
        run("requantize", source, tmp_path / "moved", "--layout", "compressed-tensors")
        assert loaded("moved") <= {"input_scale", "k_scale", "v_scale"}  # it leaves those alone
        as_codes = {"quantization_config": CompressedTensorsConfig(dequantize=False)}
        is_mx = tensors[next(iter(expected))].block == (1, 32)
        assert not loaded("moved", dtype="bfloat16" if is_mx else "auto", **as_codes)
