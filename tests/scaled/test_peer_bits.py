"""Our MX and NVFP4 bits beside those of torchao, compressed-tensors and ModelOpt."""

from importlib import import_module

import ml_dtypes
import numpy as np
import pytest

import fp8ufuncs as f8
from reference import SPECS, bits
from reference_blocks import E4M3, NAMED, spec_named, varied
from support import assert_codes, boundaries

pytestmark = pytest.mark.filterwarnings("ignore")
peers, vendors = pytest.mark.peers, pytest.mark.vendors
wide = pytest.mark.parametrize("wide", [np.float32, ml_dtypes.bfloat16])
MX = [name for name in NAMED if name != "nvfp4"]


@pytest.fixture
def torch():
    return import_module("torch")


def bytes_of(tensor):
    return tensor.contiguous().view(import_module("torch").uint8).numpy()


def weights(rng, name, wide):
    """Random blocks, and then a block for each code and boundary of the format."""
    spec, length = spec_named(name), NAMED[name][1]
    points = boundaries(spec, np.float32)
    points = points[np.abs(points) <= spec.largest]
    edges = np.zeros((-(-len(points) // (512 // length)) * 512 // length, length), np.float32)
    edges[:, 0], edges[: len(points), 1] = spec.largest, points
    edges = edges.reshape(-1, 512) * np.float32(2.0 ** -np.frexp(spec.largest)[1])
    return np.concatenate([varied(rng, (2048, 512)), edges]).astype(wide)


def with_torchao(torch, x, name, rounding):
    mx = import_module("torchao.prototype.mx_formats.mx_tensor")
    types = {"mxfp4": torch.float4_e2m1fn_x2, "mxfp6_e2m3": "fp6_e2m3", "mxfp6_e3m2": "fp6_e3m2"}
    types |= {"mxfp8": torch.float8_e4m3fn, "mxfp8_e5m2": torch.float8_e5m2}
    mode = mx.ScaleCalculationMode["RCEIL" if rounding == "ceil" else rounding.upper()]
    return map(bytes_of, mx.to_mx(f8.to_torch(x), types[name], 32, mode))


@peers
@wide
@pytest.mark.parametrize("name", MX)
@pytest.mark.parametrize("rounding", ["floor", "even", "ceil"])
def test_mx_in_torchao(torch, target, rng, name, wide, rounding):
    qa = f8.quantize(x := weights(rng, name, wide), name, scale_rounding=rounding)
    scales, codes = with_torchao(torch, x, name, rounding)
    assert_codes(qa.scales, scales)
    assert_codes(qa.packed if name == "mxfp4" else qa.codes, codes)  # it packs only fp4


@peers
def test_where_torchao_has_other_scales(torch):
    x = np.zeros((2, 32), np.float32)
    x[1, 0] = np.nextafter(np.float32(6 * 2**20), np.float32(np.inf))
    theirs, _ = with_torchao(torch, x, "mxfp4", "ceil")
    ours = bits(f8.quantize(x, "mxfp4", scale_rounding="ceil").scales)
    assert (ours.ravel().tolist(), theirs.ravel().tolist()) == ([127, 148], [0, 147])


def assert_nearly_nvfp4(qa, scales, packed):
    """Another order of operations moves a few ties, each by one code."""
    moved = bits(qa.scales).astype(int) - scales
    assert np.abs(moved).max() <= 1
    assert np.mean(moved != 0) < 0.01
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(qa.shape)
    is_zero = (codes & 7 == 0) & (bits(qa.codes) & 7 == 0)
    steps = (bits(qa.codes).astype(int) - codes)[(moved == 0).repeat(16, 1) & ~is_zero]
    assert np.abs(steps).max() <= 1
    assert np.mean(steps != 0) < 0.002


@peers
@wide
def test_nvfp4_in_torchao(torch, rng, wide):
    nvfp4 = import_module("torchao.prototype.mx_formats.nvfp4_tensor")
    qa = f8.quantize(x := varied(rng, (2048, 512), wide), "nvfp4")
    tensor_scale = nvfp4.per_tensor_amax_to_scale(f8.to_torch(x).abs().max())
    assert tensor_scale.item() == qa.tensor_scale
    assert_nearly_nvfp4(qa, *map(bytes_of, nvfp4.nvfp4_quantize(f8.to_torch(x), 16, tensor_scale)))


def with_compressed_tensors(x, preset, compressor):
    quantization = import_module("compressed_tensors.quantization")
    helpers = import_module("compressed_tensors.quantization.utils")
    compressor = getattr(import_module("compressed_tensors.compressors"), compressor)
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    state = {"weight": (weight := f8.to_torch(x))}
    if preset.startswith("NV"):
        state["weight_global_scale"] = helpers.generate_gparam(weight.min(), weight.max())
    blocks = weight.reshape(len(x), -1, scheme.weights.group_size)
    ends = blocks.amin(-1), blocks.amax(-1)
    state["weight_scale"], _ = helpers.calculate_qparams(
        *ends, scheme.weights, state.get("weight_global_scale")
    )
    return compressor.compress(state, scheme)


@peers
@wide
@pytest.mark.parametrize(("name", "prefix"), [("mxfp4", "MXFP4"), ("mxfp6_e2m3", "MXFP6")])
def test_mx_in_compressed_tensors(target, rng, name, prefix, wide):
    x = weights(rng, name, wide)
    found = with_compressed_tensors(x, f"{prefix}A16", f"{prefix}PackedCompressor")
    if name == "mxfp4":
        x[x == 0] = 0  # it drops the sign of an input of -0
    qa = f8.quantize(x, name, scale_rounding="even")
    assert_codes(qa.scales, bytes_of(found["weight_scale"]))
    assert_codes(qa.packed, bytes_of(found["weight_packed"]))


@peers
def test_nvfp4_in_compressed_tensors(rng):
    """That library computes in the weight's type, so the bfloat16 values are given as float32."""
    qa = f8.quantize(x := varied(rng, (2048, 512), ml_dtypes.bfloat16).astype("f4"), "nvfp4")
    found = with_compressed_tensors(x, "NVFP4A16", "NVFP4PackedCompressor")
    assert found["weight_global_scale"].item() == pytest.approx(1 / qa.tensor_scale, 2e-7)
    assert_nearly_nvfp4(qa, bytes_of(found["weight_scale"]), bytes_of(found["weight_packed"]))


def with_modelopt(x):
    tensors = import_module("modelopt.torch.quantization.qtensor.nvfp4_tensor")
    codes, scales, tensor_scale = tensors.NVFP4QTensor.quantize(f8.to_torch(x), 16)
    return codes._quantized_data.numpy(), bytes_of(scales), tensor_scale.item()


@vendors
@pytest.mark.parametrize("wide", [np.float32, ml_dtypes.bfloat16, np.float16])
def test_nvfp4_in_modelopt(target, rng, wide):
    x = weights(rng, "nvfp4", wide)
    x[x == 0], x[5] = 0, 0
    qa, (packed, scales, tensor_scale) = f8.quantize(x, "nvfp4"), with_modelopt(x)
    assert qa.tensor_scale == tensor_scale
    assert_codes(qa.scales, scales)
    assert_codes(qa.packed, packed)


@vendors
def test_where_modelopt_has_other_bits():
    x = np.zeros((2, 16), np.float32)
    x[0, :2], x[1, 0] = (2688, -0.0), 6 * 2**-9
    qa, (packed, scales, _) = f8.quantize(x, "nvfp4"), with_modelopt(x)
    assert (qa.packed[0, 0], packed[0, 0]) == (0x87, 0x07)
    assert (qa.scales[1, 0], SPECS["e4m3fn"].decode(scales.view(E4M3))[1, 0]) == (2**-6, 2**-9)
