"""The unit that has dbt build and test a quarter's marts, and stores the pieces."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from relay_ray.analytics.planning import Job
from relay_ray.analytics.prices import SERIES
from relay_ray.analytics.rules import models_of
from relay_ray.analytics.scanning import write
from relay_ray.analytics.state import FILES, SCANS, Piece
from relay_ray.analytics.tables import BY_HOUR, HUB_PREMIUM, MARTS
from relay_ray.compute import Worker
from relay_ray.eqr.quarters import start_of, step
from relay_ray.eqr.state import DataFile
from relay_ray.eqr.tables import CONTRACTS
from relay_ray.grid.spans import HOUR, Spans, union
from relay_ray.results import Check
from relay_ray.storage import Store, fresh_name, read_parquet_sql
from relay_ray.warehouse.dbt import DuckDBTarget, run_dbt


@dataclass(frozen=True)
class BuildSpec:
    home: Store
    job: Job
    contracts: list[DataFile]
    """The quarter's, and those of the quarter before."""
    has_previous: bool
    prices: str
    """A query of the current observations, over the files that can bear on the job."""


@dataclass
class Built:
    checks: list[Check]
    pieces: dict[tuple[str, str], Piece] = field(default_factory=dict)
    """By mart and quarter. There are none if a test failed."""


def build_marts(spec: BuildSpec, worker: Worker) -> Built:
    worker.close()  # dbt needs a database of its own, which takes over the worker's memory
    with TemporaryDirectory(dir=worker.scratch) as name:
        folder = Path(name)
        target = DuckDBTarget(folder / "marts.duckdb", worker.duckdb_config)
        with duckdb.connect(target.path, config={**target.config}) as db:
            db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            spec.home.attach(db, _sizes(spec))
            _declare_job(db, spec)
            _declare_sources(db, spec)
            models = {model for mart, _ in spec.job.pieces for model in models_of(mart)}
            checks = run_dbt("analytics", target, folder, " ".join(sorted(models)))
            if any(check.status == "fail" for check in checks):
                return Built(checks)
            pieces = {key: _store(db, spec.home, *key, folder) for key in spec.job.pieces}
            return Built(checks, pieces)


def _sizes(spec: BuildSpec) -> dict[str, int]:
    """Of the hundreds of small files that a job reads, so that they are fetched together."""
    scans = spec.job.scans
    sums = {path for scan in scans for path in (scan.sales, scan.hours)}
    folders = {f"{SCANS}/{scan.quarter}" for scan in scans}
    sizes = {e.path: e.size for name in folders for e in spec.home.files(name) if e.path in sums}
    return sizes | {file.path: file.bytes for file in spec.contracts}


def _declare_job(db: duckdb.DuckDBPyConnection, spec: BuildSpec) -> None:
    quarter = spec.job.quarter
    rows = sum(scan.transactions.rows for scan in spec.job.own_scans)
    days = [start_of(step(quarter, by)).date() for by in (0, 1)]
    db.execute(
        """CREATE TABLE job AS SELECT ? AS year_quarter, ? AS first_day, ? AS next_day,
            ? AS has_previous, ? AS transactions""",
        [quarter, *days, spec.has_previous, rows],
    )
    db.execute(
        "CREATE TABLE caiso_hubs AS SELECT unnest(?) AS hub, unnest(?) AS series_id",
        [list(SERIES), list(SERIES.values())],
    )


def _declare_sources(db: duckdb.DuckDBPyConnection, spec: BuildSpec) -> None:
    def read(paths: Iterable[str]) -> str:
        return f"FROM {read_parquet_sql([spec.home.url(path) for path in paths])}"

    job = spec.job
    wanted = " OR ".join({_in_quarter(name) for mart, name in job.pieces if mart in BY_HOUR})
    sources = {
        "sales": read(scan.sales for scan in job.own_scans),
        "filed_hours": read(scan.hours for scan in job.own_scans),
        "wanted_hours": f"{read(scan.hours for scan in job.scans)} WHERE {wanted or 'false'}",
        CONTRACTS.name: read(file.path for file in spec.contracts),
        "observations_current": spec.prices,
    }
    for name, query in sources.items():
        db.execute(f"CREATE VIEW {name} AS {query}")


def _in_quarter(quarter: str) -> str:
    start, end = (start_of(step(quarter, by)).isoformat() for by in (0, 1))
    return f"(hour_utc >= TIMESTAMPTZ '{start}' AND hour_utc < TIMESTAMPTZ '{end}')"


def _store(
    db: duckdb.DuckDBPyConnection, home: Store, mart: str, quarter: str, folder: Path
) -> Piece:
    columns = ", ".join(f"{name}::{kind} AS {name}" for name, kind in MARTS[mart].columns.items())
    rows = f"FROM {mart} WHERE {_in_quarter(quarter) if mart in BY_HOUR else 'true'}"
    path, file = f"{FILES}/{mart}/{quarter}-{fresh_name()}.parquet", folder / "piece"
    count = write(db, f"SELECT {columns} {rows} ORDER BY 1, 2, 3, 4", file)
    home.put(path, file)
    hub_hours = _hub_hours(db, rows) if mart == HUB_PREMIUM.name else {}
    return Piece(path=path, rows=count, hub_hours=hub_hours)


def _hub_hours(db: duckdb.DuckDBPyConnection, rows: str) -> dict[str, Spans]:
    """Stretches with no sales that are under a day long are not worth recording."""
    found = db.execute(f"SELECT hub, list(epoch(hour_utc)::BIGINT) {rows} GROUP BY hub").fetchall()
    return {
        hub: union([(hour, hour + HOUR) for hour in hours], bridge=24 * HOUR)
        for hub, hours in found
    }
