"""Filed text to typed columns. The worker's DuckDB cleans each distinct value once."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from relay_ray.eqr import clock
from relay_ray.eqr.kinds import NUMBER, SERIAL, TIME, Kind
from relay_ray.eqr.parquet import ARROW_TYPES

Rows = NDArray[np.int64]
NO_ROWS: Rows = np.empty(0, np.int64)
FEW_VALUES = 128


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values, which may include NULL, and an index for each row."""

    values: pa.Array
    index: NDArray[np.signedinteger[Any]]

    @classmethod
    def of_runs(cls, values: pa.Array, lengths: NDArray[np.int64]) -> "Coded":
        encoded = values.dictionary_encode("encode")
        return cls(encoded.dictionary, np.repeat(encoded.indices.to_numpy(), lengths))

    def rows_where(self, flags: NDArray[np.bool_]) -> Rows:
        """The rows whose value is flagged."""
        return np.flatnonzero(flags[self.index]) if flags.any() else NO_ROWS

    def to_arrow(self) -> pa.Array:
        """Text stays a dictionary, which Parquet writes without looking at each row's value."""
        if self.values.type != pa.string():
            return self.values.take(self.index)
        distinct = self.values.dictionary_encode()
        unchanged = len(distinct.dictionary) == len(self.values)
        index = pa.array(self.index) if unchanged else distinct.indices.take(self.index)
        return pa.DictionaryArray.from_arrays(index, distinct.dictionary, safe=False)


def encode(column: pl.Series, *, repeats: bool = True) -> Coded:
    """Most columns repeat one value for thousands of rows, so only each run is looked up."""
    if repeats:
        runs = column.rle().struct
        values = runs.field("value").replace("", None).to_arrow().cast(pa.string())
        return Coded.of_runs(values, runs.field("len").to_numpy())
    encoded = column.to_arrow().dictionary_encode("encode")
    return Coded(encoded.dictionary.cast(pa.string()), encoded.indices.to_numpy())


def clean(db: DuckDBPyConnection, column: pl.Series, kind: Kind) -> tuple[Coded, Rows]:
    """The typed column, and the rows whose value could not be read."""
    filed = encode(column, repeats=kind is not TIME and kind is not NUMBER)
    if kind.rule is None:
        return filed, NO_ROWS
    if len(filed.values) <= FEW_VALUES:
        values, failed = _apply_to_few(db, tuple(filed.values.to_pylist()), kind)
    else:
        values, failed = _apply(db, filed.values, kind)
    return Coded(values, filed.index), filed.rows_where(failed) if kind.fault else NO_ROWS


def as_is(column: pl.Series, kind: Kind) -> pa.Array | None:
    """The column itself, where cleaning has nothing to add to what the parser did."""
    if kind is SERIAL:
        filled = column.replace("", None) if (column == "").any() else column
        return filled.to_arrow(compat_level=pl.CompatLevel.newest())
    return column.to_arrow() if column.dtype == pl.Float64 else None


def _apply(
    db: DuckDBPyConnection, values: pa.Array, kind: Kind
) -> tuple[pa.Array, NDArray[np.bool_]]:
    query = f"""
        SELECT {kind.rule} AS typed, text IS NOT NULL AS filled
        FROM (SELECT nullif(trim(replace(value, '\t', ' ')), '') AS text FROM filed)"""
    db.register("filed", pa.table({"value": values}))
    result = db.sql(query).to_arrow_table()
    typed = result["typed"].combine_chunks().cast(ARROW_TYPES[kind.sql_type])
    return typed, result["filled"].to_numpy() & typed.is_null().to_numpy(zero_copy_only=False)


@lru_cache(2**10)
def _apply_to_few(
    db: DuckDBPyConnection, values: tuple[str | None, ...], kind: Kind
) -> tuple[pa.Array, NDArray[np.bool_]]:
    return _apply(db, pa.array(values, pa.string()), kind)


def in_utc(local: Coded, zone: Coded) -> tuple[pa.Array, Rows]:
    """UTC times, and the rows that a clock change makes a matter of convention."""
    times = local.values.cast(pa.int64()).fill_null(0).to_numpy()
    zones = zone.values.dictionary_encode("encode")
    width = len(times)
    if len(zones.dictionary) * width > len(local.index):
        # Too many combinations to convert them all: convert the ones that occur.
        pairs = zones.indices.to_numpy().astype(np.int64)[zone.index] * width + local.index
        pairs, index = np.unique(pairs, return_inverse=True)
    else:
        pairs = np.arange(len(zones.dictionary) * width)
        index = (zones.indices.to_numpy() * width)[zone.index] + local.index
    by_zone = np.split(pairs % width, np.flatnonzero(np.diff(pairs // width)) + 1)
    names = zones.dictionary.to_pylist()
    utc, cases = np.hstack([clock.to_utc(times[t], z) for t, z in zip(by_zone, names, strict=True)])
    missing = local.values.is_null().to_numpy(zero_copy_only=False)[pairs % width]
    missing |= cases == clock.UNKNOWN_ZONE
    coded = Coded(pa.array(utc, ARROW_TYPES["TIMESTAMP WITH TIME ZONE"], mask=missing), index)
    return coded.to_arrow(), coded.rows_where(~missing & (cases != clock.ORDINARY))
