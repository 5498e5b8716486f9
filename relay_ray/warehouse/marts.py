"""The grid marts as the home keeps them: one Parquet file for each mart and month."""

from datetime import datetime

from pydantic import BaseModel

from relay_ray.context import Context
from relay_ray.results import Garbage, TableInfo
from relay_ray.storage import Snapshots, Store, View, hold_lock, read_parquet_sql, sql_text
from relay_ray.warehouse.tables import FRESHNESS, STORED

FOLDER = "marts/files"


class Marts(BaseModel):
    definition: str
    """A digest of the SQL that built them, and of the grid history that it read."""
    snapshot: int
    """The grid snapshot that they reflect."""
    files: dict[str, dict[str, str]]
    """Paths in the home, by mart and month."""

    def paths(self) -> set[str]:
        return {path for months in self.files.values() for path in months.values()}


def snapshots(home: Store) -> Snapshots[Marts]:
    return Snapshots(home, "marts", Marts)


def tables() -> list[TableInfo]:
    return [*STORED, FRESHNESS]


def views(home: Store, as_of: datetime | None, now: datetime) -> list[View]:
    """Marts have no history, so there are none as of a past time."""
    if as_of is not None:
        return []
    snapshot = snapshots(home).latest()
    files = snapshot.state.files if snapshot else {}
    *others, days = (_view(home, table, files.get(table.name, {})) for table in STORED)
    freshness = f"""
        SELECT series_id, source, dataset, min(first_ts) AS first_ts, max(last_ts) AS last_ts,
            max(known_at) AS known_at, sum(observations)::BIGINT AS observations,
            (epoch({sql_text(now.isoformat())}::TIMESTAMPTZ) - epoch(max(last_ts))) / 3600
                AS staleness_hours
        FROM ({days.sql}) GROUP BY series_id, source, dataset"""
    return [*others, days, View(FRESHNESS.name, freshness, days.files)]


def gc(context: Context, keep_since: datetime | None, dry_run: bool) -> list[Garbage]:
    with hold_lock(context.home, "grid", context.notice):
        history = snapshots(context.home)
        expired, kept = history.split(keep_since)
        referenced = (path for number in kept for path in history.read(number).state.paths())
        return [history.sweep(FOLDER, referenced, expired, dry_run=dry_run)]


def _view(home: Store, table: TableInfo, months: dict[str, str]) -> View:
    if urls := [home.url(months[month]) for month in sorted(months)]:
        return View(table.name, f"SELECT * FROM {read_parquet_sql(urls)}", urls)
    columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in table.columns.items())
    return View(table.name, f"SELECT {columns} WHERE false")
