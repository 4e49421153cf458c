"""The plan of `dequantize`."""

from pathlib import Path
from typing import Unpack

import numpy as np

from ..._base.known_dtypes import BFLOAT16
from ..._checkpoints.advice import BARE_CODES
from ..._checkpoints.models import dtype_of_model
from ..._checkpoints.reading import Follows
from ..._checkpoints.review import Review
from ..._checkpoints.rewriting import undescribed, without_extras
from ..._io.stored import Tensor
from ..._scaled.flat import FLOAT32
from .. import steps
from ..output import Common, Output
from ..sources import some_of
from ..steps import Step
from ..summary import Summary
from ..workers import Progress, no_progress
from .notes import dropped_notes


def dequantize(
    source: Path,
    destination: Path,
    *,
    dtype: str = "float32",
    bare_codes: bool = False,
    progress: Progress = no_progress,
    **common: Unpack[Common],
) -> Summary:
    follows = Follows.NOTHING if bare_codes else Follows.EVERYTHING
    options = {"dtype": dtype != "float32" and dtype, "bare_codes": bare_codes}
    output = Output("dequantize", options, source, destination, follows, reads_codes=True, **common)
    notes = [] if bare_codes else Review(output.source).check(BARE_CODES)
    plain, dropped = without_extras(undescribed(output.source))
    model_dtype = dtype_of_model(plain.config or {})
    if dtype == "model":
        if model_dtype is None:
            raise ValueError(
                f"{plain.path}: --dtype model takes the float type from a model's config, and "
                "this source states none: name the type yourself, as in --dtype bfloat16"
            )
        dtype = model_dtype.name

    def step(tensor: Tensor) -> Step:
        if not tensor.holds_codes:
            return steps.keeping(tensor, "not quantized")
        if dtype != "original":
            return steps.dequantizing(tensor, np.dtype(dtype))
        original = tensor.scaling.original if tensor.scaling else None
        return steps.dequantizing(tensor, FLOAT32 if original is None else original)

    plan = {name: step(tensor) for name, tensor in plain.tensors.items()}
    changed = {name: each for name, each in plan.items() if not each.reason}
    for name, each in changed.items():
        if each.dtype == BFLOAT16:
            output.check_holds_bfloat16(name)
    notes += dropped_notes(dropped, "a plain model has none")
    if unscaled := [name for name, each in changed.items() if not each.tensor.scaling]:
        verb = "Used" if bare_codes else "Found"
        notes.append(
            f"{verb} no scales for {len(unscaled)} tensor(s), so took their codes as values: "
            f"{some_of(unscaled)}."
        )
    if changed and dtype == "float32" and model_dtype is not None and model_dtype != FLOAT32:
        notes.append(
            f"These weights are now float32, but the config says {model_dtype}: "
            "add --dtype model to get a model of one type."
        )
    return output.carry_out("dequantized", notes, plan, plain, progress)
