"""Draws the manual's pictures into this folder. Every figure in them comes from the package."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import fp8ufuncs as f8
from fp8ufuncs._base.formats import FORMATS

BLUE, ORANGE, GREEN, GREY, INK = "#a6c8ec", "#f7c589", "#b5dfb0", "#e6e6e6", "#1f2933"


def box(axes: Axes, x: float, y: float, width: float, colour: str, text: str = "") -> None:
    axes.add_patch(Rectangle((x, y - 0.35), width, 0.7, facecolor=colour, edgecolor=INK, lw=0.7))
    axes.text(x + width / 2, y, text, ha="center", va="center")


def number(value: float) -> str:
    return f"{value:g}" if 2**-6 <= value < 1e6 else f"$2^{{{np.log2(value):.0f}}}$"


def formats() -> Figure:
    figure, (bits, ranges) = plt.subplots(1, 2, figsize=(10, 5), width_ratios=[2, 3], sharey=True)
    ordered = sorted(FORMATS.values(), key=lambda fmt: (-fmt.bits, -fmt.exponent_bits, fmt.bias))
    for row, fmt in enumerate(ordered):
        fields = "s" * fmt.signed + "e" * fmt.exponent_bits + "m" * fmt.mantissa_bits
        for place, letter in enumerate(fields, 8 - fmt.bits):
            box(bits, place, row, 1, {"s": GREY, "e": BLUE, "m": ORANGE}[letter], letter)
        bits.text(-0.3, row, fmt.name, ha="right", va="center", family="monospace")

        values = np.unique(fmt.values[np.isfinite(fmt.values) & (fmt.values > 0)])
        shown = values[(values >= 2.0**-18) & (values <= 2.0**16)]
        ranges.vlines(shown, row - 0.3, row + 0.3, color="#2a6fb0", lw=0.7)
        more = " … " if len(shown) < len(values) else " "
        ranges.text(shown[0], row, number(values[0]) + more, ha="right", va="center")
        ranges.text(shown[-1], row, more + number(values[-1]), ha="left", va="center")
    bits.set(xlim=(-5, 8.1), ylim=(len(ordered) - 0.4, -0.6))
    bits.set_title("Bits of sign, exponent and mantissa", loc="right")
    bits.axis("off")
    ranges.set(xscale="log", xlim=(2.0**-23, 2.0**21), yticks=[], title="Every positive value")
    ranges.set_xticks([1e-4, 1e-2, 1, 1e2, 1e4], ["0.0001", "0.01", "1", "100", "10,000"])
    ranges.minorticks_off()
    ranges.spines[["left", "right", "top"]].set_visible(False)
    return figure


def byte_select() -> Figure:
    figure, (reading, writing) = plt.subplots(2, 1, figsize=(8, 5.4))
    word = f8.pack(np.array([0.5, 1, 1.5, -96], f8.fp8_e4m3fnuz))[0]
    reading.set_title(f"Reading one byte: gfx940.cvt_f32_fp8(0x{word:08X}, byte_sel)", loc="left")
    for row, label in enumerate(["bits", "the word", "byte_sel", "result"]):
        reading.text(-0.15, row, label, ha="right", va="center")
    for byte in range(4):
        x = 3 - byte
        box(reading, x, 1, 1, BLUE, f"{word >> 8 * byte & 0xFF:02X}")
        value = f8.gfx940.cvt_f32_fp8(word, byte)
        for row, text in {0: f"{8 * byte + 7} to {8 * byte}", 2: byte, 3: value}.items():
            reading.text(x + 0.5, row, str(text), ha="center", va="center")

    old = 0xAAAA5555
    title = "Writing two bytes: gfx940.cvt_pk_fp8_f32(a=1.0, b=-2.0, old, word_sel)"
    writing.set_title(title, loc="left")
    words = {"old": old}
    words |= {f"word_sel = {i}": f8.gfx940.cvt_pk_fp8_f32(1.0, -2.0, old, i) for i in (0, 1)}
    for row, (label, result) in enumerate(words.items()):
        writing.text(-0.15, row, label, ha="right", va="center")
        for byte in range(4):
            is_new = byte // 2 == row - 1
            text = f"{result >> 8 * byte & 0xFF:02X}" + f"  from {'ab'[byte % 2]}" * is_new
            box(writing, 3 - byte, row, 1, ORANGE if is_new else GREY, text)
    for axes in (reading, writing):
        axes.set(xlim=(-0.8, 4.05), ylim=(3.5, -0.6))
        axes.axis("off")
    return figure


def blocks() -> Figure:
    x, dtype = np.ones((12, 96), np.float32), f8.fp8_e4m3fn
    arrays = {
        "The whole array\n(no argument)": f8.quantize(x, dtype),
        "Each row\naxis=0": f8.quantize(x, dtype, axis=0),
        "Each tile\nblock=(4, 40)": f8.quantize(x, dtype, block=(4, 40)),
        'Each 32 values of a row\n"mxfp8" or "mxfp4"': f8.quantize(x, "mxfp8"),
    }
    figure, panels = plt.subplots(1, 4, figsize=(10, 3))
    for axes, (title, qa) in zip(panels, arrays.items(), strict=True):
        height, width = qa.block
        for row, column in np.ndindex(qa.scales.shape):
            colour = (BLUE, ORANGE, GREEN)[(row + column) % 3]
            corner = column * width, row * height
            axes.add_patch(Rectangle(corner, width, height, facecolor=colour, ec=INK, lw=0.7))
        axes.set(xlim=(0, x.shape[1]), ylim=(len(x), 0), xticks=[], yticks=[], title=title)
        axes.set_xlabel(f"scales.shape = {qa.scales.shape}")
    figure.suptitle("An array of 12 by 96 values. Each outlined block has its own scale.")
    return figure


if __name__ == "__main__":
    plt.rcParams.update(
        {"figure.constrained_layout.use": True, "axes.titlesize": 11, "font.size": 10}
    )
    for draw in (formats, byte_select, blocks):
        name = draw.__name__.replace("_", "-")
        draw().savefig(Path(__file__).with_name(f"{name}.png"), dpi=120)
