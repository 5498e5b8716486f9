"""Turns one table's well-formed records into typed row groups."""

import math
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from relay_ray.eqr.batch import Batch, by_header, other_columns
from relay_ray.eqr.cleaning import Coded, as_is, clean, encode, in_utc
from relay_ray.eqr.faults import FaultLog, Source
from relay_ray.eqr.kinds import NUMBER
from relay_ray.eqr.parquet import ROW_GROUP, TableFile
from relay_ray.eqr.records import Block
from relay_ray.eqr.tables import TRANSACTIONS, Column

PARSE_BYTES = 28 * 2**20
"""Under 32 MiB, above which glibc maps fresh pages for every batch."""
GROUP_BYTES = 2**27


class Loader:
    """Blocks wait until there are enough to parse, and then enough to make a row group."""

    def __init__(
        self, db: DuckDBPyConnection, file: TableFile, raw: TableFile | None, log: FaultLog
    ) -> None:
        self._db, self._file, self._raw, self._log = db, file, raw, log
        self._table = file.table
        self._numbers = {h: c for h, c in file.table.filed.items() if c.kind is NUMBER}
        self._header: tuple[str, ...] = ()
        self._unparsed, self._group = Batch(), Batch()
        self._frames: list[pl.DataFrame] = []
        self._raw_frames: list[pl.DataFrame] = []

    def add(self, source: Source, header: tuple[str, ...], block: Block) -> None:
        if header != self._header:
            self._parse()
            self._header = header
        self._unparsed.add(source, block)
        self._group.add(source, block)
        # The raw mirror keeps a second, all-text copy of the group.
        share = 0.5 if self._raw else 1
        if self._group.rows >= ROW_GROUP * share or self._group.bytes >= GROUP_BYTES * share:
            self.flush()
        elif self._unparsed.bytes >= PARSE_BYTES:
            self._parse()

    def flush(self) -> None:
        self._parse()
        if not self._frames:
            return
        self._file.write(self._typed(pl.concat(self._frames)))
        if self._raw:
            text = {c.name: encode(c).to_arrow() for c in pl.concat(self._raw_frames)}
            self._raw.write(pa.table(text | self._group.lineage(self._raw.table)))
        self._group, self._frames, self._raw_frames = Batch(), [], []

    def _parse(self) -> None:
        batch, self._unparsed = self._unparsed, Batch()
        if not batch.rows:
            return
        self._frames.append(self._with_numbers(batch))
        if self._raw:
            text, known = batch.parse(self._header), self._table.headers
            others = other_columns(text, self._header, known)
            self._raw_frames.append(
                by_header(text, self._header, known).with_columns(other_columns=others)
            )

    def _with_numbers(self, batch: Batch) -> pl.DataFrame:
        """The parser reads plain numbers itself; any other spelling sends the batch to cleaning."""
        names = list(self._table.filed)
        with suppress(pl.exceptions.ComputeError):
            frame = by_header(batch.parse(self._header, list(self._numbers)), self._header, names)
            numbers = [frame[name].cast(pl.Float64) for name in self._numbers]
            if all(math.isfinite(column.sum()) for column in numbers):
                return frame.with_columns(numbers)
        frame = by_header(batch.parse(self._header), self._header, names)
        return frame.with_columns(
            pl.Series(name, self._clean(frame[name], column, batch).to_arrow())
            for name, column in self._numbers.items()
        )

    def _typed(self, frame: pl.DataFrame) -> pa.Table:
        arrays = self._group.lineage(self._table)
        coded: dict[str, Coded] = {}
        for header, column in self._table.filed.items():
            if (array := as_is(frame[header], column.kind)) is None:
                coded[column.name] = self._clean(frame[header], column, self._group)
                array = coded[column.name].to_arrow()
            arrays[column.name] = array
        if self._table is TRANSACTIONS:
            zone = coded["timezone"]
            arrays["transaction_begin_utc"], begins = in_utc(coded["transaction_begin_date"], zone)
            arrays["transaction_end_utc"], ends = in_utc(coded["transaction_end_date"], zone)
            for source, _, rows in self._group.locate(np.union1d(begins, ends)):
                source.filing.clock_change_rows += len(rows)
        return pa.table(arrays)

    def _clean(self, text: pl.Series, column: Column, batch: Batch) -> Coded:
        coded, unreadable = clean(self._db, text, column.kind)
        batch.log_nulled(unreadable, column, self._log)
        if column.allowed:
            unknown = [
                bool(code) and code not in column.allowed for code in coded.values.to_pylist()
            ]
            for source, _, rows in batch.locate(coded.rows_where(np.array(unknown))):
                source.filing.unknown_codes += len(rows)
        return coded
