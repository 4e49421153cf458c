"""Derives RENAMED_LAYERS, in model_types.py, from the transformers that is installed.

Run as a script, it prints that list.
"""

import re
import textwrap

# Parameters with these names are never quantized.
NEVER_QUANTIZED = re.compile(
    r"norm|bias|inv_freq|sinks|position_embeddings|parametrizations|^lm_head", re.IGNORECASE
)


def words(pattern):
    """The parts of a name that a pattern spells out, less the "model" that loaders move about."""
    plain = re.sub(r"\(\?<?[!=](\([^()]*\)|[^()])*\)|\\[d0-9]", "", pattern)
    return [word for word in re.findall(r"\w+", plain) if word != "model"]


def renames_a_layer(transform):
    """`ignore` matches the ends of names, so it survives a change of prefix."""
    if type(transform).__name__ not in ("WeightRenaming", "GroupWeightRename"):
        return False
    old, new = transform.source_patterns[0], transform.target_patterns[0]
    before, after = words(old), words(new)
    shared = min(len(before), len(after))
    is_prefix = old.startswith(("^", "(?<!")) and before[::-1][:shared] == after[::-1][:shared]
    return not (is_prefix or NEVER_QUANTIZED.search(new) or before == ["weight"])


def renamed_types():
    import transformers
    from transformers.conversion_mapping import _build_checkpoint_conversion_mapping

    found = set()
    for key, transforms in _build_checkpoint_conversion_mapping().items():
        if any(map(renames_a_layer, transforms)):
            if key in transformers.CONFIG_MAPPING:
                found.add(key)
            elif model_class := getattr(transformers, key, None):
                found.add(model_class.config_class.model_type)
    return sorted(found)


if __name__ == "__main__":
    print(textwrap.fill(" ".join(renamed_types()), 100, break_on_hyphens=False))
