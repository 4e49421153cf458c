"""Measures each format on a language model, and rewrites the table in docs/formats.md.

`python -m benchmarks.formats [FILE]`. With a file of UTF-8 text, it finds the perplexities on that
text, and only prints the table.
"""

import math
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import fp8ufuncs as f8

from .compare.timing import take_turns
from .tables import DOCS, machine, table, write

MODEL = "HuggingFaceTB/SmolLM2-135M"
WINDOWS, WINDOW_TOKENS, SIDE = 32, 512, 4096
NAMES = ("mxfp8", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "nvfp4", "mxfp4")
QUANTIZERS = {
    '`"e4m3fn", axis=0`': partial(f8.quantize, dtype="e4m3fn", axis=0),
    **{f'`"{name}"`': partial(f8.quantize, dtype=name) for name in NAMES},
    '`"mxfp4", scale_rounding="even"`': partial(f8.quantize, dtype="mxfp4", scale_rounding="even"),
}
HEADER = ["Format", "Bits a value", "SNR in dB", "Perplexity", "Quantize", "Dequantize", "@ vector"]

Quantizer = Callable[..., f8.QuantizedArray]


def speeds(quantize: Quantizer) -> list[str]:
    rng = np.random.default_rng(0)
    x, vector = (rng.standard_normal(shape, np.float32) for shape in ((SIDE, SIDE), SIDE))
    qa = quantize(x)
    calls = {
        "plain": partial(quantize, x),
        "searched": partial(quantize, x, search=True),
        "dequantize": qa.dequantize,
        "product": partial(qa.__matmul__, vector),
    }
    seconds = take_turns(calls).values()
    plain, searched, *others = (f"{x.size / statistics.median(each) / 1e9:.2f}" for each in seconds)
    return [f"{plain} ({searched})", *others]


class Trial:
    """The model, whose linear layers take each format's values in turn."""

    def __init__(self, text: str) -> None:
        tokens = AutoTokenizer.from_pretrained(MODEL)(text, verbose=False).input_ids
        if len(tokens) < WINDOWS * WINDOW_TOKENS:
            sys.exit(f"the text has {len(tokens)} tokens, and {WINDOWS * WINDOW_TOKENS} are needed")
        starts = np.linspace(0, len(tokens) - WINDOW_TOKENS, WINDOWS, dtype=int)
        self._windows = [torch.tensor([tokens[start : start + WINDOW_TOKENS]]) for start in starts]
        self._model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        layers = self._model.model.modules()
        self._weights = [
            e.weight.detach().numpy() for e in layers if isinstance(e, torch.nn.Linear)
        ]
        self._originals = [weight.copy() for weight in self._weights]

    @torch.inference_mode()
    def perplexity(self) -> float:
        losses = (self._model(each, labels=each).loss.item() for each in self._windows)
        return math.exp(statistics.fmean(losses))

    def quantize(self, quantize: Quantizer) -> tuple[float, float]:
        """Returns the bits a value and the SNR, both over all the layers."""
        size = stored = signal = noise = 0
        for weight, original in zip(self._weights, self._originals, strict=True):
            (qa := quantize(original)).dequantize(out=weight)
            size, stored = size + qa.size, stored + qa.nbytes
            signal += np.square(original, dtype=float).sum()
            noise += np.square(weight - original, dtype=float).sum()
        return 8 * stored / size, 10 * math.log10(signal / noise)


def rows(text: str) -> Iterator[list[str]]:
    f8.runtime.set_num_threads(1)
    timed = {name: speeds(quantize) for name, quantize in QUANTIZERS.items()}
    trial = Trial(text)
    yield ["The original, in bfloat16", "16", "", f"{trial.perplexity():.2f}", "", "", ""]
    for name, quantize in QUANTIZERS.items():
        (bits, snr), perplexity = trial.quantize(quantize), trial.perplexity()
        _, searched_snr = trial.quantize(partial(quantize, search=True))
        errors = f"{snr:.2f} ({searched_snr:.2f})", f"{perplexity:.2f} ({trial.perplexity():.2f})"
        yield [name, f"{bits:.2f}", *errors, *timed[name]]


def main(file: str | None = None) -> None:
    lines = [HEADER]
    for row in rows(Path(file).read_text("utf-8") if file else "\n".join(topics.values())):
        print(*row, sep=" | ", flush=True)
        lines.append(row)
    if not file:
        text = f"{table(lines)}\n{machine('numpy', 'torch', 'transformers')}"
        write("formats", text, DOCS / "formats.md")


if __name__ == "__main__":
    main(*sys.argv[1:])
