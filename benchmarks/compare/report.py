"""The table and the chart."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

import fp8ufuncs as f8

from .inputs import LARGE, PEERS, SMALL
from .timing import OURS, Goal, Result

DOCS = Path(__file__).parents[2] / "docs"
HEADER = ["Work", "Values", OURS, *PEERS, "Other", "Ratio (goal)"]
CHARTED = {
    SMALL: ["float32 to fp8", "fp8 to float32", "max", "f8.sum"],
    LARGE: ["float32 to fp8", "fp8 to float32", "max", "quantize float32 by rows"],
}


def table(lines: list[list[str]]) -> str:
    header, *rows = lines
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))


def table_of(results: list[Result]) -> str:
    """With no empty column."""
    columns = [each for each in zip(HEADER, *map(row, results), strict=True) if any(each[1:])]
    return table([list(cells) for cells in zip(*columns, strict=True)])


def verdict(result: Result, goal: Goal) -> str:
    rival = max((name for name in goal.rivals if name in result.seconds), key=result.speed)
    ratio = result.ratio_to(rival)
    return f"{ratio:.2f}x {rival} ({goal.ratio}{'' if ratio >= goal.ratio else ', **missed**'})"


def row(result: Result) -> list[str]:
    speeds = {name: f"{result.speed(name):.3g}" for name in result.seconds}
    columns = [speeds.pop(name, "") for name in (OURS, *PEERS)]
    others = "; ".join(f"{speed} {name}" for name, speed in speeds.items())
    verdicts = "; ".join(verdict(result, goal) for goal in result.goals)
    return [result.name, f"{result.size:,}", *columns, others, verdicts]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    cpu = ", ".join(f"{name} {value}" for name, value in fields.items() if name != "model name")
    packages = ("numpy", "ml_dtypes", "torch", "jax", "numkong")
    return (
        f"Measured on {fields.get('model name', platform.machine())} ({cpu}), target "
        f"`{f8.runtime.target()}`, with Python {platform.python_version()},\n"
        f"{', '.join(f'{name} {version(name)}' for name in packages)}.\n"
    )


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


def write(section: str, text: str) -> None:
    page = DOCS / "performance.md"
    place = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(place.sub(lambda _: text, page.read_text("utf-8"), count=1), "utf-8")
