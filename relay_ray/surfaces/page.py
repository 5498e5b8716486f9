"""Lines and aligned tables for a terminal. Whatever is given stays text: no markup, no escapes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from relay_ray.surfaces.wording import count, printable, some

LONGEST_LIST = 20
WIDEST_CELL = 60
GAP = "  "
COLOURS = {
    **dict.fromkeys(("ok", "fresh", "committed"), "green"),
    **dict.fromkeys(("stale", "unfinished"), "yellow"),
    **dict.fromkeys(("empty", "NULL"), "dim"),
    "failed": "red",
}


class Figure(str):
    """A number that has been formatted, and is aligned to the right."""


@dataclass
class Column:
    texts: list[str]
    """The heading, then the cells."""
    is_numeric: bool
    width: int

    @classmethod
    def of(cls, name: str, values: Sequence[object]) -> "Column":
        texts = [printable(f"{v:,}" if isinstance(v, int) else str(v)) for v in (name, *values)]
        is_numeric = any(isinstance(value, int | Figure) for value in values)
        return cls(texts, is_numeric, max(map(cell_len, texts)))

    def cell(self, text: Text) -> Text:
        text.rstrip()
        text.truncate(self.width, overflow="ellipsis")
        text.align("right" if self.is_numeric else "left", self.width)
        return text


def _columns(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[Column]:
    return [Column.of(name, [row[n] for row in rows]) for n, name in enumerate(header)]


def _total(columns: Sequence[Column]) -> int:
    return sum(column.width + len(GAP) for column in columns) - len(GAP)


def _squeeze(columns: Sequence[Column], room: int) -> None:
    """Narrows the widest columns first, and breaks a word only if nothing else will do."""
    words = [max(map(cell_len, " ".join(column.texts).split())) for column in columns]
    for floors in (words, [1] * len(columns)):
        while _total(columns) > room and (
            loose := [c for c, floor in zip(columns, floors, strict=True) if c.width > floor]
        ):
            max(loose, key=lambda column: column.width).width -= 1


class Page:
    """Lays out for the terminal's width. Anywhere else, nothing is wrapped and no cell is cut."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = console = Console(stderr=stderr)
        self._width = console.width if console.is_terminal else None

    def say(self, text: str = "", style: str = "", *, label: str = "") -> None:
        line = Text.assemble((label, style), (printable(text), "" if label else style))
        self._console.print(line, soft_wrap=True)

    def heading(self, text: str) -> None:
        self.say()
        self.say(text, "bold")

    def more(self, hidden: int) -> None:
        if hidden > 0:
            self.say(f"... and {hidden:,} more, which --json lists.", "dim")

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], *, cut: bool = False
    ) -> None:
        """Wraps to keep every column. `cut` shortens a long list, and `--json` has the rest."""
        rows = list(rows)
        shown = rows[:LONGEST_LIST] if cut else rows
        if rows:
            columns = _columns(header, shown)
            if self._width:
                _squeeze(columns, self._width)
            self._print(columns, wrap=True)
        self.more(len(rows) - len(shown))

    def grid(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """One line a row, in as many of the columns as fit: an answer may have dozens."""
        columns = _columns(header, rows)
        if self._width:
            for column in columns:
                column.width = min(column.width, WIDEST_CELL, self._width)
            while _total(columns) > self._width:
                columns.pop()
        self._print(columns, wrap=False)
        if hidden := header[len(columns) :]:
            self.say(f"No room for {count(len(hidden), 'column')}: {some(hidden, 8)}.", "dim")

    def _print(self, columns: Sequence[Column], *, wrap: bool) -> None:
        header, *rows = zip(*(column.texts for column in columns), strict=True)
        lines = [
            *self._lines(columns, header, "bold", wrap),
            Text(GAP.join("-" * column.width for column in columns), "dim"),
            *(line for row in rows for line in self._lines(columns, row, "", wrap)),
        ]
        self._console.print(Text("\n").join(lines), soft_wrap=True)

    def _lines(
        self, columns: Sequence[Column], row: Sequence[str], style: str, wrap: bool
    ) -> Iterator[Text]:
        texts = [Text(text, style or COLOURS.get(text, "")) for text in row]
        cells = [
            text.wrap(self._console, column.width) if wrap else [text]
            for text, column in zip(texts, columns, strict=True)
        ]
        for parts in zip_longest(*cells):
            line = Text(GAP).join(c.cell(p or Text()) for c, p in zip(columns, parts, strict=True))
            line.rstrip()
            yield line
