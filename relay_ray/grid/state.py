"""What a grid snapshot holds. Times are epoch seconds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel, Field

from relay_ray.errors import Code
from relay_ray.grid.spans import FOREVER, Spans, subtract, union
from relay_ray.storage import fresh_name


class Partition(BaseModel):
    """One Parquet file, with every revision of a dataset from `start` up to `end`."""

    dataset: str
    start: int
    end: int
    path: str
    rows: int
    restated: int
    snapshot: int
    """The newest snapshot that added a row."""
    known_at: datetime | None = None
    """When that was committed. A file is written before its commit, so its newest rows lack it."""


class Segment(BaseModel):
    """One Parquet file of an append-only table."""

    path: str
    rows: int


class Covered(NamedTuple):
    """Series that have a value at exactly the same times, which most of a dataset's do."""

    spans: Spans
    series: list[str]


class Hole(NamedTuple):
    """A stretch that the source answered for, `times` times, without supplying it."""

    start: int
    end: int
    times: int
    ask_at: int


class Seen(NamedTuple):
    """A document that was merged, so that it need not be downloaded again."""

    selection: str
    """A digest of the names and times that were taken from it."""
    modified: str
    forget_at: int


class DatasetState(BaseModel):
    coverage: list[Covered] = []
    watermark: int | None = None
    fetched_at: int | None = None
    """When the recent part was last read in full."""
    reread_at: int | None = None
    """When the whole lookback was."""
    holes: dict[str, list[Hole]] = {}
    """By name in the scope."""
    swept: dict[str, Spans] = {}
    """What was asked for under each pattern, whose series cannot be known beforehand."""
    ingested: Spans = ()

    def cover(self, rewritten: Spans, groups: Iterable[Covered]) -> None:
        """Replaces the coverage of the `rewritten` times."""
        parts = [Covered(subtract(old.spans, rewritten), old.series) for old in self.coverage]
        parts.extend(groups)
        parts_of: dict[str, list[int]] = defaultdict(list)
        for number, part in enumerate(parts):
            for series in part.series:
                parts_of[series].append(number)
        alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for series, numbers in parts_of.items():
            alike[tuple(numbers)].append(series)
        merged: dict[Spans, list[str]] = defaultdict(list)
        for key, members in alike.items():
            merged[union(*(parts[number].spans for number in key))].extend(members)
        self.coverage = [Covered(spans, series) for spans, series in merged.items() if spans]


class SourceState(BaseModel):
    origin: int | None = None
    """From here on, hourly runs owe everything."""
    backfilled: Spans = ()
    documents: dict[str, Seen] = {}

    @property
    def wanted(self) -> Spans:
        return union(self.backfilled, [] if self.origin is None else [(self.origin, FOREVER)])


class GridState(BaseModel):
    home_id: str = Field(default_factory=fresh_name)
    partitions: list[Partition] = []
    fetches: list[Segment] = []
    rejects: list[Segment] = []
    merged: int = 0
    """Fetches are numbered from 1, and those up to this one have been merged."""
    faults: dict[int, Code] = {}
    """By the number of the fetch, those that have been reported."""
    sources: dict[str, SourceState] = {}
    datasets: dict[str, DatasetState] = {}

    @property
    def landed(self) -> int:
        return sum(segment.rows for segment in self.fetches)

    def was_read(self, fetch: int) -> bool:
        return self.faults.get(fetch, Code.QUALITY_FAILED) == Code.QUALITY_FAILED

    def source(self, name: str) -> SourceState:
        return self.sources.setdefault(name, SourceState())

    def dataset(self, id: str) -> DatasetState:
        return self.datasets.setdefault(id, DatasetState())

    def paths(self) -> Iterator[str]:
        yield from (partition.path for partition in self.partitions)
        yield from (segment.path for segment in (*self.fetches, *self.rejects))
