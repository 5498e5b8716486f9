"""The merge unit: one partition's stored revisions and its staged rows, to its next file."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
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
TEXT = pl.Categorical()
VALUES = {"series_id": TEXT, "ts": pl.Int64(), "value": pl.Float64(), "precedence": pl.Int64()}
LABELS = {"feed": TEXT, "payload": TEXT, "known_at": TIME, "snapshot": pl.Int64()}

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
    slot, stored, incoming = spec.slot, _stored(spec), _incoming(spec)
    rows = pl.concat([stored.select(incoming.columns), incoming], rechunk=True)
    # The rules need few columns, so the others stay behind and are gathered by `row` at the end.
    order = _by_key(rows, slot)
    ordered = rows.select("value", "precedence", key=key(pl.col("ts")))[order].hstack([order])
    arrived = pl.col("row") >= stored.height
    candidates = _not_superseded(ordered, arrived, spec.winners_only)
    revisions = _revisions(candidates, arrived)
    if revisions.is_empty():
        return Merged(None, [])
    revisions = revisions.hstack(rows.select("series_id", "ts")[revisions["row"]])
    added = revisions.filter(arrived)
    is_whole = slot.stored and (slot.stored.start, slot.stored.end) == (slot.start, slot.end)
    if is_whole and added.is_empty() and _confirmations(revisions) == _confirmations(stored):
        partition = slot.stored
    else:
        partition = _write(spec, revisions.hstack(_labels(spec, stored, rows, revisions["row"])))
    new = added.filter(revision=0).height
    coverage = _coverage(revisions, DATASETS[slot.dataset].step)
    return Merged(partition, coverage, new, added.height - new, rows.height - candidates.height)


def _by_key(rows: pl.DataFrame, slot: Slot) -> pl.Series:
    """The row numbers in order of series and time, and otherwise as they stand.

    Sorting plain integers that end in the row number is several times as fast as a stable sort.
    """
    step, bits = DATASETS[slot.dataset].step, rows.height.bit_length()
    series = pl.col("series_id").to_physical().cast(pl.Int64)
    place = series * ((slot.end - slot.start) // step) + (pl.col("ts") - slot.start) // step
    packed = rows.select(place * 2**bits + pl.int_range(pl.len())).to_series().to_numpy()
    return pl.Series("row", (np.sort(packed) & (2**bits - 1)).astype(np.uint32))


def _in_slot(rows: pl.DataFrame, slot: Slot) -> pl.DataFrame:
    return rows.filter(pl.col("ts").is_between(slot.start, slot.end, closed="left"))


def _stored(spec: MergeSpec) -> pl.DataFrame:
    if not (partition := spec.slot.stored):
        return pl.DataFrame(schema=VALUES | LABELS)
    rows = pl.read_parquet(spec.home.read(partition.path), columns=[*VALUES, *LABELS])
    rows = rows.with_columns(
        ts=pl.col("ts").to_physical() // MICRO,
        known_at=pl.col("known_at").fill_null(pl.lit(partition.known_at, TIME)),
    )
    return _in_slot(rows, spec.slot)


def _incoming(spec: MergeSpec) -> pl.DataFrame:
    frames = (_in_slot(piece.read(spec.home), spec.slot) for piece in spec.slot.pieces)
    rows = pl.concat([pl.DataFrame(schema=VALUES), *frames])
    return rows if rows["precedence"].is_sorted() else rows.sort("precedence")


def _labels(
    spec: MergeSpec, stored: pl.DataFrame, rows: pl.DataFrame, picked: pl.Series
) -> pl.DataFrame:
    """The labels of the `picked` rows: its own for a stored row, else those of its payload."""
    origins = sorted({origin for piece in spec.slot.pieces for origin in piece.origins})
    fresh = pl.DataFrame(
        [(o.feed, o.payload, None, spec.snapshot) for o in origins], LABELS, orient="row"
    )
    precedences = pl.Series([origin.precedence for origin in origins], dtype=pl.Int64)
    origin = precedences.search_sorted(rows["precedence"].gather(picked)) + stored.height
    labels = pl.concat([stored.select(*LABELS), fresh], rechunk=True)
    return labels[picked.zip_with(picked < stored.height, origin)]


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
    starts = rows.select(differs).to_series()
    confirmed = rows["precedence"].filter(starts.shift(-1, fill_value=True))
    position = pl.int_range(pl.len(), dtype=pl.Int32)
    revision = position - pl.when(_first).then(position).forward_fill()
    kept = rows.drop("precedence").filter(starts)
    return kept.with_columns(precedence=confirmed, revision=revision, is_current=_last)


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
