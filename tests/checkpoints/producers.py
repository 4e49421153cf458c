"""Each library writes a tiny Llama in its own layout, and gives its own reading of the weights."""

import copy
import json
from types import SimpleNamespace

TOKENS = [[3, 4, 5, 6], [9, 8, 7, 1]]


def as_numpy(tensor):
    import torch

    name = str(tensor.dtype).removeprefix("torch.").replace("float8", "fp8")
    data = tensor.detach().contiguous().flatten().view(torch.uint8)
    return data.numpy().view(name).reshape(tensor.shape)


def llama(dtype="float32"):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1, "vocab_size": 10}
    sizes |= {"num_attention_heads": 2, "architectures": ["LlamaForCausalLM"]}
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(
        AutoConfig.for_model("llama", **sizes), dtype=dtype
    ).eval()


def linear_layers(model):
    return {
        f"{name}.weight": each for name, each in model.named_modules() if name.endswith("_proj")
    }


def _save(folder, model, tensors, settings, metadata=None):
    from safetensors.torch import save_file

    folder.mkdir()
    save_file(tensors, folder / "model.safetensors", {"format": "pt", **(metadata or {})})
    config = model.config.to_dict() | {"quantization_config": settings}
    (folder / "config.json").write_text(json.dumps(config))


def torchao_in_transformers(folder):
    from torchao.quantization import Float8WeightOnlyConfig
    from transformers import AutoModelForCausalLM, TorchAoConfig

    llama("bfloat16").save_pretrained(original := folder.with_name("original"))
    settings = TorchAoConfig(Float8WeightOnlyConfig())
    model = AutoModelForCausalLM.from_pretrained(original, quantization_config=settings)
    model.save_pretrained(folder, max_shard_size="60KB")
    return {name: each.weight.dequantize() for name, each in linear_layers(model).items()}


def torchao(folder, block):
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
    from torchao.quantization import Float8Tensor, PerBlock, PerRow, PerTensor

    model = llama()
    granularity = {"tensor": PerTensor(), "row": PerRow()}.get(block) or PerBlock(list(block))
    weights = {
        name: Float8Tensor.from_hp(each.weight.detach(), granularity=granularity)
        for name, each in linear_layers(model).items()
    }
    tensors, metadata = flatten_tensor_state_dict(model.state_dict() | weights)
    _save(folder, model, tensors, {"quant_method": "torchao"}, metadata)
    return {name: each.dequantize() for name, each in weights.items()}


def quanto(folder, weights, activations=None, dtype="float32"):
    import torch
    from optimum.quanto import Calibration, QuantizedModelForCausalLM

    wrapper = QuantizedModelForCausalLM.quantize(
        model := llama(dtype), weights=weights, activations=activations, exclude="lm_head"
    )
    with torch.no_grad(), Calibration(streamline=False):
        model.model.layers[0].mlp.up_proj(torch.randn(2, 128, dtype=model.dtype))
    wrapper.save_pretrained(folder)
    return {name: each.weight.dequantize() for name, each in linear_layers(model).items()}


def compressed_tensors(folder, preset, dtype="float32"):
    from compressed_tensors import ModelCompressor
    from compressed_tensors import quantization as q
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
    from transformers import AutoModelForCausalLM, CompressedTensorsConfig

    config = q.QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"])
    q.apply_quantization_config(model := llama(dtype), config)
    for layer in linear_layers(model).values():
        rows, columns = (*layer.weight_scale.shape, 1)[:2]
        blocks = layer.weight.detach().reshape(rows, len(layer.weight) // rows, columns, -1)
        limits = blocks.amin((1, 3)), blocks.amax((1, 3))
        if hasattr(layer, "weight_global_scale"):
            layer.weight_global_scale.data.copy_(generate_gparam(blocks.min(), blocks.max()))
        second_level = getattr(layer, "weight_global_scale", None)
        scales, _ = calculate_qparams(*limits, layer.quantization_scheme.weights, second_level)
        layer.weight_scale.data.copy_(scales.reshape(layer.weight_scale.shape))
        for name in ("input_scale", "input_global_scale"):
            if hasattr(layer, name):
                getattr(layer, name).data.fill_(0.25)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    settings = CompressedTensorsConfig(dequantize=True)
    model = AutoModelForCausalLM.from_pretrained(folder, quantization_config=settings)
    return {name: each.weight for name, each in linear_layers(model).items()}


def transformers(folder, **options):
    """transformers will not quantize a model on a CPU, so this calls its inner step directly."""
    import torch
    from transformers import AutoModelForCausalLM, FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    settings, tensors = FineGrainedFP8Config(**options), (model := llama()).state_dict()
    step = Fp8Quantize(SimpleNamespace(quantization_config=settings))
    tensors |= step.convert({name: tensors[name] for name in linear_layers(model)})
    _save(folder, model, tensors, settings.to_dict())
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return {name: each.weight for name, each in linear_layers(model).items()}


def modelopt(folder, preset, has_cache=False):
    import modelopt.torch.quantization as mtq
    import torch
    from modelopt.torch.export import export_hf_checkpoint

    config = copy.deepcopy(getattr(mtq, preset))
    if has_cache:
        config = mtq.utils.update_quant_cfg_with_kv_cache_quant(config, mtq.FP8_KV_CFG["quant_cfg"])
    model = mtq.quantize(llama(), config, lambda model: model(torch.tensor(TOKENS)))
    export_hf_checkpoint(model, export_dir=folder)
    return _modelopt_weights(model)


def _modelopt_weights(model):
    from modelopt.torch.quantization.qtensor import FP8QTensor, MXFP8QTensor, NVFP4QTensor

    found = {}
    for name, layer in linear_layers(model).items():
        codes, scales = layer.weight.detach(), layer.weight_scale
        if hasattr(layer, "weight_scale_2"):
            tensor = NVFP4QTensor((len(codes), 2 * codes.shape[1]), model.dtype, codes)
            levels = {"scale": scales, "double_scale": layer.weight_scale_2}
            found[name] = tensor.dequantize(**levels, block_sizes={-1: 16})
            continue
        if scales.itemsize == 1:
            found[name] = MXFP8QTensor(codes.shape, model.dtype, codes).dequantize(scale=scales)
            continue
        blocks = {-1: 128, -2: 128} if scales.ndim == 4 else None
        scales = scales[:, 0, :, 0] if blocks else scales.reshape(-1, 1)
        tensor = FP8QTensor(codes.shape, model.dtype, codes)
        found[name] = tensor.dequantize(scale=scales, block_sizes=blocks)
    return found


def quark(folder, scheme, **options):
    import torch
    from quark.torch import LLMTemplate, ModelQuantizer, export_safetensors

    quantizer = ModelQuantizer(LLMTemplate.get("llama").get_config(scheme, **options))
    batches = torch.utils.data.DataLoader(torch.tensor(TOKENS))
    model = quantizer.freeze(quantizer.quantize_model(llama("bfloat16"), batches))
    weights = {name: each.weight.clone() for name, each in linear_layers(model).items()}
    export_safetensors(model, folder)
    return weights
