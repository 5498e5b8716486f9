"""Only what changed is computed again, and the result is what a fresh run would give."""

import shutil

import pytest

from relay_ray.analytics.tables import BY_HOUR, CONTRACT_PRICES, MARTS
from relay_ray.errors import RelayError
from relay_ray.warehouse import dbt
from tests.analytics.support import NOW, Filing, Home, line, sale, utc

FIRST_DAYS = {"2023q4": "2023-10-01", "2024q1": "2024-01-01", "2024q2": "2024-04-01"}
LAST_HOUR = ("2024-03-31 23:00", "2024-04-01 00:00")


def filings(quarter, price=30, rate=40):
    day = FIRST_DAYS[quarter]
    late = [sale(*LAST_HOUR, 5, price, "HUB/SP15")] * (quarter == "2024q1")
    return [
        Filing(1, [sale(f"{day} 10:00", f"{day} 11:00", 10, price), *late], [line(rate=rate)]),
        Filing(2, [sale(f"{day} 10:00", f"{day} 11:00", 30, 50)]),
    ]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two quarters, and then a third."""
    home = Home(tmp_path_factory.mktemp("built"))
    home.file({quarter: filings(quarter) for quarter in ("2023q4", "2024q1")}).analyse()
    return home, home.file({"2024q2": filings("2024q2")}).analyse()


@pytest.fixture
def home(built, tmp_path):
    copy = Home(tmp_path)
    shutil.copytree(built[0].url, copy.url)
    shutil.copytree(built[0].archives, copy.archives)
    return copy


@pytest.fixture
def models(tmp_path, monkeypatch):
    """The analytics models of a copy of the dbt project, to be edited."""
    monkeypatch.setattr(dbt, "PROJECT", shutil.copytree(dbt.PROJECT, tmp_path / "dbt"))
    return dbt.PROJECT / "models/analytics"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def marts(home):
    return {name: home.rows(f"FROM {name} ORDER BY ALL") for name in MARTS}


def work(result):
    return {q.quarter: (set(q.marts), q.rows_to_scan, q.reasons) for q in result.quarters}


def files(home):
    return {path for path in (home.url / "analytics").rglob("*") if path.is_file()}


def test_an_empty_home_has_empty_marts_and_says_what_to_run(tmp_path):
    home = Home(tmp_path)
    assert "relay run quarterly" in home.analyse().warnings[0]
    assert marts(home) == {name: [] for name in MARTS}


def test_a_new_quarter_leaves_the_earlier_ones_alone(built):
    _, run = built
    assert work(run) == {"2024q2": (set(MARTS), 2, ["It has not been built."])}
    assert run.up_to_date == ["2023q4", "2024q1"]


def test_every_mart_has_dbt_tests(built):
    [quarter] = built[1].quarters
    for mart in MARTS:
        checks = [c for c in quarter.checks if c.name.startswith(mart.removeprefix("mart_eqr_"))]
        assert {check.status for check in checks} == {"pass"}, mart


def test_stored_marts_have_their_declared_columns(home):
    for name, table in MARTS.items():
        answer = home.relay.query(f"FROM {name}")
        types = [kind.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ") for kind in answer.types]
        assert dict(zip(answer.columns, types, strict=True)) == table.columns


def test_a_second_run_writes_nothing(home):
    before, run = files(home), home.analyse()
    assert (run.quarters, run.up_to_date) == ([], list(FIRST_DAYS))
    assert files(home) == before


def test_a_refiling_renews_its_quarter_and_what_the_next_takes_from_it(home):
    home.file({"2024q1": filings("2024q1", price=70, rate=41)})
    before, plan = files(home), home.relay.plan("analytics")
    assert files(home) == before
    reasons = ["The contracts of 2024q1 changed.", "The sales of 2024q1 changed."]
    assert work(plan) == {
        "2024q1": (set(MARTS), 3, reasons),
        "2024q2": ({*BY_HOUR, CONTRACT_PRICES.name}, 0, reasons),
    }
    assert work(home.analyse()) == work(plan)
    assert home.by_key("SELECT hour_utc, mwh, price FROM mart_eqr_hourly_price") == {
        utc("2023-10-01 17:00"): (40, 45),
        utc("2024-01-01 18:00"): (40, 55),
        utc("2024-04-01 06:00"): (5, 70),
        utc("2024-04-01 17:00"): (40, 45),
    }
    statuses = """SELECT year_quarter, status FROM mart_eqr_contract_prices
        WHERE seller_company_id_ferc = 'C000001'"""
    assert home.by_key(statuses) == {"2023q4": None, "2024q1": "changed", "2024q2": "changed"}

    current, stored = marts(home), files(home)
    [dry] = [a for a in home.relay.gc(dry_run=True).areas if a.area == "analytics"]
    assert dry.files > 0 and files(home) == stored
    assert home.with_settings(now="2025-01-01").gc(keep_days=0).ok
    left = files(home)
    assert len([path for path in left if "files" in path.parts]) == 3 * len(MARTS) + len(BY_HOUR)
    assert (marts(home), home.relay.plan("analytics").quarters) == (current, [])

    shutil.rmtree(home.url / "analytics")
    home.analyse()
    assert marts(home) == current
    sums = [{path for path in found if "scans" in path.parts} for found in (left, files(home))]
    assert sums[0] == sums[1]


def test_an_earlier_quarter_gives_the_next_its_statuses(home):
    home.file({"2023q3": [Filing(1, [], [line(rate=40)])]})
    assert work(home.analyse()).keys() == {"2023q3", "2023q4"}
    statuses = """SELECT seller_company_id_ferc, status FROM mart_eqr_contract_prices
        WHERE year_quarter = '2023q4'"""
    assert home.by_key(statuses) == {"C000001": "unchanged", "C000002": "new"}


def test_a_model_that_fails_its_test_leaves_the_previous_marts(home, models):
    before = marts(home)
    edit(models / "mart_eqr_spot_coverage.sql", "sum(mwh)", "sum(mwh) + 1")
    run = home.relay.run("analytics")
    owed = ({"mart_eqr_spot_coverage"}, 0, ["The models changed."])
    assert work(run) == dict.fromkeys(FIRST_DAYS, owed)
    assert {error.code for error in run.errors} == {"validation_failed"}
    assert "spot_coverage_counts_each_sale_once" in str(run.errors)
    assert marts(home) == before
    assert work(home.relay.plan("analytics")) == work(run)


def test_a_file_that_cannot_be_read_fails_only_the_quarters_that_need_it(home):
    shutil.rmtree(home.url / "analytics")
    for file in (home.url / "eqr/files/2024q1").rglob("core_ferceqr__transactions*"):
        file.unlink()
        file.write_bytes(b"damaged")
    run = home.relay.run("analytics")
    assert [quarter.quarter for quarter in run.quarters if quarter.built] == ["2023q4"]
    assert run.errors and all("2024q1" in error.input for error in run.errors)
    assert work(home.relay.plan("analytics")).keys() == {"2024q1", "2024q2"}


def test_marts_have_no_past(home):
    with pytest.raises(RelayError, match="mart_eqr_hourly_price"):
        home.relay.query("FROM mart_eqr_hourly_price", as_of=NOW)
