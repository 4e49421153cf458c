"""Quantizes a Hugging Face model folder, then reads the result from Python.

To try it: hf download sentence-transformers/all-MiniLM-L6-v2 --local-dir MiniLM
"""

import argparse
import subprocess
import sys

import fp8ufuncs as f8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder with config.json and .safetensors weights")
parser.add_argument("output", help="the folder to make")
arguments = parser.parse_args()

command = [sys.executable, "-m", "fp8ufuncs", "quantize", "--", arguments.model, arguments.output]
if status := subprocess.run(command).returncode:
    sys.exit(status)

# Both are mapped into memory, so only the tensor that is used is read.
original, quantized = f8.load(arguments.model), f8.load(arguments.output)
name = next(name for name, tensor in quantized.items() if isinstance(tensor, f8.QuantizedArray))
print(f"\n{name!r} is {quantized[name]}")
if not isinstance(original[name], f8.QuantizedArray):
    print(f8.error_report(original[name], quantized[name]))
print(f"\nLoad it with transformers.AutoModel.from_pretrained({arguments.output!r}).")
