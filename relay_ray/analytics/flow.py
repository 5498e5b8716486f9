"""What the operations call for the flow `analytics`."""

from datetime import datetime

from relay_ray.analytics.results import AnalyticsPlan, AnalyticsRun
from relay_ray.analytics.state import read_state
from relay_ray.analytics.tables import MARTS
from relay_ray.context import Context
from relay_ray.results import Garbage, TableInfo
from relay_ray.storage import Store, View, read_parquet_sql


def plan(context: Context) -> AnalyticsPlan:
    raise NotImplementedError


def run(context: Context) -> AnalyticsRun:
    raise NotImplementedError


def tables() -> list[TableInfo]:
    return list(MARTS.values())


def views(home: Store, as_of: datetime | None) -> list[View]:
    """Marts have no history, so there are none as of a past time."""
    if as_of is not None:
        return []
    state = read_state(home)
    return [_view(table, list(map(home.url, state.paths(table.name)))) for table in tables()]


def gc(context: Context, keep_since: datetime | None, dry_run: bool) -> list[Garbage]:
    raise NotImplementedError


def _view(table: TableInfo, urls: list[str]) -> View:
    nulls = ", ".join(f"NULL::{kind} AS {name}" for name, kind in table.columns.items())
    sql = f"SELECT * FROM {read_parquet_sql(urls)}" if urls else f"SELECT {nulls} WHERE false"
    return View(table.name, sql, urls)
