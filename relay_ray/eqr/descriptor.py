"""The published tree as a Frictionless data package."""

import json
from typing import Any

from relay_ray.eqr.state import DataFile, Quarter, State
from relay_ray.eqr.tables import PUBLISHED, Table
from relay_ray.storage import Snapshot

DESCRIPTOR = "datapackage.json"
VERSION = 1


def data_files(state: State) -> dict[str, DataFile]:
    """By published path. A part keeps its name for as long as it exists."""
    return {
        f"{table}/{name}-{number:04d}.parquet": file
        for name, quarter in state.quarters.items()
        for number, files in sorted(quarter.parts.items())
        for table, file in sorted(files.items())
        if table in PUBLISHED
    }


def documents(snapshot: Snapshot[State], files: dict[str, DataFile]) -> dict[str, bytes]:
    """The tables' schemas and then the descriptor, by published path."""
    tables = sorted({path.partition("/")[0] for path in files})
    contents = {_schema_path(name): _schema(PUBLISHED[name]) for name in tables}
    quarters = snapshot.state.quarters
    contents[DESCRIPTOR] = {
        "name": "ferceqr",
        "title": "FERC Electric Quarterly Reports",
        "description": "Filings to the US Federal Energy Regulatory Commission, read by relay-ray.",
        "created": snapshot.committed_at.isoformat(),
        "relay": {
            "version": VERSION,
            "home": snapshot.state.home_id,
            "snapshot": snapshot.number,
            "excluded_filings": [name for q in quarters.values() for name in q.summary.excluded],
        },
        "sources": [_source(name, quarter) for name, quarter in quarters.items()],
        "resources": [_resource(path, file) for path, file in files.items()],
    }
    return {path: json.dumps(content).encode() for path, content in contents.items()}


def _schema_path(table: str) -> str:
    return f"schemas/{table}.json"


def _schema(table: Table) -> dict[str, Any]:
    return {
        "description": table.description,
        "fields": [
            {"name": c.name, "type": c.kind.field_type, "description": c.description}
            for c in table.columns
        ],
    }


def _source(name: str, quarter: Quarter) -> dict[str, Any]:
    """Frictionless allows only web addresses as paths, and a local one would mean nothing."""
    edition = quarter.edition
    return {
        "title": edition.origin.rpartition("/")[2],
        "year_quarter": name,
        "bytes": edition.bytes,
        "md5": edition.md5,
        "verified_by": quarter.summary.verified_by,
    }


def _resource(path: str, file: DataFile) -> dict[str, Any]:
    return {
        "name": path.removesuffix(".parquet").replace("/", "-"),
        "path": path,
        "format": "parquet",
        "mediatype": "application/vnd.apache.parquet",
        "bytes": file.bytes,
        "hash": f"sha256:{file.sha256}",
        "rows": file.rows,
        "schema": _schema_path(path.partition("/")[0]),
    }
