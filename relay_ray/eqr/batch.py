"""Blocks of records from many filings, handled as one: a query a file would cost too much."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from relay_ray.eqr.cleaning import Coded, Rows
from relay_ray.eqr.faults import FaultLog, Source
from relay_ray.eqr.records import Block, Fault
from relay_ray.eqr.tables import FILING, QUARTER, SOURCE_ROW, Column, Table


@dataclass
class Batch:
    pieces: list[tuple[Source, Block]] = field(default_factory=list)
    rows: int = 0
    bytes: int = 0

    def add(self, source: Source, block: Block) -> None:
        self.pieces.append((source, block))
        self.rows += len(block.ends)
        self.bytes += len(block.data)

    def parse(self, header: Sequence[str], numbers: Sequence[str] = ()) -> pl.DataFrame:
        """Columns are named by position, since a header may repeat a name or leave one blank."""
        schema = {str(i): pl.Float64 if h in numbers else pl.String for i, h in enumerate(header)}
        # A header of our own also keeps Polars from taking the first bytes for a BOM or for gzip.
        lines = [",".join(schema).encode(), b"\n", *(block.data for _, block in self.pieces)]
        frame = pl.read_csv(b"".join(lines), schema=schema)
        if frame.height != self.rows:
            raise RuntimeError(f"{self.rows} records were counted but {frame.height} were parsed")
        return frame

    def lineage(self, table: Table) -> dict[str, pa.Array]:
        """The columns that say where each row came from."""
        lengths = np.array([len(block.ends) for _, block in self.pieces])
        sources = [source for source, _ in self.pieces]
        stamps: dict[str, Sequence[str | None]] = {
            QUARTER.name: [source.quarter for source in sources],
            FILING.name: [source.filing.id for source in sources],
        }
        if (company := table.columns[1]).filed_as is None:
            stamps[company.name] = [source.filing.seller for source in sources]
        return {
            SOURCE_ROW.name: pa.array(np.concatenate([b.source_rows for _, b in self.pieces])),
            **{
                name: Coded.of_runs(pa.array(values, pa.string()), lengths).to_arrow()
                for name, values in stamps.items()
            },
        }

    def locate(self, rows: Rows) -> Iterator[tuple[Source, Block, Rows]]:
        """Splits sorted rows of the batch into rows of its blocks."""
        if len(rows):
            starts = np.cumsum([0, *(len(block.ends) for _, block in self.pieces)])
            groups = np.split(rows, np.searchsorted(rows, starts[1:-1]))
            for (source, block), start, group in zip(self.pieces, starts, groups, strict=False):
                if len(group):
                    yield source, block, group - start

    def log_nulled(self, rows: Rows, column: Column, log: FaultLog) -> None:
        error_type = column.kind.fault or ""
        for source, block, found in self.locate(rows):
            faults = (
                Fault(
                    int(block.source_rows[row]), error_type, "nulled", block.line(row), column.name
                )
                for row in found.tolist()
            )
            log.add(source, faults)


def by_header(frame: pl.DataFrame, header: Sequence[str], names: Sequence[str]) -> pl.DataFrame:
    """The named columns of a parsed frame; one that the file lacks is all NULL."""
    missing = pl.Series(dtype=pl.String).extend_constant
    return pl.DataFrame(
        {
            name: frame[str(header.index(name))] if name in header else missing(None, frame.height)
            for name in names
        }
    )


def other_columns(frame: pl.DataFrame, header: Sequence[str], known: Sequence[str]) -> pl.Series:
    """Whatever `by_header` leaves, as JSON."""
    others = {
        str(i): name if name and header.count(name) == 1 else f"{name}#{i + 1}"
        for i, name in enumerate(header)
        if name not in known or header.index(name) != i
    }
    if not others:
        return pl.Series(dtype=pl.String).extend_constant(None, frame.height)
    rows = frame[list(others)].iter_rows()
    return pl.Series([json.dumps(dict(zip(others.values(), row, strict=True))) for row in rows])
