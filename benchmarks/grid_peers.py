"""dlt and gridstatus at the grid benchmarks' work. Their imports are outside the timings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import pyarrow.parquet as pq


def dlt_pipeline(folder: Path) -> Any:
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="ERROR")
    import dlt  # type: ignore[import-not-found]

    destination = dlt.destinations.duckdb(str(folder / "dlt.duckdb"))
    return dlt.pipeline("bench", str(folder), destination=destination, dataset_name="grid")


def dlt_merge(pipeline: Any, file: Path) -> None:
    """scd2 of Arrow data needs a hash of each row. If the file has none, dlt's helper adds it."""
    from dlt.sources.helpers.transform import add_row_hash_to_table  # type: ignore

    table = pq.read_table(file)
    if "row_hash" not in table.column_names:
        table = add_row_hash_to_table("row_hash")(table)
    scd2 = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"}
    pipeline.run(table, table_name="observations", write_disposition=scd2)


@contextmanager
def gridstatus_caiso(body: bytes) -> Iterator[Any]:
    """A client whose every request is answered with `body`."""
    import gridstatus  # type: ignore[import-not-found]

    headers = {"Content-Disposition": "inline; filename=day.zip;"}
    reply = SimpleNamespace(status_code=200, content=body, headers=headers)
    with (
        patch("requests.get", return_value=reply),
        patch.object(gridstatus.gs_logging.logger, "disabled", True),
    ):
        yield gridstatus.CAISO()
