"""A DuckDB that can open the files of the tables that a query names, and nothing else."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import duckdb

from relay_ray.compute.scratch import scratch_folder
from relay_ray.context import Context
from relay_ray.errors import Code, RelayError
from relay_ray.operations.statement import NAME_A_TABLE, refusal, tables_read
from relay_ray.operations.tables import all_tables, views_named
from relay_ray.results import TableInfo
from relay_ray.storage import View, sql_text

CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
}


@dataclass(frozen=True)
class Sandbox:
    db: duckdb.DuckDBPyConnection
    scratch: Path
    """The one folder that it may write to."""
    warnings: list[str]


@contextmanager
def sandbox(
    context: Context, sql: str, as_of: datetime | None, timeout: float | None = None
) -> Iterator[Sandbox]:
    with (
        scratch_folder(context.settings.scratch) as scratch,
        duckdb.connect(config={**CONFIG, "temp_directory": str(scratch)}) as db,
        _coded(sql, db.interrupt, timeout),
    ):
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        views = views_named(context, tables_read(db, sql), as_of)
        context.home.attach(db)
        _seal(db, views)
        # A mistyped home, or a flow that has not run, must not pass for an answer of zero.
        then = " as of that time" if as_of else ""
        empty = [f"{context.home} has no {v.name}{then}." for v in views if not v.files]
        yield Sandbox(db, scratch, empty)


def _seal(db: duckdb.DuckDBPyConnection, views: Sequence[View]) -> None:
    files = ", ".join(map(sql_text, {file for view in views for file in view.files}))
    db.execute(f"SET allowed_paths = [{files}]; SET enable_external_access = false")
    named = {view.name for view in views}
    for view in (*(_outline(table) for table in all_tables() if table.name not in named), *views):
        db.execute(f"CREATE VIEW {view.name} AS {view.sql}")
    db.execute("SET lock_configuration = true")


def _outline(table: TableInfo) -> View:
    """Shows in SHOW TABLES and the information schema, and cannot pass for an empty table."""
    columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in table.columns.items())
    return View(table.name, f"SELECT {columns} WHERE error('Name {table.name} after FROM')")


@contextmanager
def _coded(sql: str, interrupt: Callable[[], None], timeout: float | None) -> Iterator[None]:
    done, late = threading.Event(), threading.Event()

    def watch() -> None:
        # An interrupt between two statements is lost, so it is repeated.
        while not done.wait(0.05 if late.is_set() else timeout):
            late.set()
            interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except (duckdb.Error, OSError, RuntimeError) as error:
        if late.is_set():
            message = f"It ran past its limit of {timeout:g} s."
            hint = "Filter on year_quarter, a seller or a time, or use a mart."
            raise RelayError(Code.LIMIT_EXCEEDED, message, "query", hint) from None
        raise _explained(sql, error) from None
    finally:
        done.set()
        watcher.join()


def _explained(sql: str, error: BaseException) -> BaseException:
    if isinstance(error.__cause__, KeyboardInterrupt):
        return error.__cause__
    if isinstance(error, duckdb.PermissionException):
        return refusal(sql, "A query cannot open files or URLs.", NAME_A_TABLE)
    if isinstance(error, duckdb.OutOfMemoryException):
        hint = "Filter or aggregate sooner, or give RELAY_SCRATCH a larger disk."
        return RelayError(Code.LIMIT_EXCEEDED, str(error).splitlines()[0], "query", hint)
    if isinstance(error, duckdb.IOException) or not isinstance(error, duckdb.Error):
        return error
    hint = "`relay describe TABLE` lists a table's columns."
    return refusal(sql, str(error).partition("\n\nLINE ")[0], hint)
