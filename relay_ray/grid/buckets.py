"""How a feed cuts time into requests."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from relay_ray.grid.spans import DAY, HOUR, Span, Spans, intersect, moment, seconds, union
from relay_ray.grid.timeconv import day_start, local, midnight

Bucket = Callable[[Spans], list[Span]]


def up_to(days: int) -> Bucket:
    """Any period up to a length. Reading a held day again is cheaper than another request."""
    size = days * DAY
    return lambda spans: [
        (cut, min(cut + size, end))
        for start, end in union(spans, bridge=DAY)
        for cut in range(start, end, size)
    ]


def one_listing(spans: Spans) -> list[Span]:
    return [(spans[0][0], spans[-1][1])] if spans else []


def whole_hours(spans: Spans) -> list[Span]:
    starts = {hour for start, end in spans for hour in range(start - start % HOUR, end, HOUR)}
    return [(hour, hour + HOUR) for hour in sorted(starts)]


def whole_days(zone: ZoneInfo) -> Bucket:
    return lambda spans: sorted(
        {(day_start(hour, zone), day_start(hour, zone, 1)) for hour, _ in whole_hours(spans)}
    )


def whole_years(zone: ZoneInfo) -> Bucket:
    def bucket(spans: Spans) -> list[Span]:
        years = {
            year
            for start, end in spans
            for year in range(local(start, zone).year, local(end - 1, zone).year + 1)
        }
        return [
            (midnight(date(year, 1, 1), zone), midnight(date(year + 1, 1, 1), zone))
            for year in sorted(years)
        ]

    return bucket


def half_years(spans: Spans) -> list[Span]:
    """Each authority's rows start at its own midnight, 04:00Z to 08:00Z, so the halves overlap."""

    def edge(half: int) -> int:
        return seconds(datetime(half // 2, 1 + 6 * (half % 2), 1, tzinfo=UTC))

    if not spans:
        return []
    halves = range(2 * moment(spans[0][0]).year - 1, 2 * moment(spans[-1][1]).year + 2)
    files = [(edge(half) + 4 * HOUR, edge(half + 1) + 8 * HOUR) for half in halves]
    return [file for file in files if intersect(spans, (file,))]
