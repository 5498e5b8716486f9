"""The merge unit: one partition's stored revisions and its staged rows, to its next file."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from relay_ray.compute import Worker
from relay_ray.grid.catalog import DATASETS
from relay_ray.grid.layout import Slot
from relay_ray.grid.ledger import TABLES
from relay_ray.grid.logs import write_parquet
from relay_ray.grid.quality import key
from relay_ray.grid.spans import Span, moment
from relay_ray.grid.state import Covered, Partition
from relay_ray.storage import Store, fresh_name

MICRO = 10**6
TIME = pl.Datetime("us", "UTC")

_first = (pl.col("key") != pl.col("key").shift(1)).fill_null(True)
_last = (pl.col("key") != pl.col("key").shift(-1)).fill_null(True)


@dataclass(frozen=True)
class MergeSpec:
    home: Store
    slot: Slot
    snapshot: int
    """The number that the commit will have."""
    winners_only: bool
    """For a replay, in which the path that led to each key's newest value is already stored."""


@dataclass(frozen=True)
class Merged:
    partition: Partition | None
    """None when there are no rows. The stored partition itself when nothing changed."""
    coverage: list[Covered]
    new: int = 0
    restated: int = 0
    superseded: int = 0


def merge_partition(spec: MergeSpec, worker: Worker) -> Merged:
    slot, dataset = spec.slot, DATASETS[spec.slot.dataset]
    stored = _stored(spec)
    rows = pl.concat([*stored, *_incoming(spec)], how="diagonal")
    rows = rows.with_columns(key=key(pl.col("ts"))).sort("key", maintain_order=True)
    arrived = pl.col("snapshot") == spec.snapshot
    candidates = _not_superseded(rows, arrived, spec.winners_only)
    revisions = _revisions(candidates, arrived)
    if revisions.is_empty():
        return Merged(None, [])
    added = revisions.filter(arrived).select(new=(pl.col("revision") == 0).sum(), all=pl.len())
    new, total = added.row(0)
    same_range = slot.stored and (slot.stored.start, slot.stored.end) == (slot.start, slot.end)
    untouched = same_range and not total and _confirmations(revisions) == _confirmations(stored[0])
    partition = slot.stored if untouched else _write(spec, revisions)
    superseded = rows.height - candidates.height
    return Merged(partition, _coverage(revisions, dataset.step), new, total - new, superseded)


def _in_slot(rows: pl.DataFrame, slot: Slot) -> pl.DataFrame:
    return rows.filter(pl.col("ts").is_between(slot.start, slot.end, closed="left"))


def _stored(spec: MergeSpec) -> list[pl.DataFrame]:
    if not (partition := spec.slot.stored):
        return []
    rows = pl.read_parquet(spec.home.read(partition.path)).drop("unit", "revision", "is_current")
    rows = rows.with_columns(
        ts=pl.col("ts").to_physical() // MICRO,
        known_at=pl.col("known_at").fill_null(pl.lit(partition.known_at, TIME)),
    )
    return [_in_slot(rows, spec.slot)]


def _incoming(spec: MergeSpec) -> list[pl.DataFrame]:
    if not spec.slot.pieces:
        return []
    rows = pl.concat(_in_slot(piece.read(spec.home), spec.slot) for piece in spec.slot.pieces)
    if not rows["precedence"].is_sorted():
        rows = rows.sort("precedence")
    snapshot = pl.lit(spec.snapshot, pl.Int64)
    return [rows.with_columns(known_at=pl.lit(None, TIME), snapshot=snapshot)]


def _not_superseded(rows: pl.DataFrame, arrived: pl.Expr, winners_only: bool) -> pl.DataFrame:
    """Within a key, stored revisions come first and then what arrived, weakest first.

    A stored row's precedence is that of the last payload to confirm it.
    """
    precedence = pl.col("precedence")
    confirmed = pl.when(~arrived | _first).then(precedence).forward_fill()
    return rows.filter(precedence >= confirmed, (~arrived | _last) if winners_only else True)


def _revisions(rows: pl.DataFrame, arrived: pl.Expr) -> pl.DataFrame:
    """Keeps each row whose value differs from the one before. The others confirm that one."""
    differs = ~arrived | _first | pl.col("value").ne_missing(pl.col("value").shift(1))
    ends_run = differs.shift(-1, fill_value=True)
    confirmed = pl.when(ends_run).then("precedence").backward_fill()
    position = pl.int_range(pl.len(), dtype=pl.Int32)
    revision = position - pl.when(_first).then(position).forward_fill()
    kept = rows.with_columns(precedence=confirmed).filter(differs)
    return kept.with_columns(revision=revision, is_current=_last)


def _confirmations(rows: pl.DataFrame) -> int:
    """Precedences only rise, so an equal sum means that none did."""
    return int(rows["precedence"].cast(pl.Int128).sum())


def _write(spec: MergeSpec, revisions: pl.DataFrame) -> Partition:
    slot = spec.slot
    path = f"{TABLES}/{slot.dataset}/{moment(slot.start):%Y%m%dT%H}-{fresh_name()}.parquet"
    rows = revisions.select(
        "series_id",
        (pl.col("ts") * MICRO).cast(TIME),
        "value",
        pl.lit(DATASETS[slot.dataset].source.unit, pl.Categorical).alias("unit"),
        *("revision", "is_current", "known_at", "feed", "payload", "snapshot", "precedence"),
    )
    write_parquet(spec.home, path, rows)
    snapshot, restated = rows.select(pl.max("snapshot"), (pl.col("revision") > 0).sum()).row(0)
    return Partition(
        dataset=slot.dataset,
        start=slot.start,
        end=slot.end,
        path=path,
        rows=rows.height,
        restated=restated,
        snapshot=snapshot,
    )


def _coverage(revisions: pl.DataFrame, step: int) -> list[Covered]:
    """The unbroken runs of each series. A null is a missing value, so it breaks a run."""
    held = revisions.select("series_id", "ts", "key").filter(
        revisions["is_current"] & revisions["value"].is_not_null()
    )
    breaks = (pl.col("key").diff() != step).fill_null(True)
    runs = held.select(
        pl.col("series_id").filter(breaks),
        start=pl.col("ts").filter(breaks),
        end=pl.col("ts").filter(breaks.shift(-1, fill_value=True)) + step,
    )
    spans_of: dict[str, list[Span]] = defaultdict(list)
    for series_id, start, end in runs.rows():
        spans_of[series_id].append((start, end))
    alike: dict[tuple[Span, ...], list[str]] = defaultdict(list)
    for series_id, spans in spans_of.items():
        alike[tuple(spans)].append(series_id)
    return [Covered(spans, series) for spans, series in alike.items()]
