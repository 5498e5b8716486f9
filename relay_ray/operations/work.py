"""Hands each command to the flow that owns its subject. Whatever writes is stored as a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from relay_ray.analytics import flow as analytics
from relay_ray.context import Context
from relay_ray.eqr import flow as eqr
from relay_ray.eqr.results import QuarterlyOptions
from relay_ray.errors import Code, RelayError
from relay_ray.grid import flow as grid
from relay_ray.operations.results import Changes, Flow, GridSource, Plan, Record, Source
from relay_ray.operations.runs import flow_of, recorded
from relay_ray.operations.times import Time, parse_time
from relay_ray.results import Result

NO_OPTIONS = QuarterlyOptions()


def plan(context: Context, flow: Flow, options: QuarterlyOptions) -> Plan:
    if _is_quarterly(flow, options):
        return eqr.plan(context, options)
    return grid.plan(context) if flow == "hourly" else analytics.plan(context)


def run(context: Context, flow: Flow, options: QuarterlyOptions = NO_OPTIONS) -> Record:
    def work() -> Result:
        if _is_quarterly(flow, options):
            return eqr.run(context, options)
        return grid.run(context) if flow == "hourly" else analytics.run(context)

    return recorded(context, "run", flow, work)


@dataclass(frozen=True)
class Period:
    start: Time
    end: Time
    missing_only: bool = False


def backfill(
    context: Context, source: Source, period: Period, options: QuarterlyOptions = NO_OPTIONS
) -> Record:
    def work() -> Result:
        if not _is_quarterly(source, options):
            start, end = parse_time(period.start), parse_time(period.end)
            return grid.backfill(context, source, start, end, missing_only=period.missing_only)
        if options.quarters:
            message = "A backfill takes its quarters from --start and --end."
            raise RelayError(Code.CONFIG_INVALID, message, "--quarter", "Leave it out.")
        return eqr.backfill(context, str(period.start), str(period.end), options)

    return recorded(context, "backfill", source, work)


def reprocess(context: Context, source: Source, options: QuarterlyOptions) -> Record:
    def work() -> Result:
        if _is_quarterly(source, options):
            return eqr.reprocess(context, options)
        return grid.reprocess(context, source)

    return recorded(context, "reprocess", source, work)


def ingest(
    context: Context, source: GridSource, files: Sequence[str], fetched_at: datetime | None
) -> Record:
    return recorded(
        context, "ingest", source, lambda: grid.ingest(context, source, files, fetched_at)
    )


def changes(context: Context, source: Source, since: datetime | None, limit: int) -> Changes:
    if source == eqr.SOURCE:
        return eqr.changes(context, since, limit)
    return grid.changes(context, source, since, limit)


def _is_quarterly(subject: str, options: QuarterlyOptions) -> bool:
    """Refuses the quarterly flow's options elsewhere, where they would be ignored in silence."""
    if flow_of(subject) == "quarterly":
        return True
    if given := options.model_dump(exclude_defaults=True):
        message = f"This is for the quarterly flow, not for {subject}."
        raise RelayError(Code.CONFIG_INVALID, message, ", ".join(given), "Leave it out.")
    return False
