"""The grid flow beside its peers, on inputs generated from a seed.

    uv venv peers && uv pip install -p peers "dlt[duckdb,parquet]" gridstatus
    python -m benchmarks.grid --peers peers/bin/python

Each function returns seconds by contender. No figure includes a process's start or its imports.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from relay_ray.compute import open_pool
from relay_ray.context import Context
from relay_ray.grid import flow, runner, staging
from relay_ray.grid.absorbing import merge_and_commit
from relay_ray.grid.bronze import Fetch
from relay_ray.grid.ledger import hold_ledger, read_state
from relay_ray.grid.pieces import cut
from relay_ray.grid.results import GridRun
from relay_ray.grid.sources.contract import Rows
from relay_ray.grid.standin import serve
from relay_ray.settings import Settings
from relay_ray.warehouse.refresh import load_warehouse

END = datetime(2026, 6, 1, tzinfo=UTC)
HUBS = ["TH_NP15_GEN-APND", "TH_SP15_GEN-APND", "TH_ZP26_GEN-APND"]
SERIES = [
    f"caiso.lmp_rtm.{node}.{component}"
    for node in [*HUBS, *(f"NODE_{n:03d}-APND" for n in range(97))]
    for component in ("lmp", "energy", "congestion", "loss", "ghg")
]

# For Arrow tables, dlt's manual prescribes `add_row_hash_to_table`. It is also timed without, on a
# hash that it is handed for free.
DLT = """
import json, sys, time, dlt, duckdb, pyarrow.parquet as pq
from dlt.sources.helpers.transform import add_row_hash_to_table
folder, *files = sys.argv[1:]
database = f"{folder}.duckdb"
destination = dlt.destinations.duckdb(database)
pipeline = dlt.pipeline("bench", folder, destination=destination, dataset_name="grid")
scd2 = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"}
seconds = []
for file in files:
    start = time.perf_counter()
    table = pq.read_table(file)
    if "row_hash" not in table.column_names:
        table = add_row_hash_to_table("row_hash")(table)
    pipeline.run(table, table_name="observations", write_disposition=scd2)
    seconds.append(time.perf_counter() - start)
rows = duckdb.connect(database).sql("SELECT count(*) FROM grid.observations").fetchall()[0][0]
print(json.dumps({"seconds": seconds, "rows": rows}))
"""
GRIDSTATUS = """
import json, sys, time, types, gridstatus, requests
body = open(sys.argv[1], "rb").read()
headers = {"Content-Disposition": "inline; filename=day.zip;"}
requests.get = lambda *a, **k: types.SimpleNamespace(status_code=200, content=body, headers=headers)
seconds = []
for _ in range(5):
    start = time.perf_counter()
    prices = gridstatus.CAISO().get_lmp_day_ahead_hourly("2026-06-01", sleep=0)
    seconds.append(time.perf_counter() - start)
print(json.dumps({"seconds": seconds, "rows": len(prices) * 5}))
"""


def merge(
    folder: Path, peers: str | None, rows: int = 5_000_000, seed: int = 0
) -> dict[str, float]:
    """From a Parquet file to a queryable DuckDB: fresh, then again with 1% of values restated."""
    fresh = _observations(rows, END, seed)
    changed = pl.Series(np.random.default_rng(seed).random(fresh.height) < 0.01)
    editions = {"fresh": fresh, "restated": fresh.with_columns(pl.col("value") + changed)}
    context, seconds, loaded = _context(folder / "merge", now=END), {}, 0
    for name, frame in editions.items():
        file = folder / f"{name}.parquet"
        frame.write_parquet(file)
        hashed = frame.with_columns(row_hash=frame.hash_rows().reinterpret(signed=True))
        hashed.write_parquet(file.with_suffix(".hashed"))
        start = time.perf_counter()
        _merge_rows(context, pl.read_parquet(file))
        seconds[f"relay, {name}, home only"] = time.perf_counter() - start
        with hold_ledger(context) as ledger:
            loaded += load_warehouse(context, runner.revisions(ledger))
        seconds[f"relay, {name}"] = time.perf_counter() - start
    _expect(loaded, fresh.height + int(changed.sum()))
    for kind, note in {"parquet": "", "hashed": ", given its hash"}.items() if peers else ():
        files = [folder / f"{name}.{kind}" for name in editions]
        times = _peer(peers, DLT, [folder / kind, *files], loaded)
        seconds |= {f"dlt, {name}{note}": t for name, t in zip(editions, times, strict=True)}
    return seconds


def parse(folder: Path, peers: str | None, nodes: int = 1800, seed: int = 0) -> dict[str, float]:
    """From the zip of one day-ahead day for every aggregate node to typed, checked rows."""
    body, count = _all_nodes_day(nodes, seed), nodes * 24 * 5
    fetch = Fetch("caiso", "day.zip", "day", "", 0, END, END)

    def read() -> None:
        frames, _ = staging.check_rows(fetch, staging.parse(fetch, body))
        _expect(frames[0][1].height, count)

    seconds = {"relay": _median(read, 5)}
    if peers:
        (folder / "day.zip").write_bytes(body)
        seconds["gridstatus"] = statistics.median(
            _peer(peers, GRIDSTATUS, [folder / "day.zip"], count)
        )
    return seconds


def hourly(
    folder: Path, sizes: tuple[int, ...] = (5_000_000, 50_000_000), runs: int = 3, seed: int = 0
) -> dict[str, float]:
    """An hourly run of every source, marts included, on homes with more and more history."""
    seconds = {}
    for rows in sizes:
        home = folder / f"hourly-{rows}"
        if not home.exists():
            _fill(home, rows, seed)
            _next_run(home)
        if runs:
            _next_run(home)  # dbt's imports and caches are no part of either figure
            times = [_next_run(home) for _ in range(runs)]
            seconds[f"relay, {rows:,} stored"] = statistics.median(times)
    return seconds


def _context(home: Path, **settings: object) -> Context:
    return Context(Settings.model_validate({"home": str(home), **settings}))


def _observations(rows: int, end: datetime, seed: int) -> pl.DataFrame:
    """Five-minute prices of 500 series, in order of time."""
    steps = rows // len(SERIES)
    times = int(end.timestamp()) - 300 * np.arange(steps, 0, -1)
    return pl.DataFrame(
        {
            "series_id": pl.Series(SERIES).gather(np.tile(np.arange(len(SERIES)), steps)),
            "ts": np.repeat(times, len(SERIES)),
            "value": np.random.default_rng(seed).normal(40, 25, steps * len(SERIES)).round(5),
        }
    )


def _merge_rows(context: Context, frame: pl.DataFrame) -> None:
    """Everything that follows a parser: quality checks, the merge and the commit."""
    with hold_ledger(context) as ledger, open_pool(context, small=True, stores=[]) as pool:
        at = END + timedelta(seconds=ledger.number) - timedelta(days=1)
        fetch = Fetch("caiso", "generated", f"{ledger.number:064d}", "", 0, at, at)
        rows = Rows("caiso.lmp_rtm", "api", frame.with_columns(fault=pl.lit(None, pl.String)))
        frames, report = staging.check_rows(fetch, [rows])
        staged = staging.Staged(cut(frames), [report])
        merge_and_commit(ledger, pool, staged, GridRun())


def _fill(home: Path, rows: int, seed: int) -> None:
    end = END
    for done in range(0, rows, 5_000_000):
        frame = _observations(min(rows - done, 5_000_000), end, seed + done)
        _merge_rows(_context(home, now=END), frame)
        end = datetime.fromtimestamp(frame["ts"][0], UTC)


def _next_run(home: Path) -> float:
    last = read_state(_context(home).home).dataset("caiso.lmp_rtm").fetched_at
    now = datetime.fromtimestamp(last, UTC) + timedelta(hours=1) if last else END
    with serve(now) as stand_in:
        start = time.perf_counter()
        run = flow.run(_context(home, **stand_in.settings(), history_days=1))
        taken = time.perf_counter() - start
    if not (run.ok and run.warehouse and run.warehouse.marts):
        raise RuntimeError(f"The run did not rebuild the marts: {run.errors}")
    return taken


def _all_nodes_day(nodes: int, seed: int) -> bytes:
    """OASIS's sixteen columns, in component blocks with the hours shuffled."""
    random = np.random.default_rng(seed)
    header = (
        "INTERVALSTARTTIME_GMT,INTERVALENDTIME_GMT,OPR_DT,OPR_HR,OPR_INTERVAL,NODE_ID_XML,NODE_ID,"
        "NODE,MARKET_RUN_ID,LMP_TYPE,XML_DATA_ITEM,PNODE_RESMRID,GRP_TYPE,POS,MW,GROUP"
    )
    hours = [f"{END + timedelta(hours=7 + hour):%Y-%m-%dT%H:%M:%S}-00:00" for hour in range(25)]
    items = {"LMP": "", "MCC": "CONG_", "MCE": "ENE_", "MCL": "LOSS_", "MGHG": "GHG_"}
    lines = [header]
    for number in range(nodes):
        node = f"SYNTH{number:04d}_2_N001-APND"
        for code, item in items.items():
            prices = random.normal(40, 25, 24).round(5)
            lines += [
                f"{hours[h]},{hours[h + 1]},2026-06-01,{h + 1},0,{node},{node},{node},DAM,{code},"
                f"LMP_{item}PRC,{node},ALL_APNODES,0,{prices[h]},{number}"
                for h in random.permutation(24)
            ]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("20260601_20260601_PRC_LMP_DAM_v12.csv", "\n".join(lines) + "\n")
    return buffer.getvalue()


def _median(work: Callable[[], None], times: int) -> float:
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def _peer(python: str, script: str, arguments: list[Path], rows: int) -> list[float]:
    quiet = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false"}
    done = subprocess.run([python, "-c", script, *arguments], env=quiet, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode()[-2000:])
    result = json.loads(done.stdout.splitlines()[-1])
    _expect(result["rows"], rows)
    return list(result["seconds"])


def _expect(found: int, expected: int) -> None:
    if found != expected:
        raise RuntimeError(f"A contender ended with {found:,} rows, not {expected:,}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="merge, parse or hourly; by default all three")
    parser.add_argument("--peers", help="a Python that has dlt and gridstatus")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--homes", type=Path, help="where to keep the hourly homes between calls")
    parser.add_argument("--runs", type=int, default=3, help="hourly runs to time; 0 only builds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, seed = Path(scratch), options.seed
        comparisons = {
            "merge": lambda: merge(folder, options.peers, seed=seed),
            "parse": lambda: parse(folder, options.peers, seed=seed),
            "hourly": lambda: hourly(options.homes or folder, runs=options.runs, seed=seed),
        }
        for name in options.only or comparisons:
            for contender, seconds in comparisons[name]().items():
                print(f"{name:8}{contender:36}{seconds:8.3f} s")


if __name__ == "__main__":
    main()
