"""What the operations call for the flow `analytics`."""

from datetime import datetime

from relay_ray.analytics.planning import Agenda, scans_of
from relay_ray.analytics.prices import backfills
from relay_ray.analytics.results import AnalyticsPlan, AnalyticsRun, Outlook
from relay_ray.analytics.state import AREA, FILES, SCANS, State, history, read_state
from relay_ray.analytics.tables import MARTS
from relay_ray.context import Context
from relay_ray.eqr.flow import stored_quarters
from relay_ray.errors import problem_of
from relay_ray.results import Garbage, TableInfo
from relay_ray.storage import Store, View, hold_lock, read_parquet_sql
from relay_ray.warehouse.refresh import check_warehouse, mirror_tables


def plan(context: Context) -> AnalyticsPlan:
    agenda = Agenda(context.home, read_state(context.home))
    quarters = [agenda.describe(job) for job in agenda.jobs]
    result = AnalyticsPlan(quarters=quarters, up_to_date=agenda.up_to_date())
    _advise(result, agenda, context)
    return result


def run(context: Context) -> AnalyticsRun:
    from relay_ray.analytics.runner import Runner

    home = context.home
    check_warehouse(context.settings)
    with hold_lock(home, AREA, context.notice) as lock:
        with context.stage("plan"):
            snapshot = history(home).latest()
            agenda = Agenda(home, snapshot.state if snapshot else State())
        with context.stage("marts"):
            result = Runner(context, lock, agenda, snapshot).run()
        if agenda.state.pieces:
            with context.stage("warehouse"):
                lock.check()
                _mirror(result, agenda.state, context)
    _advise(result, agenda, context)
    return result


def tables() -> list[TableInfo]:
    return list(MARTS.values())


def views(home: Store, as_of: datetime | None) -> list[View]:
    """Marts have no history, so there are none as of a past time."""
    if as_of is not None:
        return []
    state = read_state(home)
    return [_view(table, list(map(home.url, state.paths(table.name)))) for table in tables()]


def gc(context: Context, keep_since: datetime | None, dry_run: bool) -> list[Garbage]:
    """The sums of a transactions file stay for as long as the file is current."""
    home, snapshots = context.home, history(context.home)
    with hold_lock(home, AREA, context.notice) as lock:
        expired, kept = snapshots.split(keep_since)
        states = [snapshots.read(number).state for number in kept]
        pieces = [path for state in states for mart in state.pieces for path in state.paths(mart)]
        scans = [scan for found in scans_of(stored_quarters(home)).values() for scan in found]
        sums = [path for scan in scans for path in (scan.sales, scan.hours)]
        lock.check()
        garbage = snapshots.sweep(FILES, pieces, expired, dry_run=dry_run)
        unused = snapshots.sweep(SCANS, sums, [], dry_run=dry_run)
    garbage.files += unused.files
    garbage.bytes += unused.bytes
    return [garbage]


def _mirror(result: AnalyticsRun, state: State, context: Context) -> None:
    """A fault here stops nothing: the home holds the marts, and the next run catches up."""
    home = context.home
    try:
        mirror_tables(context, {mart: list(map(home.url, state.paths(mart))) for mart in MARTS})
    except Exception as error:
        result.errors.append(problem_of(error, "the warehouse"))


def _advise(result: Outlook, agenda: Agenda, context: Context) -> None:
    result.backfills, warnings = backfills(agenda.grid, agenda.hub_hours(), context.settings)
    result.warnings += warnings
    if not agenda.quarters:
        result.warnings.append("The home holds no EQR quarter. Run `relay run quarterly` first.")


def _view(table: TableInfo, urls: list[str]) -> View:
    nulls = ", ".join(f"NULL::{kind} AS {name}" for name, kind in table.columns.items())
    sql = f"SELECT * FROM {read_parquet_sql(urls)}" if urls else f"SELECT {nulls} WHERE false"
    return View(table.name, sql, urls)
