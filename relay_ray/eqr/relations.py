"""The EQR tables of a snapshot, as SQL views."""

from dataclasses import replace

from relay_ray.eqr.state import Quarter
from relay_ray.eqr.tables import CONTRACTS, PUBLISHED, TRANSACTIONS, Table
from relay_ray.storage import Store, View, read_parquet_sql, sql_text

SUPERSEDED = {
    table.name: replace(
        table,
        name=f"ferceqr__superseded_{table.file}",
        description=f"The {table.file} of filings that a later one in the same archive replaces.",
    )
    for table in (TRANSACTIONS, CONTRACTS)
}
QUERYABLE = (*PUBLISHED.values(), *SUPERSEDED.values())


def views_of(home: Store, quarters: list[Quarter]) -> list[View]:
    views = []
    for name, table in PUBLISHED.items():
        urls = [home.url(file.path) for quarter in quarters for file in quarter.files_of(name)]
        views.append(_view(table, [f"FROM {read_parquet_sql(urls)}"] if urls else [], urls))
    for name, table in SUPERSEDED.items():
        held = [
            (home.url(old.files[name].path), ", ".join(map(sql_text, old.filing_ids)))
            for quarter in quarters
            for old in quarter.superseded
            if name in old.files
        ]
        selects = [
            f"FROM {read_parquet_sql([url])} WHERE filing_id IN ({ids})" for url, ids in held
        ]
        views.append(_view(table, selects, [url for url, _ in held]))
    return views


def _view(table: Table, selects: list[str], urls: list[str]) -> View:
    nulls = ", ".join(f"NULL::{c.kind.sql_type} AS {c.name}" for c in table.columns)
    return View(table.name, " UNION ALL ".join(selects) or f"SELECT {nulls} WHERE false", urls)
