"""The table and the chart."""

from matplotlib.figure import Figure

from ..tables import DOCS, table
from .inputs import LARGE, PEERS, SMALL
from .timing import OURS, Result

HEADER = ["Work", "Values", OURS, *PEERS, "Other", "Ratio (goal)"]
CHARTED = {
    SMALL: ["float32 to fp8", "fp8 to float32", "max", "f8.sum"],
    LARGE: ["float32 to fp8", "fp8 to float32", "max", "quantize float32 by rows"],
}


def table_of(results: list[Result]) -> str:
    """Makes a table of the results, and leaves out its empty columns."""
    columns = [each for each in zip(HEADER, *map(row, results), strict=True) if any(each[1:])]
    return table([list(cells) for cells in zip(*columns, strict=True)])


def row(result: Result) -> list[str]:
    return [result.name, f"{result.size:,}", *result.cells(PEERS)]


def draw(results: list[Result]) -> None:
    found = {(each.name, each.size): each for each in results}
    figure = Figure(figsize=(3.2 * 4, 4.8), layout="constrained")
    for part, (size, works) in zip(figure.subfigures(len(CHARTED)), CHARTED.items(), strict=True):
        part.suptitle(f"{size:,} values", weight="bold")
        for axes, work in zip(part.subplots(1, len(works)), works, strict=True):
            result = found[work, size]
            names = [name for name in (OURS, *PEERS) if name in result.seconds]
            colours = ["#1f6fb2" if name == OURS else "#a9b1b8" for name in names]
            bars = axes.barh(names, [result.speed(name) for name in names], color=colours)
            axes.bar_label(bars, fmt="%.3g", padding=3)
            axes.invert_yaxis()
            axes.set(title=work, xticks=[], xmargin=0.25)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Billions of values a second, on one thread", size="medium")
    figure.savefig(DOCS / "performance.png", dpi=100)
