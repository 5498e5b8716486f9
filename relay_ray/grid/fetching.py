"""Fetches windows into bronze, each host in a lane of its own.

A host's spacing, not the CPU, sets the pace, and its limit is by address. So one thread of the
driver serves each host: spacing holds for the whole cluster, and no actor is kept waiting.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from queue import SimpleQueue

from relay_ray.context import Progress
from relay_ray.errors import Code, Problem, problem_of
from relay_ray.grid import bronze
from relay_ray.grid.bronze import Fetch
from relay_ray.grid.catalog import DATASETS, Feed, Host, datasets_of
from relay_ray.grid.ledger import Ledger
from relay_ray.grid.results import Window
from relay_ray.grid.session import Session
from relay_ray.grid.sources import SOURCES
from relay_ray.grid.sources.contract import Ask, Reply, Selection
from relay_ray.grid.spans import moment, seconds, union
from relay_ray.grid.state import Seen

INDEX_EVERY = 30
"""Seconds of fetching that a crash can cost."""


@dataclass
class Attempt:
    """What came of one window."""

    window: Window
    answered: bool = False
    problems: list[Problem] = field(default_factory=list)
    fetches: dict[int, tuple[str, Seen] | None] = field(default_factory=dict)
    """By number, each with the document to remember once it is merged."""


@dataclass(frozen=True)
class _Landed:
    attempt: Attempt
    fetch: Fetch
    document: tuple[str, Seen] | None


_Event = _Landed | Attempt


def fetch_windows(ledger: Ledger, windows: Sequence[Window], now: int) -> tuple[list[Attempt], int]:
    """Lands and indexes every reply. Returns the attempts and the number of requests made."""
    attempts = [Attempt(window) for window in windows]
    lanes: dict[Host, list[tuple[Attempt, Ask]]] = defaultdict(list)
    for attempt in attempts:
        ask = _ask(ledger, attempt.window, now)
        lanes[ask.feed.host].append((attempt, ask))
    events: SimpleQueue[_Event] = SimpleQueue()
    stop = threading.Event()
    with ExitStack() as stack:
        settings = ledger.context.settings
        sessions = [stack.enter_context(closing(Session(h, settings, stop))) for h in lanes]
        threads = stack.enter_context(ThreadPoolExecutor(max(len(lanes), 1)))
        stack.callback(stop.set)
        for session in sessions:
            threads.submit(_run_lane, ledger, session, lanes[session.host], events)
        _collect(ledger, events, len(attempts))
    return attempts, sum(session.requests for session in sessions)


def feed_of(window: Window) -> Feed:
    return DATASETS[f"{window.source}.{window.datasets[0]}"].feed(window.feed)


def _ask(ledger: Ledger, window: Window, now: int) -> Ask:
    state, datasets = ledger.state, datasets_of(window.source)
    source = state.source(window.source)
    # What was ingested by hand takes corrections too.
    ingested = [state.dataset(d.id).ingested for d in datasets if window.feed == "correction"]
    scope = datasets[0].source.scope(ledger.context.settings)
    selection = Selection(names=scope, spans=union(source.wanted, *ingested))
    start, end = seconds(window.start), seconds(window.end)
    return Ask(feed_of(window), start, end, window.names, now, selection, source.documents)


def _run_lane(
    ledger: Ledger, session: Session, lane: list[tuple[Attempt, Ask]], events: SimpleQueue[_Event]
) -> None:
    skipped = []
    for attempt, ask in lane:
        if session.is_down:
            skipped.append(attempt)
            continue
        try:
            for landed in _land(ledger, session, attempt, ask):
                events.put(landed)
        except Exception as error:
            problem = problem_of(error, "")
            attempt.problems.append(problem.model_copy(update={"input": str(attempt.window)}))
        attempt.answered = not attempt.problems
        events.put(attempt)
    if skipped:
        message = f"It is down or refuses this client, so {len(skipped)} more windows stay owed."
        advice = session.host.advice
        problem = Problem(code=Code.FETCH_FAILED, message=message, input=session.name, hint=advice)
        skipped[0].problems.append(problem)
    for attempt in skipped:
        events.put(attempt)


def _land(ledger: Ledger, session: Session, attempt: Attempt, ask: Ask) -> Iterator[_Landed]:
    source, selection = attempt.window.source, ask.selection.model_dump_json()
    for reply in SOURCES[source].fetch(ask, session):
        if not isinstance(reply, Reply):
            attempt.problems.append(reply)
            continue
        now = ledger.context.settings.clock()
        fetch = bronze.land(ledger.home, source, reply.name, reply.body, now)
        dated = min(moment(reply.published), now) if reply.published else now
        yield _Landed(attempt, replace(fetch, dated=dated, selection=selection), reply.document)


def _collect(ledger: Ledger, events: SimpleQueue[_Event], total: int) -> None:
    done, indexed_at = 0, time.monotonic()
    unindexed: list[Fetch] = []
    try:
        while done < total:
            event = events.get()
            if isinstance(event, Attempt):
                done += 1
            else:
                unindexed.append(event.fetch)
                event.attempt.fetches[ledger.state.landed + len(unindexed)] = event.document
            ledger.context.report(Progress("fetch", done, total, "windows"))
            if time.monotonic() - indexed_at > INDEX_EVERY:
                batch, unindexed, indexed_at = unindexed, [], time.monotonic()
                bronze.index(ledger, batch)
    finally:
        bronze.index(ledger, unindexed)
