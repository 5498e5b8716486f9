"""Checked rows on their way from the parse units to the merge units, cut by dataset and time."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from relay_ray.grid.catalog import DATASETS
from relay_ray.grid.ledger import STAGING
from relay_ray.grid.spans import HOUR, Span
from relay_ray.storage import Store, fresh_name

BLOCK = 1024 * HOUR
"""The longest piece or partition. Shorter ones are its halves, quarters and so on."""
PIECE_ROWS = 400_000
REJECTS = ""
"""The `dataset` of rejected rows."""


class Origin(NamedTuple):
    precedence: int
    feed: str
    payload: str


Checked = tuple[str, pl.DataFrame, Origin]
"""The rows that one payload gives to one dataset."""


class Stowed(NamedTuple):
    path: str
    start: int
    end: int


@dataclass(frozen=True)
class Piece:
    dataset: str
    start: int
    end: int
    rows: int
    origins: Sequence[Origin]
    data: pl.DataFrame | Stowed
    """Each row names its origin by `precedence`."""

    def read(self, home: Store) -> pl.DataFrame:
        return pl.read_ipc(home.read(*self.data)) if isinstance(self.data, Stowed) else self.data


def extent(rows: pl.DataFrame, step: int) -> Span:
    first, last = rows.select(first=pl.col("ts").min(), last=pl.col("ts").max()).row(0)
    return first, last + step


def cut(checked: Iterable[Checked]) -> list[Piece]:
    frames, origins = defaultdict(list), defaultdict(list)
    for dataset, frame, origin in checked:
        if frame.height:
            frames[dataset].append(
                frame.with_columns(precedence=pl.lit(origin.precedence, pl.Int64))
            )
            origins[dataset].append(origin)
    return [
        Piece(dataset, *span, rows.height, origins[dataset], rows)
        for dataset, parts in frames.items()
        for span, rows in _by_time(dataset, pl.concat(parts))
    ]


def _by_time(dataset: str, rows: pl.DataFrame) -> Iterator[tuple[Span, pl.DataFrame]]:
    if dataset == REJECTS:
        yield (0, 0), rows
        return
    step = DATASETS[dataset].step
    (start, end), length = extent(rows, step), BLOCK
    while length > HOUR and rows.height * min(length / (end - start), 1) > PIECE_ROWS:
        length //= 2
    blocks = rows.with_columns(block=pl.col("ts") // length)
    for block in blocks.partition_by("block", include_key=False):
        yield extent(block, step), block


def stow(home: Store, pieces: Sequence[Piece]) -> list[Piece]:
    """One file, so one write, of which each merge unit reads only its own byte ranges."""
    path, buffer, stowed = f"{STAGING}/{fresh_name()}.arrow", io.BytesIO(), []
    for piece in pieces:
        offset = buffer.tell()
        buffer.write(piece.read(home).write_ipc(None, compression="lz4").getbuffer())
        stowed.append(replace(piece, data=Stowed(path, offset, buffer.tell())))
    if stowed:
        home.write(path, buffer.getvalue())
    return stowed
