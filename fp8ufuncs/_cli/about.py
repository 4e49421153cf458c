"""What `--help` says about each command, above and below its list of flags."""

import textwrap
from typing import NamedTuple

_WIDTH = 78


class About(NamedTuple):
    summary: str
    operands: str
    explanation: str
    examples: dict[str, str]  # the words after `fp8ufuncs`, and what they do

    @property
    def description(self) -> str:
        return textwrap.fill(self.explanation, _WIDTH)

    @property
    def epilog(self) -> str:
        shown = (f"  # {purpose}\n  fp8ufuncs {words}" for words, purpose in self.examples.items())
        return "examples:\n" + "\n\n".join(shown)


PROGRAM = About(
    "",
    "COMMAND ...",
    "Quantize datasets and models to floats of 8, 6 or 4 bits, and check the conversions of GPU "
    "kernels.",
    {
        "survey table.parquet": "Find the format that suits a dataset.",
        "quantize my-model my-model-fp8": "Quantize a model's folder to fp8.",
        "quantize --help": "Read more about one command.",
    },
)
COMMANDS = {
    "quantize": About(
        "turn floats into small codes and scales",
        "SRC DST [options]",
        "Store the floats of SRC in fewer bits, and report the error. Each value becomes a code of "
        "8, 6 or 4 bits, and each block of values, such as a row, gets a scale that its codes are "
        "multiplied by. In a model, only the weights of linear layers are quantized.",
        {
            "quantize vectors.npy vectors.safetensors": "Use fp8, with a scale for each row.",
            "quantize table.parquet small.parquet --format e3m4": (
                "Quantize a table's vectors, and keep its other columns."
            ),
            "quantize my-model my-model-fp4 --format nvfp4 --search": (
                "Quantize a model to four bits, with the most accurate scales."
            ),
            "quantize shards shards-fp8 --kind parquet --update": (
                "Convert only the files of a folder that are new or changed."
            ),
        },
    ),
    "dequantize": About(
        "turn codes and scales back into ordinary floats",
        "SRC DST [options]",
        "Multiply the codes of SRC by their scales, and write the results as ordinary floats. "
        "Tensors that are not quantized are copied unchanged. SRC may be a model that another "
        "library quantized.",
        {
            "dequantize vectors.safetensors restored.npy": "Get float32 values back.",
            "dequantize my-model-fp8 my-model-plain --dtype model": (
                "Restore a model, in the type that its config names."
            ),
        },
    ),
    "requantize": About(
        "change the format of quantized data, or the layout of a model",
        "SRC DST [--format NAME] [--layout NAME] [options]",
        "Convert data that is already quantized to another format, or move a model to another "
        "layout, which is the way that it names and describes its codes and scales. Give --format, "
        "--layout or both.",
        {
            "requantize vectors.safetensors amd.safetensors --format e4m3fnuz": (
                "Change to the fp8 of AMD's MI300, which keeps every value of e4m3fn."
            ),
            "requantize their-model served --layout compressed-tensors": (
                "Move another library's model to the layout that servers load."
            ),
        },
    ),
    "survey": About(
        "compare the formats on a sample of the data, and recommend one",
        "SRC [options]",
        "Quantize a sample of SRC in every format, and show the size and the accuracy of each. For "
        "a table of vectors it also shows recall@10, which is the share of a query's ten nearest "
        "rows that a search still finds. Nothing is written.",
        {
            "survey vectors.npy": "Find the format that suits these vectors.",
            "survey table.parquet --column embedding --metric cosine": (
                "Measure the recall of one column, as searched by cosine similarity."
            ),
        },
    ),
    "inspect": About(
        "list the tensors of a file or a model",
        "PATH [options]",
        "List each tensor with its type, its shape, the block of values that share a scale, its "
        "largest finite magnitude (absmax) and its count of NaN and Inf (non-finite). Tensors that "
        "have NaN or Inf come first. For a quantized model, it also names the layout.",
        {
            "inspect vectors.safetensors": "See what a file holds.",
            "inspect my-model-fp8 --all": "List each layer of a model in a row of its own.",
        },
    ),
    "compare": About(
        "measure the error of each quantized tensor",
        "ORIGINAL QUANTIZED [options]",
        "Measure how far each tensor of QUANTIZED is from the tensor of the same name in ORIGINAL. "
        "A higher signal-to-noise ratio (SNR) is better, and each 6 dB more halves the error. A "
        "value is saturated if it was too large for its format, and flushed if it became zero.",
        {
            "compare vectors.npy vectors.safetensors": "Measure the error of one file.",
            "compare my-model my-model-fp8 --plot errors.png": (
                "Draw the error of each tensor of a model."
            ),
        },
    ),
    "table": About(
        "list a format's codes, or show how values round",
        "FORMAT [VALUE ...] [--json]",
        "List every code of FORMAT with its bits and its value. If you give values, show instead "
        "the code that each one becomes in every rounding mode and overflow mode.",
        {
            "table e4m3fnuz": "List the 256 codes of the fp8 of AMD's MI300.",
            "table e4m3fn 0.3 464 -inf": "See how three values round.",
        },
    ),
    "diagnose": About(
        "work out how a GPU kernel turned its inputs into codes",
        "INPUTS CODES [options]",
        "Find the format, the rounding, the scale and the byte order that explain how a kernel "
        "turned INPUTS into CODES. The report also says what the data cannot tell apart, and which "
        "inputs would settle that.",
        {
            "diagnose inputs.npy codes.npy": "Explain the codes that a kernel wrote.",
            "diagnose inputs.bin codes.bin --dtype bfloat16": (
                "Do the same for raw dumps, whose inputs are bfloat16."
            ),
        },
    ),
}
