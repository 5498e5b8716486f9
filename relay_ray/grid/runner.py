"""The four ways in which grid data enters the home. Each holds the grid lock throughout."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from relay_ray.context import Context
from relay_ray.errors import Code, RelayError, problem_of
from relay_ray.grid import bronze, relations
from relay_ray.grid.absorbing import absorb, tally
from relay_ray.grid.bronze import Fetch
from relay_ray.grid.fetching import Attempt, fetch_windows
from relay_ray.grid.ledger import Ledger, hold_ledger
from relay_ray.grid.reading import archives
from relay_ray.grid.results import GridPlan, GridRun
from relay_ray.grid.sources import SOURCES
from relay_ray.grid.spans import Spans, moment, seconds, union
from relay_ray.grid.standing import Standing, standings
from relay_ray.grid.windows import plan_backfill, plan_hourly, rereads_deeply
from relay_ray.warehouse.refresh import Revisions, check_warehouse, refresh_warehouse


def run_hourly(context: Context) -> GridRun:
    with _running(context, context.settings.sources) as (ledger, run):
        now = context.settings.clock()
        with context.stage("plan"):
            plan = plan_hourly(ledger.state, context.settings, now)
        _carry_out(ledger, plan, now, run)
    return run


def backfill(
    context: Context, source: str, start: datetime, end: datetime, *, missing_only: bool
) -> GridRun:
    with _running(context, [source]) as (ledger, run):
        settings, period = context.settings, (seconds(start), seconds(end))
        with context.stage("plan"):
            plan = plan_backfill(ledger.state, settings, source, period, missing_only=missing_only)
        _carry_out(ledger, plan, settings.clock(), run)
    return run


def reprocess(context: Context, source: str) -> GridRun:
    with _running(context, [source]) as (ledger, run):
        fetches = [fetch for fetch in bronze.fetches_after(ledger, 0) if fetch.source == source]
        # Newest first, so that no batch takes an older payload for a key's winner.
        fetches.sort(key=lambda fetch: (fetch.dated, fetch.number), reverse=True)
        absorb(ledger, fetches, run, replay=True)
    return run


def ingest(
    context: Context, source: str, files: Sequence[str], fetched_at: datetime | None
) -> GridRun:
    _check_files(context, files, fetched_at)
    with _running(context, [source]) as (ledger, run):
        fetches = []
        with context.stage("land"):
            for file in files:
                try:
                    fetches.append(_land_file(ledger, source, str(file), fetched_at))
                except (RelayError, OSError) as error:
                    run.errors.append(problem_of(error, str(file)))
            bronze.index(ledger, fetches)
        _absorb_pending(ledger, run)
    return run


def revisions(ledger: Ledger) -> Revisions:
    newest = max((partition.snapshot for partition in ledger.state.partitions), default=0)
    return Revisions(
        ledger.state.home_id, newest, partial(relations.since, ledger.home, ledger.state)
    )


@contextmanager
def _running(context: Context, sources: Sequence[str]) -> Iterator[tuple[Ledger, GridRun]]:
    """Begins with what an interrupted run left, and ends by bringing the warehouse level."""
    settings, run = context.settings, GridRun()
    check_warehouse(settings)
    with hold_ledger(context) as ledger:
        _absorb_pending(ledger, run)
        yield ledger, run
        _summarise(standings(ledger.state, settings, settings.clock(), sources), run)
        if ledger.number:
            run.snapshot = ledger.number
            ledger.sweep()
            run.warehouse = refresh_warehouse(context, revisions(ledger))
            run.errors += run.warehouse.errors
            run.warnings += run.warehouse.warnings


def _absorb_pending(ledger: Ledger, run: GridRun) -> None:
    absorb(ledger, bronze.fetches_after(ledger, ledger.state.merged), run)


def _carry_out(ledger: Ledger, plan: GridPlan, now: datetime, run: GridRun) -> None:
    run.errors += plan.errors
    run.warnings += plan.warnings
    if not plan.windows:
        return
    if any("backfill" in w.reasons for w in plan.windows) or not ledger.number:
        # What is now wanted stays owed even if this run is killed before anything lands.
        ledger.commit()
    with ledger.context.stage("fetch"):
        attempts, run.requests = fetch_windows(ledger, plan.windows, seconds(now))
    run.errors += [problem for attempt in attempts for problem in attempt.problems]
    _absorb_pending(ledger, run)
    for attempt in attempts:
        attempt.answered &= all(map(ledger.state.was_read, attempt.fetches))
    run.windows, run.failed_windows = len(attempts), sum(not a.answered for a in attempts)
    sources = [attempt.window.source for attempt in attempts]
    for standing in standings(ledger.state, ledger.context.settings, now, sources):
        _settle(standing, attempts)
    _remember_documents(ledger, attempts, seconds(now))
    ledger.commit()


def _settle(standing: Standing, attempts: Sequence[Attempt]) -> None:
    """Records what the source answered for. Only a lookback read in full moves its clock."""
    dataset, state = standing.dataset, standing.state
    own = [
        attempt
        for attempt in attempts
        if attempt.window.source == dataset.source.name and dataset.name in attempt.window.datasets
    ]
    answered: dict[str, Spans] = defaultdict(tuple)
    for window in (a.window for a in own if a.answered and a.window.feed != "correction"):
        for name in window.names:
            answered[name] = union(answered[name], [(seconds(window.start), seconds(window.end))])
    standing.confirm(answered)
    rereads = [attempt.answered for attempt in own if "lookback" in attempt.window.reasons]
    if rereads and all(rereads):
        if rereads_deeply(standing):
            state.reread_at = standing.now
        state.fetched_at = max(state.fetched_at or 0, standing.now)


def _remember_documents(ledger: Ledger, attempts: Sequence[Attempt], now: int) -> None:
    for attempt in attempts:
        documents = ledger.state.source(attempt.window.source).documents
        read = (d for n, d in attempt.fetches.items() if d and ledger.state.was_read(n))
        documents.update(read)
    for source in ledger.state.sources.values():
        source.documents = {k: seen for k, seen in source.documents.items() if seen.forget_at > now}


def _summarise(found: Sequence[Standing], run: GridRun) -> None:
    for standing in found:
        mark = standing.state.watermark
        tally(run, standing.dataset.id).watermark = None if mark is None else moment(mark)
        run.gaps += standing.gaps()
    for counts in run.datasets:
        changed = counts.new + counts.restated
        counts.unchanged = counts.rows - changed - counts.superseded - counts.rejected
    run.datasets.sort(key=lambda counts: (counts.source, counts.dataset))


def _check_files(context: Context, files: Sequence[str], fetched_at: datetime | None) -> None:
    if fetched_at and fetched_at > context.settings.clock():
        message = "It is in the future, so no later fetch could ever correct these files."
        hint = "Give --fetched-at the time at which they were downloaded."
        raise RelayError(Code.CONFIG_INVALID, message, fetched_at.isoformat(), hint)
    for file in map(str, files):
        store = context.store(file)
        if not store.exists() or (store.is_local and Path(store.root).is_dir()):
            message = "It is a folder." if store.exists() else "There is no such file."
            raise RelayError(Code.CONFIG_INVALID, message, file, "Name each file to ingest.")


def _land_file(ledger: Ledger, source: str, file: str, fetched_at: datetime | None) -> Fetch:
    store, now = ledger.context.store(file), ledger.context.settings.clock()
    name = store.root.replace("\\", "/").rpartition("/")[2]
    if store.size("") > archives.MAX_BYTES:
        raise archives.too_large(file)
    if fetched_at is None and (stamp := SOURCES[source].stamp(name)):
        fetched_at = min(moment(stamp), now)
    return bronze.land(ledger.home, source, name, store.read(""), fetched_at or now)
