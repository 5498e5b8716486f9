"""Copies the changed months of the grid marts from the warehouse into the home."""

from datetime import date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from relay_ray.results import TableInfo
from relay_ray.storage import Store, fresh_name
from relay_ray.warehouse.build import stale_days
from relay_ray.warehouse.engine import Engine
from relay_ray.warehouse.marts import FOLDER, Marts, snapshots
from relay_ray.warehouse.tables import STORED

_TYPES = {
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "DOUBLE": pa.float64(),
    "INTEGER": pa.int32(),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
    "VARCHAR": pa.string(),
}


def export(
    engine: Engine, home: Store, definition: str, snapshot: int, scratch: Path, at: datetime
) -> None:
    """Does nothing when the home has these marts, as it may after a warehouse was rebuilt."""
    history = snapshots(home)
    parent = history.latest()
    if parent and parent.state.definition == definition and parent.state.snapshot <= snapshot:
        marts = parent.state.model_copy(deep=True)
    else:
        marts = Marts(definition=definition, snapshot=0, files={t.name: {} for t in STORED})
    if marts.snapshot == snapshot:
        return
    for month in sorted({day.replace(day=1) for day in stale_days(engine, marts.snapshot)}):
        for table in STORED:
            file = scratch / f"{month:%Y-%m}-{fresh_name()}.parquet"
            if _write_month(engine, table, month, file):
                path = f"{FOLDER}/{table.name}/{file.name}"
                home.put(path, file)
                marts.files[table.name][f"{month:%Y-%m}"] = path
    marts.snapshot = snapshot
    history.commit(marts, parent, at)
    _prune(home)


def _write_month(engine: Engine, table: TableInfo, month: date, file: Path) -> int:
    schema = pa.schema({name: _TYPES[kind] for name, kind in table.columns.items()})
    end = (month + timedelta(31)).replace(day=1)
    select = f"""
        SELECT {", ".join(table.columns)} FROM {table.name}
        WHERE day >= '{month}' AND day < '{end}'"""
    rows = 0
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in engine.batches(select):
            writer.write_batch(batch.cast(schema))
            rows += batch.num_rows
    return rows


def _prune(home: Store) -> None:
    """Nothing reads old marts, except a query that began before the commit: it keeps the last."""
    history = snapshots(home)
    numbers = history.numbers()
    kept = {path for number in numbers[-2:] for path in history.read(number).state.paths()}
    history.sweep(FOLDER, kept, numbers[:-2], dry_run=False)
