"""Cuts time into partitions whose size suits the scope, be it three hubs or every node.

A partition is a block of 1,024 hours, or a half, quarter and so on of one. It is halved when it
has grown too large, so a run rewrites a bounded amount however much the home holds.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from relay_ray.grid.pieces import BLOCK, Piece
from relay_ray.grid.spans import HOUR
from relay_ray.grid.state import Partition

MAX_ROWS = 500_000

_Stretch = TypeVar("_Stretch", Piece, Partition)


@dataclass(frozen=True)
class Slot:
    """One partition to write: the stored one that it replaces, wholly or in part, and new rows."""

    dataset: str
    start: int
    end: int
    stored: Partition | None
    pieces: Sequence[Piece]

    @property
    def rows(self) -> float:
        """An estimate, taking each input's rows to be spread evenly and to overlap the stored."""
        stored = self._share(self.stored) if self.stored else 0
        return max(stored, sum(map(self._share, self.pieces)))

    def _share(self, part: Piece | Partition) -> float:
        overlap = min(part.end, self.end) - max(part.start, self.start)
        return part.rows * overlap / (part.end - part.start)


def slots(partitions: Sequence[Partition], pieces: Sequence[Piece]) -> Iterator[Slot]:
    blocks: dict[tuple[str, int], list[Piece]] = defaultdict(list)
    for piece in pieces:
        blocks[piece.dataset, piece.start - piece.start % BLOCK].append(piece)
    for (dataset, start), incoming in blocks.items():
        stored = [partition for partition in partitions if partition.dataset == dataset]
        yield from _descend(dataset, start, start + BLOCK, stored, incoming)


def _descend(
    dataset: str, start: int, end: int, stored: Sequence[Partition], pieces: Sequence[Piece]
) -> Iterator[Slot]:
    stored, pieces = _overlapping(stored, start, end), _overlapping(pieces, start, end)
    size = stored[0].end - stored[0].start if stored else end - start
    is_being_halved = size > end - start
    if not pieces and not is_being_halved:
        return
    slot = Slot(dataset, start, end, stored[0] if stored else None, pieces)
    if size < end - start or (slot.rows > MAX_ROWS and end - start > HOUR):
        middle = (start + end) // 2
        yield from _descend(dataset, start, middle, stored, pieces)
        yield from _descend(dataset, middle, end, stored, pieces)
    else:
        yield slot


def _overlapping(parts: Sequence[_Stretch], start: int, end: int) -> list[_Stretch]:
    return [part for part in parts if part.start < end and start < part.end]
