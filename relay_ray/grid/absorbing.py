"""Takes fetches from bronze into the observations: parse, merge and commit, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from relay_ray.compute import Pool, Unit, open_pool
from relay_ray.context import Progress
from relay_ray.errors import Code, Problem, RelayError
from relay_ray.grid import logs
from relay_ray.grid.bronze import Fetch
from relay_ray.grid.layout import Slot, slots
from relay_ray.grid.ledger import Ledger
from relay_ray.grid.merge import MICRO, TIME, Merged, MergeSpec, merge_partition
from relay_ray.grid.pieces import REJECTS, Piece, Stowed
from relay_ray.grid.results import DatasetRun, GridRun
from relay_ray.grid.spans import union
from relay_ray.grid.staging import ParseSpec, Report, Staged, parse_fetches

INLINE_BYTES = 2**29
"""About as much as one process parses and merges in the time that Ray takes to start."""
BATCH = (2**33, 20_000)
UNIT = (2**25, 250)
"""The most bytes and fetches in one commit, and in one parse unit."""


def absorb(ledger: Ledger, fetches: Sequence[Fetch], run: GridRun, *, replay: bool = False) -> None:
    """Adds to `run` what came of it. A replay compares only each key's winner with its value."""
    if not fetches:
        return
    small = sum(fetch.size for fetch in fetches) < INLINE_BYTES
    with open_pool(ledger.context, small=small, stores=[ledger.home]) as pool:
        for batch in _packs(fetches, *BATCH):
            with ledger.context.stage("parse"):
                staged = _parse(ledger, pool, batch, small)
            with ledger.context.stage("merge"):
                merge_and_commit(ledger, pool, staged, run, replay=replay)


def _packs(fetches: Sequence[Fetch], most_bytes: int, most: int) -> Iterator[tuple[Fetch, ...]]:
    start = size = 0
    for end, fetch in enumerate(fetches, 1):
        size += fetch.size
        if size >= most_bytes or end - start == most or end == len(fetches):
            yield tuple(fetches[start:end])
            start, size = end, 0


def _parse(ledger: Ledger, pool: Pool, fetches: Sequence[Fetch], small: bool) -> Staged:
    specs = [ParseSpec(ledger.home, pack, small) for pack in _packs(fetches, *UNIT)]
    units = [
        Unit(spec.fetches[0].name, parse_fetches, spec, sum(fetch.size for fetch in spec.fetches))
        for spec in specs
    ]
    staged = Staged([], [])
    for outcome in pool.run(units):
        if isinstance(outcome.value, Problem):
            raise _stopped(outcome.value)
        staged.pieces.extend(outcome.value.pieces)
        staged.reports.extend(outcome.value.reports)
        rows = sum(piece.rows for piece in staged.pieces)
        ledger.context.report(
            Progress("parse", len(staged.reports), len(fetches), "payloads", rows)
        )
    staged.reports.sort(key=lambda report: report.number)
    return staged


def _stopped(problem: Problem) -> RelayError:
    hint = f"{problem.hint} What was fetched is kept, and the next run merges it."
    return RelayError(problem.code, problem.message, problem.input, hint)


def merge_and_commit(
    ledger: Ledger, pool: Pool, staged: Staged, run: GridRun, *, replay: bool = False
) -> None:
    state, number = ledger.state, ledger.number + 1
    pieces = [piece for piece in staged.pieces if piece.dataset != REJECTS]
    specs = [
        MergeSpec(ledger.home, slot, number, replay) for slot in slots(state.partitions, pieces)
    ]
    units = [Unit(spec.slot.dataset, merge_partition, spec, spec.slot.rows) for spec in specs]
    results: dict[str, list[tuple[Slot, Merged]]] = defaultdict(list)
    for done, outcome in enumerate(pool.run(units), 1):
        if isinstance(outcome.value, Problem):
            raise _stopped(outcome.value)
        results[outcome.unit.spec.slot.dataset].append((outcome.unit.spec.slot, outcome.value))
        ledger.context.report(Progress("merge", done, len(units), "partitions"))
    for dataset, merged in results.items():
        _adopt(ledger, dataset, merged, tally(run, dataset), replay)
    _keep_rejects(ledger, [piece for piece in staged.pieces if piece.dataset == REJECTS])
    for report in staged.reports:
        _account(ledger, report, run)
    ledger.commit([partition for partition in state.partitions if partition.snapshot == number])
    ledger.home.remove({p.data.path for p in staged.pieces if isinstance(p.data, Stowed)})


def tally(run: GridRun, dataset_id: str) -> DatasetRun:
    source, name = dataset_id.split(".")
    for counts in run.datasets:
        if (counts.source, counts.dataset) == (source, name):
            return counts
    run.datasets.append(DatasetRun(source=source, dataset=name))
    return run.datasets[-1]


def _adopt(
    ledger: Ledger,
    dataset: str,
    merged: list[tuple[Slot, Merged]],
    counts: DatasetRun,
    replay: bool,
) -> None:
    state, held = ledger.state, ledger.state.dataset(dataset)
    replaced = {slot.stored.path for slot, _ in merged if slot.stored}
    partitions = [partition for partition in state.partitions if partition.path not in replaced]
    partitions += [result.partition for _, result in merged if result.partition]
    state.partitions = sorted(partitions, key=lambda p: (p.dataset, p.start))
    groups = [group for _, result in merged for group in result.coverage]
    held.cover(union((slot.start, slot.end) for slot, _ in merged), groups)
    if groups and not replay:
        held.watermark = max(held.watermark or 0, *(group.spans[-1][1] for group in groups))
    for _, result in merged:
        counts.new += result.new
        counts.restated += result.restated
        counts.superseded += result.superseded


def _keep_rejects(ledger: Ledger, pieces: list[Piece]) -> None:
    if not pieces:
        return
    rows = pl.concat(piece.read(ledger.home) for piece in pieces)
    kept = [number for number, code in ledger.state.faults.items() if code == Code.QUALITY_FAILED]
    rows = rows.filter(~pl.col("number").is_in(kept)).select(
        pl.col("series_id").cast(pl.String),
        (pl.col("ts") * MICRO).cast(TIME),
        "value",
        pl.col("fault").alias("reason"),
        "payload",
    )
    logs.append(ledger, ledger.state.rejects, "rejects", rows)


def _account(ledger: Ledger, report: Report, run: GridRun) -> None:
    """A fault fails the run that first meets it. A replay that meets it again only warns."""
    state = ledger.state
    state.merged = max(state.merged, report.number)
    run.payloads += 1
    run.warnings += [text for text in dict.fromkeys(report.warnings) if text not in run.warnings]
    if report.problem is None:
        state.faults.pop(report.number, None)
    elif state.faults.get(report.number) == report.problem.code:
        run.warnings.append(f"As before, {report.problem}")
    else:
        state.faults[report.number] = report.problem.code
        run.errors.append(report.problem)
    for dataset, rows in report.read.items():
        tally(run, dataset).rows += rows
        tally(run, dataset).rejected += report.rejected[dataset]
    for dataset, extent in report.ingested:
        state.dataset(dataset).ingested = union(state.dataset(dataset).ingested, [extent])
