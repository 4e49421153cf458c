"""Embeds text with MiniLM, surveys the formats, converts the Parquet file, and searches it.

It needs `pip install sentence-transformers pyarrow`, and downloads a model of 90 MB.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import pyarrow as pa
import pyarrow.parquet as pq
from sentence_transformers import SentenceTransformer

import fp8ufuncs as f8

QUESTIONS = ["How do I catch an exception?", "What does the with statement do?"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("questions", nargs="*", default=QUESTIONS, metavar="QUESTION")
parser.add_argument("--text", type=Path, help="a UTF-8 file (default: Python's language reference)")
options = parser.parse_args()
try:
    text = options.text.read_text("utf-8-sig") if options.text else "\n\n".join(topics.values())
except (OSError, ValueError) as error:
    parser.exit(1, f"{options.text}: {error}\n")
blocks = dict.fromkeys(" ".join(block.split()) for block in re.split(r"\n\s*\n", text))
paragraphs = [block for block in blocks if len(re.findall(r"[^\W\d]{2,}", block)) >= 12]
if not paragraphs:
    parser.exit(1, f"{options.text}: has no paragraph of a dozen words\n")

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
vectors = model.encode(paragraphs)
column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])

with tempfile.TemporaryDirectory() as folder:
    original, small = Path(folder, "text.parquet"), Path(folder, "text-fp8.parquet")
    pq.write_table(pa.table({"text": paragraphs, "embedding": column}), original)

    print(f"$ fp8ufuncs survey {original.name}", flush=True)
    subprocess.run([sys.executable, "-m", "fp8ufuncs", "survey", original], check=True)

    f8.quantize_files(original, small, format="e3m4")
    sizes = original.stat().st_size, small.stat().st_size
    print("\nWith e3m4, the file goes from {:,} bytes to {:,}.".format(*sizes))

    index = f8.load(small)["embedding"]
    texts = pq.read_table(small, columns=["text"])["text"]

scores, rows = f8.nearest(index, model.encode(options.questions), k=3, metric="cosine")
for question, best_scores, best_rows in zip(options.questions, scores, rows, strict=True):
    print(f"\n{question}")
    for score, row in zip(best_scores, best_rows, strict=True):
        print(f"  {score:.3f}  {texts[row].as_py()[:88]}")
