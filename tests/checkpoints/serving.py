"""How vLLM 0.33 and SGLang 0.5.23 look a layer up in a config, as their source describes it."""

import re


def _matches(entry, layer):
    return re.match(entry[3:], layer) if entry.startswith("re:") else entry == layer


def scheme_for(settings, layer):
    """What they take the layer to be quantized with, or None if they take it to be wide."""
    if settings["quant_method"] == "fp8":
        kept = settings["modules_to_not_convert"]
        return None if any(f"{layer}.".startswith(f"{each}.") for each in kept) else settings
    if any(_matches(entry, layer) for entry in settings["ignore"]):
        return None
    # A layer's name counts before its class, and a head is of another class.
    for name in (layer,) if layer == "lm_head" else (layer, "Linear"):
        for group in settings["config_groups"].values():
            if any(_matches(entry, name) for entry in group["targets"]):
                return group
    return None
