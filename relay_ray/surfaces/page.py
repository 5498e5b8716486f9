"""Lines and aligned tables for a terminal. Whatever is given stays text: no markup, no escapes."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from relay_ray.surfaces.wording import count, printable, some

LONGEST_LIST = 20
WIDEST_CELL = 60
COLOURS = {
    **dict.fromkeys(("ok", "fresh", "committed"), "green"),
    **dict.fromkeys(("stale", "unfinished"), "yellow"),
    **dict.fromkeys(("empty", "NULL"), "dim"),
    "failed": "red",
}


class Figure(str):
    """A number that has been formatted, and is aligned to the right."""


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

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], *, cut: bool = False
    ) -> None:
        """`cut` shortens a long list, and `--json` has the rest."""
        rows = list(rows)
        shown = rows[:LONGEST_LIST] if cut else rows
        if rows:
            self.grid(header, shown)
        self.more(len(rows) - len(shown))

    def more(self, hidden: int) -> None:
        if hidden > 0:
            self.say(f"... and {hidden:,} more, which --json lists.", "dim")

    def grid(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        columns = [self._column(name, [row[n] for row in rows]) for n, name in enumerate(header)]
        kept = self._fitting([column[0].cell_len for column in columns])
        lines = [Text("  ").join(cells) for cells in zip(*columns[:kept], strict=True)]
        for line in lines:
            line.rstrip()
            if self._width:
                line.truncate(self._width, overflow="ellipsis")
        self._console.print(Text("\n").join(lines), soft_wrap=True)
        if hidden := header[kept:]:
            self.say(f"No room for {count(len(hidden), 'column')}: {some(hidden, 8)}.", "dim")

    def _column(self, name: str, values: Sequence[object]) -> list[Text]:
        is_numeric = any(isinstance(value, int | Figure) for value in values)
        texts = [printable(f"{v:,}" if isinstance(v, int) else str(v)) for v in (name, *values)]
        width = max(map(cell_len, texts))
        if self._width:
            width = min(width, WIDEST_CELL)
        cells = [Text(t, COLOURS.get(t, ""), overflow="ellipsis") for t in texts]
        for cell in cells:
            cell.align("right" if is_numeric else "left", width)
        cells[0].stylize("bold")
        return [cells[0], Text("-" * width, "dim"), *cells[1:]]

    def _fitting(self, widths: Sequence[int]) -> int:
        """The last column may run off the edge, if its first twenty characters show."""
        left = self._width or sum(widths) + 2 * len(widths)
        for n, width in enumerate(widths):
            if n and left < min(width, 20):
                return n
            left -= width + 2
        return len(widths)
