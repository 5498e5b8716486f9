"""Crashes and repeats, injected between an engine and its database."""

import itertools
from contextlib import contextmanager, suppress

import pytest
from clickhouse_connect.driver import Client

from relay_ray.warehouse import clickhouse
from relay_ray.warehouse.duckdb import DuckDBEngine

CALLS = [
    (DuckDBEngine, "execute"),
    (DuckDBEngine, "record"),
    (clickhouse.ClickHouseEngine, "execute"),
    (Client, "insert_arrow"),
]


class Crash(BaseException):
    """Passes every handler, as a kill would."""


@contextmanager
def crash_after(writes):
    """Yields a list that is not empty once the crash has happened."""
    count, crashed = itertools.count(1), []

    def counted(write):
        def call(*arguments):
            write(*arguments)
            if next(count) == writes:
                crashed.append(True)
                raise Crash

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Crash):
        patch.setattr(clickhouse, "BATCH_ROWS", 2)
        for owner, name in CALLS:
            patch.setattr(owner, name, counted(getattr(owner, name)))
        yield crashed


@contextmanager
def inserts_repeated():
    """As when a reply is lost and the HTTP client sends the insert again."""
    insert = Client.insert_arrow
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "insert_arrow", lambda *given: (insert(*given), insert(*given)))
        yield
