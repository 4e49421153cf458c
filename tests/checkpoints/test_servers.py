"""What vLLM and SGLang need from the models that `quantize` writes."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fp8ufuncs as f8
from command import refusal, run
from files import write_model
from serving import scheme_for
from stand_ins import stored

IN, OUT, FINE = Path("in"), Path("out"), ["--layout", "fine-grained"]
SETS = [
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
]
LEAVES = [*(leaf for each in SETS for leaf in each), "o_proj"]
EXPERTS = "model.layers.0.mlp.experts"
both_layouts = pytest.mark.parametrize("layout", [[], FINE], ids=["compressed", "fine-grained"])

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def model(others=None, config=None):
    tensors = {f"model.layers.{n}.{leaf}.weight": (4, 4) for n in (0, 1) for leaf in LEAVES}
    shapes = tensors | (others or {})
    return write_model(IN, {name: np.ones(shape, "f4") for name, shape in shapes.items()}, config)


def quantized(*flags):
    """The layers that became fp8, the config's settings, and the notes."""
    report = run("quantize", IN, OUT, "--force", *flags)
    layers = {
        name.removesuffix(".weight") for name, row in report["tensors"].items() if not row["kept"]
    }
    settings = json.loads((OUT / "config.json").read_text())["quantization_config"]
    return layers, settings, " ".join(report["total"]["notes"])


@pytest.mark.parametrize(
    ("scale", "strategy"),
    [
        ("row", {"strategy": "token"}),
        ("tensor", {"strategy": "tensor"}),
        ("block:64x128", {"strategy": "group", "group_size": 128}),
    ],
)
def test_activations_are_dynamic_unless_none_are_wanted(scale, strategy):
    model({f"{EXPERTS}.0.down_proj.weight": (4, 4)})
    _, settings, notes = quantized("--scale", scale)
    tensors, group = stored(OUT), settings["config_groups"]["group_0"]
    fp8 = {"num_bits": 8, "type": "float", "symmetric": True, "dynamic": True}
    assert group.pop("input_activations") == fp8 | strategy
    assert ("transformers does not load experts" in notes) == scale.startswith("block")
    assert ("do not divide the 4 columns" in notes) == scale.startswith("block")
    _, without, notes = quantized("--scale", scale, "--activations", "none")
    assert (without, stored(OUT)) == (settings, tensors)
    assert "neither vLLM nor SGLang" in notes


def test_activations_are_only_for_a_layout_that_has_the_choice():
    assert "always has dynamic" in refusal("quantize", model(), OUT, *FINE, "--activations", "none")
    assert quantized(*FINE, "--activations", "dynamic")[1]["activation_scheme"] == "dynamic"
    error = refusal("quantize", IN / "model.safetensors", "x.zarr", "--activations", "none")
    assert "--activations is for a model folder" in error


@both_layouts
@pytest.mark.parametrize("has_others", [False, True])
def test_stacked_experts_are_declared_wide_and_quantized_ones_are_not(layout, has_others):
    other = "model.layers.1.mlp.experts.0.gate_proj"
    stacks = {f"{EXPERTS}.gate_up_proj": (2, 4, 8), f"{EXPERTS}.gate_up_proj_bias": (2, 8)}
    model(stacks | ({f"{other}.weight": (4, 4)} if has_others else {}))
    layers, settings, _ = quantized(*layout)
    assert not scheme_for(settings, f"{EXPERTS}.0.gate_proj")
    assert all(scheme_for(settings, layer) for layer in layers) and (other in layers) == has_others
    if not has_others:
        listed = settings.get("ignore") or settings["modules_to_not_convert"]
        assert (EXPERTS if layout else r"re:(.*\.)?experts\.") in listed


@both_layouts
def test_nothing_is_said_of_experts_that_are_all_quantized(layout):
    model({f"{EXPERTS}.{n}.down_proj.weight": (4, 4) for n in range(2)})
    assert "experts" not in json.dumps(quantized(*layout)[1])


@both_layouts
@given(st.sets(st.sampled_from(LEAVES), min_size=1, max_size=3))
def test_exclude_leaves_a_whole_fused_set_wide(layout, leaves):
    IN.exists() or model()
    flags = [word for leaf in leaves for word in ("--exclude", f"*.0.{leaf}")]
    layers, settings, notes = quantized(*layout, *flags)
    wide = leaves | {leaf for each in SETS if leaves & {*each} for leaf in each}
    every = {f"model.layers.{n}.{leaf}" for n in (0, 1) for leaf in LEAVES}
    assert layers == every - {f"model.layers.0.{leaf}" for leaf in wide}
    assert {layer for layer in every if scheme_for(settings, layer)} == layers
    assert all(f"0.{leaf}.weight" in notes for leaf in wide - leaves) and "refuse" not in notes


@both_layouts
@pytest.mark.parametrize(
    "flags",
    [
        ["--include", "*.k_proj"],
        ["--include", "*.k_proj", "--include", "*.q_proj", "--exclude", "*.q_proj"],
    ],
)
def test_a_set_that_include_splits_gets_a_warning(layout, flags):
    model()
    layers, _, notes = quantized(*layout, *flags)
    assert layers == {"model.layers.0.k_proj", "model.layers.1.k_proj"}
    assert "only some of them are fp8. 2 such set(s)" in notes


@pytest.mark.parametrize(
    ("leaf", "shape", "is_allowed"),
    [
        ("kv_a_proj_with_mqa", (576, 256), True),
        ("kv_a_proj_with_mqa", (192, 256), False),  # transformers would read two blocks of 96
        ("kv_a_proj_with_mqa", (576, 200), False),
        ("o_proj", (576, 256), False),
    ],
)
def test_deepseeks_partial_block_of_rows(leaf, shape, is_allowed):
    model({(name := f"model.layers.0.{leaf}.weight"): shape})
    if is_allowed:
        assert name in quantized(*FINE)[2] and f8.load(OUT)[name].scales.shape == (5, 2)
    else:
        assert "partial blocks" in refusal("quantize", IN, OUT, *FINE)


@both_layouts
@pytest.mark.parametrize(
    "config",
    [
        {"backbone_config": {"model_type": "dinov2"}},
        {"a": {"towers": [{"backbone_config": {"model_type": "dinov2"}}]}},
    ],
)
def test_a_nested_backbone_is_checked_too(layout, config):
    assert "loses the scales of dinov2" in refusal("quantize", model(config=config), OUT, *layout)
