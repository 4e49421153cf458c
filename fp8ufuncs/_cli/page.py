"""Lays out sentences and tables so that they fit the terminal."""

import io
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich import console as rich_console
from rich import table as rich_table
from rich.cells import cell_len
from rich.measure import Measurement
from rich.padding import Padding
from rich.text import Text

_GAP = 2  # between two columns


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    is_number: bool = False
    is_count: bool = False
    holds_names: bool = False  # a name that is too long goes on in the next line

    @property
    def width(self) -> int:
        return max(map(cell_len, [self.heading, *self.cells]))


@dataclass(frozen=True)
class Table:
    """`expendable` names the columns that a narrow terminal may lose, the least useful first."""

    columns: Sequence[Column]
    expendable: Sequence[str] = ()

    @classmethod
    def of_rows(cls, headings: Sequence[str], rows: Iterable[Sequence[str]], texts: int) -> "Table":
        """The first `texts` columns hold text, and the others numbers."""
        pairs = enumerate(zip(headings, zip(*rows, strict=True), strict=True))
        return cls([Column(heading, cells, index >= texts) for index, (heading, cells) in pairs])


Page = Sequence[str | Table]


def laid_out(page: Page) -> str:
    """In a pipe or a file nothing is wrapped or left out, so that grep finds every word."""
    width = shutil.get_terminal_size((0, 0)).columns or 2**30
    output = io.StringIO()
    console = rich_console.Console(file=output, width=width, height=1, color_system=None)
    for part in page:
        for each in _fitted(part, width) if isinstance(part, Table) else [_sentence(part)]:
            console.print(each)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _sentence(line: str) -> rich_console.RenderableType:
    """Every string becomes a `Text`, because rich would read markup in a plain one."""
    words = line.lstrip(" ")
    return Padding.indent(Text(words), len(line) - len(words)) if words else Text()


def _fitted(table: Table, width: int) -> Iterator[rich_console.RenderableType]:
    """Counts that are all zero go first, and without a word, because the totals repeat them."""
    widths = {column.heading: column.width for column in table.columns}
    zeros = [each.heading for each in table.columns if each.is_count and {*each.cells} == {"0"}]
    for headings in (zeros, *([each] for each in table.expendable)):
        if sum(widths.values()) + _GAP * (len(widths) - 1) > width:
            widths = {heading: widths[heading] for heading in widths if heading not in headings}
    yield _drawn([column for column in table.columns if column.heading in widths])
    if lost := [heading for heading in table.expendable if heading not in widths]:
        yield Text(f"A wider terminal would also show: {', '.join(reversed(lost))}.")


def _drawn(columns: Sequence[Column]) -> rich_table.Table:
    fitted = rich_table.Table(box=None, padding=(0, _GAP // 2), pad_edge=False)
    for column in columns:
        if column.is_number:
            fitted.add_column(column.heading, justify="right", no_wrap=True)
        else:
            fitted.add_column(column.heading, overflow="fold")
    kinds = [_Name if column.holds_names else Text for column in columns]
    for row in zip(*(column.cells for column in columns), strict=True):
        fitted.add_row(*(kind(cell) for kind, cell in zip(kinds, row, strict=True)))
    return fitted


@dataclass(frozen=True)
class _Name:
    """Breaks after a dot or a slash, where rich would break in the middle of a word."""

    text: str

    def __rich_measure__(self, *_: object) -> Measurement:
        return Measurement(1, cell_len(self.text))

    def __rich_console__(self, _: object, options: rich_console.ConsoleOptions) -> Iterator[Text]:
        line = ""
        for part in re.split(r"(?<=[./])", self.text):
            if line and cell_len(line + part) > options.max_width:
                yield Text(line)
                line = "  "
            line += part
        yield Text(line)
