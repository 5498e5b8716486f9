"""The unit that sums one file of transactions, so that no later step has to read them."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from jinja2 import Environment

from relay_ray.analytics.planning import Scan
from relay_ray.compute import Worker
from relay_ray.eqr.quarters import start_of, step
from relay_ray.storage import Store, read_parquet_sql, sql_text


@dataclass(frozen=True)
class ScanSpec:
    home: Store
    scan: Scan
    macros: str
    """The text of the dbt project's scan macros. A dbt run for each file would cost more."""


def write(db: duckdb.DuckDBPyConnection, query: str, file: Path) -> int:
    options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1"
    copy = f"COPY ({query}) TO {sql_text(str(file))} ({options})"
    return int(db.execute(copy).fetchall()[0][0])


def scan_file(spec: ScanSpec, worker: Worker) -> None:
    home, scan = spec.home, spec.scan
    sql: Any = Environment().from_string(spec.macros).module
    home.attach(worker.db)
    with TemporaryDirectory(dir=worker.scratch) as folder, worker.db.cursor() as db:
        _declare_sources(db, home, scan)
        sales, hours = Path(folder, "sales"), Path(folder, "hours")
        write(db, sql.scan_sales(), sales)
        db.execute(f"CREATE TEMP VIEW sales AS FROM {read_parquet_sql([str(sales)])}")
        db.execute(f"CREATE TEMP TABLE blocks AS {sql.scan_blocks()}")
        write(db, sql.scan_hours(), hours)
        home.put(scan.sales, sales)
        home.put(scan.hours, hours)


def _declare_sources(db: duckdb.DuckDBPyConnection, home: Store, scan: Scan) -> None:
    db.execute("SET TimeZone = 'UTC'")
    for name, by in (("earliest", 0), ("latest", 2)):
        time = start_of(step(scan.quarter, by)).isoformat()
        db.execute(f"SET VARIABLE {name} = TIMESTAMPTZ '{time}'")
    for name, file in (("transactions", scan.transactions), ("contracts", scan.contracts)):
        db.execute(f"CREATE TEMP VIEW {name} AS FROM {read_parquet_sql([home.url(file.path)])}")
