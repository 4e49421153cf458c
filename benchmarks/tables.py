"""Writes measured tables into the manual."""

import platform
import re
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

import fp8ufuncs as f8

DOCS = Path(__file__).parents[1] / "docs"


def table(lines: list[list[str]]) -> str:
    header, *rows = lines
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))


def machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    cpu = ", ".join(f"{name} {value}" for name, value in fields.items() if name != "model name")
    return (
        f"Measured on {fields.get('model name', platform.machine())} ({cpu}), target "
        f"`{f8.runtime.target()}`, with Python {platform.python_version()},\n"
        f"{', '.join(f'{name} {version(name)}' for name in packages)}.\n"
    )


def write(section: str, text: str, page: Path = DOCS / "performance.md") -> None:
    place = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(place.sub(lambda _: text, page.read_text("utf-8"), count=1), "utf-8")


def write_sections(
    sections: Mapping[str, Callable[[], Iterable[list[str]]]], *packages: str
) -> None:
    """Each section's function yields the lines of its table, which are also printed."""
    for section, measure in sections.items():
        lines = []
        for line in measure():
            lines.append(line)
            print(*line, sep=" | ", flush=True)
        write(section, f"{machine(*packages)}\n{table(lines)}")
