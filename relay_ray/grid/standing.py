"""Where one dataset stands at one time: what it holds, lacks and can no longer get."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from itertools import pairwise

from relay_ray.grid.catalog import Dataset, datasets_of, is_pattern
from relay_ray.grid.results import DatasetGap
from relay_ray.grid.spans import (
    DAY,
    FOREVER,
    HOUR,
    MINUTE,
    Spans,
    intersect,
    moment,
    seconds,
    subtract,
    union,
    within,
)
from relay_ray.grid.state import GridState, Hole
from relay_ray.results import DatasetStatus, Gap
from relay_ray.settings import Settings

STALE_AFTER = 3 * HOUR
SCHEDULER_JITTER = 10 * MINUTE
LONGEST_WAIT = 7 * DAY


def _lapses(held: Spans) -> Spans:
    """Where a series stops although others go on. Fuels and nodes do retire, so a series
    that is not back within a month is missed for its first two days only."""
    return tuple(
        (stop, resume if resume - stop <= 31 * DAY else stop + 2 * DAY)
        for (_, stop), (resume, _) in pairwise((*held, (FOREVER, FOREVER)))
    )


class Standing:
    def __init__(
        self, dataset: Dataset, state: GridState, settings: Settings, now: datetime
    ) -> None:
        self.dataset = dataset
        self.settings = settings
        self.state = state.dataset(dataset.id)
        self.source_state = state.source(dataset.source.name)
        self.rows = sum(p.rows for p in state.partitions if p.dataset == dataset.id)
        self.now = seconds(now)
        self.due = dataset.due(self.now, settings)
        self.scope = dataset.source.scope(settings)
        self.feeds = dataset.open_feeds(settings)

    @cached_property
    def lacking(self) -> dict[str, Spans]:
        """What is wanted and due but not held, for each name in the scope."""
        step = self.dataset.step
        whole = union((a + -a % step, b + -b % step) for a, b in self.source_state.wanted)
        wanted = within(whole, 0, self.due)
        held_by: dict[str, set[Spans]] = defaultdict(set)
        for spans, series in self.state.coverage if wanted else ():
            for name in set(map(self.dataset.name_in, series)):
                held_by[name.upper()].add(spans)
        lacking = {}
        for name in self.scope:
            members = fnmatch.filter(held_by, name) if is_pattern(name) else [name]
            held = {spans for member in members for spans in held_by.get(member, ())}
            whole = subtract(union(*held), union(*map(_lapses, held)))
            if is_pattern(name):
                whole = intersect(whole, self.state.swept.get(name, ()))
            lacking[name] = subtract(wanted, whole)
        return lacking

    def reach(self, name: str) -> int:
        """The earliest time that any feed can supply for a name."""
        return min(feed.reach(self.now) for feed in self.feeds if feed.carries(name))

    def owed(self, name: str) -> Spans:
        """What is lacking, less the holes whose turn has not come."""
        waiting = ((h.start, h.end) for h in self.state.holes.get(name, ()) if h.ask_at > self.now)
        return subtract(self.lacking[name], union(waiting))

    def confirm(self, answered: dict[str, Spans]) -> None:
        """Notes what the source has just answered for, and doubles the wait for what it lacked."""
        for name in filter(is_pattern, answered):
            swept = within(answered[name], 0, self.due)
            if self.feeds[0].names_per_request is None and within(swept, self.due - 1):
                # Such a feed gives every name, so a day that was posted early came whole too.
                early = min(self.state.watermark or 0, self.due + DAY + HOUR)
                swept = union(swept, [(self.due, early)])
            self.state.swept[name] = union(self.state.swept.get(name, ()), swept)
        holes = {name: self._holes(name, answered.get(name, ())) for name in self.scope}
        self.state.holes = {name: found for name, found in holes.items() if found}

    def _holes(self, name: str, answered: Spans) -> list[Hole]:
        known = self.state.holes.get(name, [])
        confirmed = intersect(self.owed(name), answered)
        unasked = subtract(self.lacking[name], confirmed)
        fresh = subtract(confirmed, union((hole.start, hole.end) for hole in known))
        holes = [Hole(*span, 1, self.now) for span in fresh]
        for start, end, times, ask_at in known:
            again = self.now + min((2 ** min(times, 10) - 1) * HOUR, LONGEST_WAIT)
            again -= SCHEDULER_JITTER
            holes += [Hole(*span, times, ask_at) for span in within(unasked, start, end)]
            holes += [Hole(*span, times + 1, again) for span in within(confirmed, start, end)]
        return sorted(holes)

    def gaps(self) -> list[DatasetGap]:
        found: dict[str, dict[str, Spans]] = defaultdict(dict)
        for name, lacking in self.lacking.items():
            confirmed = union((hole.start, hole.end) for hole in self.state.holes.get(name, ()))
            reachable = within(lacking, self.reach(name))
            found["past_retention"][name] = subtract(lacking, reachable)
            found["missing at the source"][name] = intersect(reachable, confirmed)
            found["not fetched yet"][name] = subtract(reachable, confirmed)
        gaps = [
            self._gap(start, end, reason + self._naming(by_name, start, end))
            for reason, by_name in found.items()
            for start, end in union(*by_name.values())
        ]
        unfilled = subtract(self.state.ingested, union(*(c.spans for c in self.state.coverage)))
        for start, end in subtract(unfilled, union(*self.lacking.values())):
            gaps.append(self._gap(start, end, "missing from an ingested file"))
        return sorted(gaps, key=lambda gap: gap.start)

    def _naming(self, by_name: dict[str, Spans], start: int, end: int) -> str:
        names = [name for name, spans in by_name.items() if within(spans, start, end)]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return "" if len(names) == len(self.scope) else f": {', '.join(names[:3])}{more}"

    def _gap(self, start: int, end: int, reason: str) -> DatasetGap:
        source, name = self.dataset.source.name, self.dataset.name
        return DatasetGap(
            source=source, dataset=name, start=moment(start), end=moment(end), reason=reason
        )

    def status(self) -> DatasetStatus:
        """Staleness counts from what should be published by now, so a source's lag is none."""
        mark = self.state.watermark
        # A mistyped date can carry the watermark years ahead, and must not hide a dead feed.
        held = within(union(*(c.spans for c in self.state.coverage)), 0, self.now + 3 * DAY)
        newest = min(mark, held[-1][1]) if mark and held else None
        behind = (newest or 0) < self.dataset.due(self.now - STALE_AFTER, self.settings)
        return DatasetStatus(
            source=self.dataset.source.name,
            dataset=self.dataset.name,
            rows=self.rows,
            watermark=None if mark is None else moment(mark),
            gaps=[Gap(start=gap.start, end=gap.end, reason=gap.reason) for gap in self.gaps()],
            stale=behind and self.dataset.source.name in self.settings.sources,
            staleness_hours=round(max(self.due - newest, 0) / HOUR, 2) if newest else None,
        )


def standings(
    state: GridState, settings: Settings, now: datetime, sources: Iterable[str]
) -> list[Standing]:
    found = (dataset for source in dict.fromkeys(sources) for dataset in datasets_of(source))
    return [Standing(dataset, state, settings, now) for dataset in found]
