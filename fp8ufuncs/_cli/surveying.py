"""What survey prints."""

from typing import Any

from .._pipeline import survey as job
from .page import Table
from .printing import Answer, as_bytes


def survey(**options: Any) -> Answer:
    found = job.survey(**options)
    return Answer([_table(found), "", *_verdict(found)], found.as_dict())


def _table(found: job.Survey) -> Table:
    has_recall = "queries" in found.sample
    headings, rows = ["format", "bits per value", "bytes", "SNR dB"], []
    # The widest codes come first, and among those of one width the most accurate.
    order = sorted(found.formats.items(), key=lambda item: (-job.bits_of(item[0]), -item[1].snr_db))
    for name, each in order:
        cells = [name, f"{each.bits_per_value:.2f}", as_bytes(each.bytes), f"{each.snr_db:.1f}"]
        rows.append(cells + [f"{each.recall_at_10 or 0:.3f}"] * has_recall)
    return Table.of_rows(headings + ["recall@10"] * has_recall, rows, texts=1)


def _verdict(found: job.Survey) -> list[str]:
    sample, total, best = found.sample, found.total, found.formats[found.recommended]
    lines = [
        f"The sample has {sample['size']:,} of {total['size']:,} values, "
        f"which now take {as_bytes(total['original_bytes'])}."
    ]
    if "queries" in sample:
        lines.append(
            f"To measure recall, {sample['queries']:,} of its rows were looked up among the other "
            f"{sample['rows']:,}, with --metric {sample['metric']}."
        )
    elif total["tensors"] > 1 and not found.is_for_model:
        lines.append(
            f"They are in {total['tensors']:,} tensors. "
            "To measure the recall of a table of vectors, pick it with --column."
        )
    among = "model loaders can read" if found.is_for_model else "fp8ufuncs writes"
    lines.append(
        f"Use --format {found.recommended}: no other format that {among} is clearly more accurate."
    )
    if found.int8_wins:
        int8 = found.formats[job.YARDSTICK]
        figures = f"an SNR of {int8.snr_db:.1f} dB against {best.snr_db:.1f}"
        if int8.recall_at_10 is not None:
            figures += f", and a recall of {int8.recall_at_10:.3f} against {best.recall_at_10:.3f}"
        lines += [
            f"But int8 with row scales wins on this data, with {figures}.",
            "If you do not need floats, consider another tool that writes int8.",
        ]
    return lines
