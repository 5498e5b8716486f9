"""`run analytics` against the build of the same synthetic quarter, each as a whole command."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.archives import Archive, archive_of
from benchmarks.figures import RELAY, Figure, command_seconds
from relay_ray import Relay
from relay_ray.analytics.results import AnalyticsRun

PEERS: tuple[str, ...] = ()
TOTALS = "SELECT sum(trades)::BIGINT, round(sum(revenue) * 100)::BIGINT FROM mart_eqr_{}"


def measure(work: Path, full: bool) -> Iterator[Figure]:
    """The target is for a tenth of a quarter. On less, starting up is most of both commands."""
    rows = 16_000_000 if full else 2_000_000
    archive = archive_of(work, rows, 360)
    with TemporaryDirectory(dir=work) as home:
        quarterly = (RELAY, "run", "quarterly", "--home", home, "--archive", archive.folder)
        analytics = (RELAY, "run", "analytics", "--home", home)
        build = command_seconds(*quarterly)
        first = command_seconds(*analytics, env={**os.environ, "RELAY_RUN_ID": "first"})
        again = command_seconds(*analytics)
        relay = Relay(home)
        _check(relay, archive)
        record = relay.runs("first")
    assert isinstance(record, AnalyticsRun)
    yield Figure(
        f"analytics over the build of {rows:,} transactions",
        first / build,
        "x",
        f"analytics {first:.1f} s, build {build:.1f} s",
        at_most=1 if full else None,
    )
    yield Figure("analytics with nothing changed", again, "s")
    peak, limit = record.peak_worker_bytes / 1e9, relay.settings.worker_memory / 1e9
    yield Figure("peak memory of an analytics worker", peak, "GB", at_most=limit)


def _check(relay: Relay, archive: Archive) -> None:
    expected = [archive.truth["transactions"], archive.truth["cents"]]
    for mart in ("contract_prices", "seller_quarter", "spot_coverage"):
        if (found := relay.query(TOTALS.format(mart)).rows[0]) != expected:
            raise AssertionError(f"mart_eqr_{mart} adds up to {found}, not {expected}")
