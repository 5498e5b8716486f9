"""`run analytics` against the build of the same synthetic quarter, each as a whole command."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.archives import Archive, archive_of
from benchmarks.figures import RELAY, Figure, command_seconds
from benchmarks.quarter import build
from relay_ray import Relay
from relay_ray.analytics.results import AnalyticsRun

PEERS: tuple[str, ...] = ()
TOTALS = "SELECT sum(trades)::BIGINT, round(sum(revenue) * 100)::BIGINT FROM mart_eqr_{}"


def measure(work: Path, full: bool) -> Iterator[Figure]:
    """A tenth of a quarter and a whole one. On less, starting up is most of both commands."""
    for rows, filings in [(16_000_000, 360), (160_000_000, 3600)] if full else [(2_000_000, 360)]:
        with TemporaryDirectory(dir=work) as home:
            yield from beside_build(archive_of(work, rows, filings), Path(home), full)


def beside_build(archive: Archive, home: Path, full: bool) -> Iterator[Figure]:
    built = build(archive, home).seconds
    analytics = (RELAY, "run", "analytics", "--home", home)
    first = command_seconds(*analytics, env={**os.environ, "RELAY_RUN_ID": "first"})
    again = command_seconds(*analytics)
    relay = Relay(home)
    _check(relay, archive)
    record = relay.runs("first")
    assert isinstance(record, AnalyticsRun)
    name = "Analytics on {transactions:,} rows".format(**archive.truth)
    detail = f"{first:.1f} s against {built:.1f} s"
    yield Figure(f"{name}, over the build", first / built, "x", detail, at_most=1 if full else None)
    yield Figure(f"{name}, with nothing changed", again, "s")
    peak, limit = record.peak_worker_bytes / 1e9, relay.settings.worker_memory / 1e9
    yield Figure(f"{name}, a worker's peak memory", peak, "GB", at_most=limit)


def _check(relay: Relay, archive: Archive) -> None:
    expected = [archive.truth["transactions"], archive.truth["cents"]]
    for mart in ("contract_prices", "seller_quarter", "spot_coverage"):
        if (found := relay.query(TOTALS.format(mart)).rows[0]) != expected:
            raise AssertionError(f"mart_eqr_{mart} adds up to {found}, not {expected}")
