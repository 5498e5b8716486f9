"""`ray job submit` from bucket to bucket gives what a local run gives."""

import json
import subprocess
from datetime import UTC, datetime

import duckdb

from relay_ray.context import Context
from relay_ray.grid import flow as grid
from relay_ray.grid.standin import serve
from relay_ray.settings import Settings
from relay_ray.storage import Store, hold_lock
from tests.cluster.nodes import ROOT
from tests.cluster.trees import contents
from tests.storage.servers import KEYS, wait_until


def rebuild(cluster, home, archive):
    options = ["--address", cluster.dashboard, "--home", home, "--archive", archive]
    return cluster.python("-m", "jobs.rebuild", *options, "--allow-downloads", RELAY_EXECUTOR="ray")


def ray_job(cluster, verb, *arguments):
    command = ["ray", "job", verb, "--address", cluster.dashboard, *map(str, arguments)]
    return subprocess.run(command, env=cluster.environment, cwd=ROOT, check=True)


def test_a_submitted_rebuild_equals_the_local_run(cluster, editions, in_bucket, s3_store, capfd):
    with rebuild(cluster, s3_store / "home", in_bucket(editions[0].archive)) as script:
        result = script.stdout.read()
    assert script.returncode == 0
    assert [quarter["quarter"] for quarter in json.loads(result)["quarters"]] == ["2024q1"]
    assert contents(s3_store / "home") == editions[0].rows
    log = capfd.readouterr().err
    assert "2024q1" in log
    assert not any(secret in log + result for secret in KEYS.values())


def test_the_rebuild_script_fails_when_its_job_is_stopped(cluster, editions, s3_store):
    with (
        hold_lock(s3_store, "eqr", print),
        rebuild(cluster, s3_store, editions[0].archive) as script,
    ):
        (stored,) = wait_until(lambda: s3_store.files("runs"))
        ray_job(cluster, "stop", "--no-wait", json.loads(s3_store.read(stored.path))["run_id"])
        assert not json.loads(script.stdout.read())["ok"]
    assert script.returncode == 1


def observations(home):
    db = duckdb.connect()
    home.attach(db)
    for view in grid.views(home, None):
        db.execute(f"CREATE VIEW {view.name} AS {view.sql}")
    columns = "series_id, epoch(ts), value, unit, revision, is_current, epoch(known_at), feed"
    return db.execute(f"SELECT {columns} FROM observations ORDER BY ALL").fetchall()


def test_a_submitted_backfill_equals_the_local_run(cluster, s3_store, tmp_path):
    start, end, now = (datetime(2025, 3, day, tzinfo=UTC) for day in (8, 10, 20))
    with serve(now) as service:
        settings = Settings(**service.settings(), home=str(tmp_path / "home"))
        assert grid.backfill(Context(settings), "caiso", start, end).ok
        variables = [
            "RELAY_EXECUTOR=ray",
            "RELAY_REQUEST_SPACING=0",
            f"RELAY_CAISO_URL={service.url}",
        ]
        backfill = ["backfill", "caiso", "--start", start.date(), "--end", end.date()]
        command = [
            "python",
            "-m",
            "jobs.run",
            *backfill,
            "--home",
            s3_store,
            "--now",
            now.isoformat(),
        ]
        ray_job(
            cluster,
            "submit",
            "--runtime-env",
            "jobs/runtime_env.yaml",
            "--",
            "env",
            *variables,
            *command,
        )
    expected = observations(Store(settings.home))
    assert len(expected) > 1000
    assert observations(s3_store) == expected
