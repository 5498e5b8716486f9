"""Stored files as SQL relations."""

from collections.abc import Sequence
from dataclasses import dataclass


def sql_text(value: str) -> str:
    """A DuckDB string literal, for the places that take no parameter."""
    return "'" + value.replace("'", "''") + "'"


def read_parquet_sql(urls: Sequence[str]) -> str:
    files = ", ".join(sql_text(url) for url in urls)
    return f"read_parquet([{files}], hive_partitioning = false)"


@dataclass(frozen=True)
class View:
    """A table of the home: a DuckDB SELECT, which may name earlier views, and the URLs it reads."""

    name: str
    sql: str
    files: Sequence[str] = ()
