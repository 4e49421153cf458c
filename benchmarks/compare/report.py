"""The table and the chart."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

import fp8ufuncs as f8

from .inputs import PEERS, SMALL
from .timing import OURS, Goal, Result

DOCS = Path(__file__).parents[2] / "docs"
HEADER = ["Work", "Values", OURS, *PEERS, "Other", "Ratio (goal)"]
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def verdict(result: Result, goal: Goal) -> str:
    rival = max((name for name in goal.rivals if name in result.seconds), key=result.speed)
    ratio = result.ratio_to(rival)
    return f"{ratio:.2f}x {rival} ({goal.ratio}{'' if ratio >= goal.ratio else ', **missed**'})"


def row(result: Result) -> str:
    speeds = {name: f"{result.speed(name):.3g}" for name in result.seconds}
    columns = [speeds.pop(name, "") for name in (OURS, *PEERS)]
    others = "; ".join(f"{speed} {name}" for name, speed in speeds.items())
    verdicts = "; ".join(verdict(result, goal) for goal in result.goals)
    return table_line([result.name, f"{result.size:,}", *columns, others, verdicts])


def machine() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    cpu = ", ".join(f"{name} {value}" for name, value in fields.items() if name != "model name")
    packages = ("numpy", "ml_dtypes", "torch", "jax", "numkong")
    return (
        f"Measured on {fields.get('model name', platform.machine())} ({cpu}), target "
        f"`{f8.runtime.target()}`, with Python {platform.python_version()},\n"
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def draw(results: list[Result]) -> None:
    shown = [each for each in results if each.size == SMALL and "NumKong" in each.seconds]
    figure = Figure(figsize=(3.2 * len(shown), 2.4), layout="constrained")
    for axes, result in zip(figure.subplots(1, len(shown)), shown, strict=True):
        names = [name for name in (OURS, *PEERS) if name in result.seconds]
        colours = ["#1f6fb2" if name == OURS else "#a9b1b8" for name in names]
        bars = axes.barh(names, [result.speed(name) for name in names], color=colours)
        axes.bar_label(bars, fmt="%.3g", padding=3)
        axes.invert_yaxis()
        axes.set(title=result.name, xticks=[], xmargin=0.25)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(f"Billions of values a second, one thread, {SMALL:,} values", size="medium")
    figure.savefig(DOCS / "performance.png", dpi=100)


def write(results: list[Result]) -> None:
    lines = [table_line(HEADER), table_line(["---"] * len(HEADER)), *map(row, results)]
    figures = "\n".join([machine(), "", *lines, ""])
    page = DOCS / "performance.md"
    page.write_text(FIGURES.sub(lambda _: figures, page.read_text("utf-8")), "utf-8")
    draw(results)
