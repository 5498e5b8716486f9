"""Append-only tables in few files: the newest is rewritten until it is full."""

import io
from collections.abc import Sequence

import polars as pl

from relay_ray.grid.ledger import TABLES, Ledger
from relay_ray.grid.state import Segment
from relay_ray.storage import Store, fresh_name

SEGMENT_ROWS = 5000


def append(ledger: Ledger, segments: list[Segment], name: str, rows: pl.DataFrame) -> None:
    rows = rows.with_columns(known_at=pl.lit(ledger.context.settings.clock()))
    if segments and segments[-1].rows < SEGMENT_ROWS:
        rows = pl.concat([read(ledger.home, [segments.pop()]), rows])
    path = f"{TABLES}/{name}/{fresh_name()}.parquet"
    write_parquet(ledger.home, path, rows)
    segments.append(Segment(path=path, rows=rows.height))


def read(home: Store, segments: Sequence[Segment]) -> pl.DataFrame:
    return pl.concat(pl.read_parquet(home.read(segment.path)) for segment in segments)


def write_parquet(home: Store, path: str, rows: pl.DataFrame) -> None:
    buffer = io.BytesIO()
    rows.write_parquet(buffer, compression="zstd", compression_level=1)
    home.write(path, buffer.getvalue())
