"""What we know of models: their folders, their layers, and the layouts of their scales.

These words are used throughout:

- A *layout* is one library's way to name, shape and describe a model's codes and scales.
- A *description* says how a model is quantized. It may be a key of the config, a key of a file's
  metadata, a *side file* such as hf_quant_config.json, or a *marker* tensor such as `scaled_fp8`.
- A *companion* is a tensor whose name suggests that it changes what some codes mean.
- A *loader* is a library that runs the model. The *servers* are the loaders vLLM and SGLang.
- A *plain* model is one that is not quantized, and *wide* values are floats of 16 bits or more.
- A tensor is *ours* if fp8ufuncs' own metadata describes it, and *picked* unless --column omits it.
"""
