"""What a refresh does after something went wrong, or went missing."""

import shutil
import subprocess
import sys

import duckdb
import pytest

from relay_ray.errors import Code
from relay_ray.storage import Store
from relay_ray.warehouse import build, dbt, marts
from tests.warehouse.faults import Crash
from tests.warehouse.synthetic import NOW, Home, context_of, series

PRICES = "SELECT day_ahead_price AS price FROM mart_dart_spread"


def price(month, value):
    return series("ercot.spp_dam.HB_NORTH", f"2026-{month:02d}-15", [value])


def prices(rows):
    return [row["price"] for row in rows]


def test_a_mart_that_someone_dropped_is_rebuilt_whole(home):
    home.commit(price(1, 1)).refresh()
    home.execute("DROP TABLE mart_dart_spread")
    assert home.commit(price(6, 2)).refresh().ok
    assert prices(home.query(PRICES)) == prices(home.query_home(PRICES)) == [1, 2]


def test_a_crash_before_the_marts_reach_the_home_is_made_good_and_leaves_no_pile(
    local, monkeypatch
):
    def crash(*_):
        raise Crash

    local.commit(price(1, 1)).refresh()
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Store, "create", crash)
        local.commit(price(1, 2)).refresh()
    assert prices(local.query_home(PRICES)) == [1]
    assert marts.gc(local.context, None, dry_run=True)[0].files == 2
    assert local.refresh().marts == []
    assert prices(local.query_home(PRICES)) == [2]

    count = len(local.context.home.files("marts"))
    local.commit(price(1, 3)).refresh()
    assert len(local.context.home.files("marts")) == count
    (garbage,) = marts.gc(local.context, NOW.replace(year=3000), dry_run=False)
    assert (garbage.files, garbage.snapshots) == (2, 1)
    assert prices(local.query_home(PRICES)) == [3]


def test_marts_that_fail_their_tests_stay_out_of_the_home(local, monkeypatch, tmp_path):
    local.commit(price(1, 1)).refresh()
    project = shutil.copytree(dbt.PROJECT, tmp_path / "project")
    for name, right, wrong in [
        ("dart_spread", "intervals - real_time_total", "intervals + real_time_total"),
        ("fuel_mix_share", "net / net_total", "net / gross_total"),
        ("daily_peak_demand", "value = highest", "value > highest"),
        ("series_days", "from days", "from days, range(2)"),
    ]:
        model = project / f"models/grid/mart_{name}.sql"
        model.write_text(model.read_text().replace(right, wrong))
    values = {"ercot.spp_rtm.HB_NORTH": 5, "eia930.demand.PJM": 1}
    values |= {"eia930.fuel_mix.PJM.NG": 5, "eia930.fuel_mix.PJM.BAT": -1}
    for name, value in values.items():
        local.commit(series(name, "2026-01-15", [value]))
    with monkeypatch.context() as patch:
        patch.setattr(dbt, "PROJECT", project)
        patch.setattr(build, "PROJECT", project)
        run = local.refresh()
    assert {problem.code for problem in run.errors} == {Code.VALIDATION_FAILED}
    assert [problem.input for problem in run.errors] == [
        "peak_has_its_hour",
        "series_days_has_one_row_a_series_and_day",
        "shares_sum_to_one",
        "spread_is_day_ahead_minus_real_time",
    ]
    spread = "SELECT spread FROM mart_dart_spread"
    assert local.query_home(spread) == [{"spread": None}]
    assert local.refresh().ok
    assert local.query_home(spread) == [{"spread": -4}]


def test_a_remote_home_catches_up_on_a_fresh_machine(s3_store, monkeypatch, tmp_path):
    home = Home(context_of(s3_store))
    for machine, month in [("first", 1), ("second", 6)]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / machine))
        run = home.commit(price(month, month)).refresh()
        assert run.ok and run.location.startswith(str(tmp_path / machine))
    assert run.loaded == 2
    assert prices(home.query(PRICES)) == prices(home.query_home(PRICES)) == [1, 6]
    assert len(home.context.home.files(f"{marts.FOLDER}/mart_dart_spread")) == 2

    with duckdb.connect() as client:
        client.execute(f"ATTACH '{run.location}' AS elsewhere")
        for view, rows in [("observations", 2), ("mart_freshness", 1)]:
            assert client.sql(f"SELECT count(*) FROM elsewhere.{view}").fetchall() == [(rows,)]


def test_a_file_held_by_a_sql_client_gives_a_clear_message_and_catches_up_later(local):
    local.commit(price(1, 1)).load()
    local.commit(price(1, 2))
    path = local.context.home.url("relay.duckdb")
    script = "import duckdb, sys; db = duckdb.connect(sys.argv[1], True); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script, path], **pipes) as client:
        client.stdout.readline()
        problems = local.refresh().errors
        client.communicate(b"\n")
    with duckdb.connect(path, read_only=True):
        problems += local.refresh().errors
    assert [(p.code, p.input) for p in problems] == [(Code.CONFLICT, path)] * 2
    assert all("SQL client" in problem.message for problem in problems)
    assert local.load() == 1


def test_a_damaged_file_says_that_it_may_be_deleted(local):
    local.commit(price(1, 1)).context.home.write("relay.duckdb", b"not a database" * 1000)
    (problem,) = local.refresh().errors
    assert problem.code == Code.STORAGE_FAILED and "Delete the file" in problem.hint
    local.context.home.remove(["relay.duckdb"])
    assert local.load() == 1
