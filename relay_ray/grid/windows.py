"""Which windows are owed. `plan` prints them and `run` fetches them; nothing here does I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from relay_ray.errors import Code, Problem
from relay_ray.grid.catalog import Feed, datasets_of, is_pattern
from relay_ray.grid.results import GridPlan, Reason, Window
from relay_ray.grid.spans import (
    DAY,
    HOUR,
    Span,
    Spans,
    intersect,
    moment,
    seconds,
    subtract,
    union,
    within,
)
from relay_ray.grid.standing import SCHEDULER_JITTER, Standing, standings
from relay_ray.grid.state import GridState
from relay_ray.grid.timeconv import day_start
from relay_ray.settings import Settings

Needs = dict[Reason, Spans]


def plan_hourly(state: GridState, settings: Settings, now: datetime) -> GridPlan:
    """Also sets, in `state`, the origin of each source that has not run before."""
    for name in settings.sources:
        source, zone = state.source(name), datasets_of(name)[0].source.zone
        origin = max(day_start(seconds(now), zone, -min(settings.history_days, 10_000)), 0)
        source.origin = origin if source.origin is None else min(origin, source.origin)
    found = standings(state, settings, now, settings.sources)
    windows = [w for s in found for w in _windows(s, {n: _routine(s, n) for n in s.scope})]
    return _plan(state, found, windows)


def plan_backfill(
    state: GridState, settings: Settings, source: str, period: Span, *, missing_only: bool
) -> GridPlan:
    """Also adds the period to what `state` wants, so that whatever fails stays owed."""
    found = standings(state, settings, settings.clock(), [source])
    reach = min(standing.reach(name) for standing in found for name in standing.scope)
    wanted = within((period,), reach, max(standing.due for standing in found))
    state.source(source).backfilled = union(state.source(source).backfilled, wanted)
    windows: list[Window] = []
    for standing in found:
        asked = within(wanted, 0, standing.due)
        needs: dict[str, Needs] = {
            name: {"backfill": intersect(asked, lacking) if missing_only else asked}
            for name, lacking in standing.lacking.items()
        }
        windows += _windows(standing, needs)
    plan = _plan(state, found, windows)
    plan.errors = [problem for standing in found for problem in _expired(standing, period)]
    if period[0] >= max(standing.due for standing in found):
        plan.warnings.append(f"{source} has not published anything of that period yet.")
    return plan


def rereads_deeply(standing: Standing) -> bool:
    last = standing.state.reread_at
    return last is None or standing.now - last >= DAY - SCHEDULER_JITTER


def _routine(standing: Standing, name: str) -> Needs:
    dataset, state, now = standing.dataset, standing.state, standing.now
    start = min(state.fetched_at or now, now) - dataset.recent
    if rereads_deeply(standing):
        start = min(start, (state.reread_at or now) - dataset.lookback)
    start = max(start - start % HOUR, standing.feeds[0].reach(now))
    # A source that is ahead of its usual lag is read up to the present.
    end = max(standing.due, now - now % dataset.step)
    owed = standing.owed(name)
    new = within(owed, state.watermark or 0)
    lookback = within(standing.source_state.wanted, start, end)
    return {"new": new, "gap": subtract(owed, new), "lookback": lookback}


def _windows(standing: Standing, needs: dict[str, Needs]) -> Iterator[Window]:
    """Gives each stretch to the first feed that reaches it."""
    left = {name: union(*by_reason.values()) for name, by_reason in needs.items()}
    everything = union(*left.values())
    for feed in standing.feeds:
        reach = feed.reach(standing.now)
        served = {name: within(left[name], reach) for name in left if feed.carries(name)}
        left |= {name: subtract(left[name], spans) for name, spans in served.items()}
        for names, span in _requests(feed, served):
            reasons = {
                reason
                for name in names
                for reason, spans in needs[name].items()
                if within(intersect(spans, served[name]), *span)
            }
            yield _window(standing, feed, names, span, reasons)
    if (corrections := standing.dataset.corrections) and everything:
        for span in corrections.bucket(within(standing.source_state.wanted, 0, standing.due)):
            yield _window(standing, corrections, standing.scope, span, ["corrections"])


def _requests(feed: Feed, needs: dict[str, Spans]) -> Iterator[tuple[tuple[str, ...], Span]]:
    """Newest first, so that a long history never holds back the present."""
    size = feed.names_per_request
    shared = tuple(name for name in needs if size is None or is_pattern(name))
    whole = (feed.pattern_bucket or feed.bucket)(union(*(needs[name] for name in shared)))
    yield from ((shared, span) for span in reversed(whole))
    if size is None:
        return
    names_by_span: dict[Span, list[str]] = defaultdict(list)
    for name in (name for name in needs if name not in shared):
        for span in feed.bucket(needs[name]):
            names_by_span[span].append(name)
    for span, names in sorted(names_by_span.items(), reverse=True):
        for first in range(0, len(names), size):
            yield tuple(names[first : first + size]), span


def _window(
    standing: Standing, feed: Feed, names: tuple[str, ...], span: Span, reasons: Iterable[Reason]
) -> Window:
    return Window(
        source=standing.dataset.source.name,
        datasets=(standing.dataset.name,),
        feed=feed.name,
        start=moment(span[0]),
        end=moment(span[1]),
        names=names,
        reasons=tuple(sorted(reasons)),
    )


def _plan(state: GridState, found: list[Standing], windows: list[Window]) -> GridPlan:
    feeds = {(s.dataset.source.name, s.dataset.name): s.dataset.feed for s in found}
    distinct: dict[object, Window] = {}
    for window in windows:
        # One six-month file holds both of EIA's datasets.
        report = feeds[window.source, window.datasets[0]](window.feed).report
        key = (report, window.start, window.end, window.names)
        if twin := distinct.get(key):
            reasons = tuple(sorted({*twin.reasons, *window.reasons}))
            update = {"datasets": twin.datasets + window.datasets, "reasons": reasons}
            window = window.model_copy(update=update)
        distinct[key] = window
    return GridPlan(
        windows=sorted(distinct.values(), key=lambda w: (w.source, "lookback" not in w.reasons)),
        gaps=[gap for standing in found for gap in standing.gaps()],
        pending_payloads=state.landed - state.merged,
    )


def _expired(standing: Standing, period: Span) -> Iterator[Problem]:
    if names := [name for name in standing.scope if period[0] < standing.reach(name)]:
        first = moment(max(map(standing.reach, names)))
        yield Problem(
            code=Code.PAST_RETENTION,
            message=f"No feed serves {', '.join(names[:5])} before {first:%Y-%m-%d %H:%MZ}: "
            "that is past the source's retention.",
            input=f"{standing.dataset.id} from {moment(period[0]):%Y-%m-%d}",
            hint=standing.dataset.source.archive,
        )
