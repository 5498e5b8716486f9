import itertools
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from relay_ray.errors import RelayError
from relay_ray.warehouse.refresh import mirror_tables
from tests.warehouse.faults import crash_after, inserts_repeated
from tests.warehouse.synthetic import NOW


def file(home, *numbers):
    return home.write(pa.table({"n": pa.array(numbers, pa.int64())}))


def mirrored(home, *urls):
    mirror_tables(home.context, {"sales": urls})
    return shown(home)


def shown(home):
    return [row["n"] for row in home.query("SELECT * FROM sales")]


def test_a_table_follows_its_files_and_reads_only_the_new_ones(home):
    first, second, third, empty = file(home, 1, 1), file(home, 2), file(home, 3), file(home)
    assert mirrored(home, first, second) == [1, 1, 2]
    Path(first).unlink()
    with inserts_repeated():
        assert mirrored(home, first, third) == [1, 1, 3]
    assert mirrored(home, third, second) == [2, 3]
    assert mirrored(home, empty) == []


def test_types_and_nulls_survive_and_a_change_of_columns_replaces_the_table(home):
    mirrored(home, file(home, 1))
    row = {"seller name": "Ü's", "mwh": 1.5, "price": Decimal("1.25"), "firm": True, "n": 2**40}
    row |= {"day": date(1960, 1, 1), "at": NOW}
    rows = [row | {"tags": ["a"]}, dict.fromkeys(row) | {"tags": []}]
    mirror_tables(home.context, {"sales": [home.write(pa.Table.from_pylist(rows))]})
    assert home.query("SELECT * FROM sales") == rows[::-1]
    with home.open() as engine:
        assert sum(name.startswith("relay_mirror") for name in engine.relations()) == 1
    mirror_tables(home.context, {"sales": []})
    with home.open() as engine:
        assert not [name for name in engine.relations() if "mirror" in name or name == "sales"]


def test_a_crash_after_any_write_shows_the_old_files_or_the_new(home):
    old, new = file(home, 1, 2, 3), file(home, 4, 5, 6)
    for writes in itertools.count(1):
        assert mirrored(home, old) == [1, 2, 3]
        with crash_after(writes) as crashed:
            mirror_tables(home.context, {"sales": [new]})
        assert shown(home) in ([1, 2, 3], [4, 5, 6])
        if not crashed:
            break
    assert writes > 3 and shown(home) == [4, 5, 6]


def test_someone_elses_table_is_not_replaced(home):
    home.execute("CREATE VIEW sales AS SELECT 7 AS n")
    with pytest.raises(RelayError, match="did not make"):
        mirrored(home, file(home, 1))
    assert shown(home) == [7]
