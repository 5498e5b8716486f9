from datetime import date

import pytest

from tests.analytics.support import Filing, analysed, close, line, sale

JANUARY = ("2024-01-01 00:00", "2024-02-01 00:00")
ONLY_2023 = {"begin_date": "202301010000", "end_date": "202312312359"}


def sold(agreement, quantity, price, product="Energy", units="$/MWH", **changes):
    terms = {"contract_service_agreement": agreement, "product_name": product, "rate_units": units}
    return sale(*JANUARY, quantity, price, term_name="LT", **terms | changes)


PPA = [
    line("PPA", rate=50, rate_units="$/MWH", **ONLY_2023),
    line("PPA", rate=5.2, rate_units="Cents/kWh", begin_date="202401010000"),
    line("PPA", rate=5.2, rate_units="Cents/kWh", begin_date="202401010000"),
    line("PPA", product_name="Capacity", rate=96, rate_units="$/KW-YR"),
]
SALES = [
    sold("PPA", 1000, 50),
    sold(" ppa", 3000, 54, customer_company_name="BUYER, LLC", total_transaction_charge=162_500),
    sold("PPA", -500, 50),
    sold("PPA", 20_000, 8, "Capacity", "$/KW-MO"),
    sold("PPA", 70, 52, "Booked Out Power"),
    sold("TOLL", 100, 11_000, "Tolling Energy", "$/MW-MO"),
    sold("TOLL", 800, 3, "Tolling Energy"),
    sold("DAYS", 3650, 240, "Capacity", "$/MW-DAY"),
    sold("YEARS", 100, 60, "Capacity", "$/KW-YR"),
    sold("HOURS", 7300, 10, "Capacity", "$/MWH"),
    sold(
        "FLAT", 1, 7000, "Capacity", "Flat Rate", standardized_quantity=2, standardized_price=3500
    ),
    sold("UNDONE", 0.1, 40),
    sold("UNDONE", 0.2, 40),
    sold("UNDONE", -0.3, 30),
    sold("UNLISTED", 10, 40),
]
BEFORE = [
    line("SAME", rate=40, rate_description="Fixed price"),
    line("SAME", product_name="Capacity"),
    line("REPRICED", rate=40),
    line("EXTENDED", contract_termination_date="20300101"),
    line("WIDENED"),
    line("DROPPED", rate=33),
    line("TERMINATED"),
    line("ENDED BEFORE", actual_termination_date="20231115"),
    line("TO END"),
]
NOW = [
    line("SAME", product_name="Capacity", contract_unique_id="C77"),
    line("same", rate="40.00", rate_description="FIXED  PRICE", customer_company_name="Buyer Inc."),
    line("REPRICED", rate=41),
    line("EXTENDED", contract_termination_date="20350101"),
    line("WIDENED"),
    line("WIDENED", product_name="Capacity"),
    line("TERMINATED", actual_termination_date="20240331"),
    line("TO END", actual_termination_date="20240401"),
    line("SIGNED", quantity=600_000, units="MW"),
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    quarters = {
        "2023q4": [Filing(1, [], BEFORE), Filing(3, [], [line("SILENT")])],
        "2024q1": [Filing(1, [], NOW), Filing(2, SALES, PPA)],
    }
    return analysed(tmp_path_factory, quarters)


def of(home, columns, where):
    return home.by_key(
        f"SELECT {columns} FROM mart_eqr_contract_prices WHERE year_quarter = '2024q1' AND {where}"
    )


def of_ppa(home, columns):
    return of(home, f"product_name, {columns}", "contract_service_agreement_id = 'PPA'")


def test_a_sale_counts_once_however_many_lines_its_contract_has(home):
    assert of_ppa(home, "product_lines, trades, mwh, revenue") == {
        "ENERGY": (3, 3, 3500, 50_000 + 162_500 - 25_000),
        "CAPACITY": (1, 1, None, 160_000),
        "BOOKED OUT POWER": (0, 1, 70, 3640),
    }


def test_the_realised_price_nets_reversals_and_leaves_out_transmission(home):
    assert of_ppa(home, "price")["ENERGY"] == close((500 * 50 + 3000 * 54) / 3500)
    assert of(home, "trades, price", "contract_service_agreement_id = 'UNDONE'") == {3: None}


def test_the_terms_are_those_in_force_and_in_common_units(home):
    assert of_ppa(home, "rate, rate_per_mwh, rate_per_kw_month") == {
        "ENERGY": (5.2, close(52), None),
        "CAPACITY": (96, None, 8),
        "BOOKED OUT POWER": (None, None, None),
    }


def test_a_product_that_is_not_listed_has_its_contracts_own_terms(home):
    found = of_ppa(home, "contract_affiliate, contract_execution_date, term_name")
    assert found["BOOKED OUT POWER"] == (False, date(2020, 1, 1), None)


def test_capacity_and_tolling_are_priced_by_the_kw_month(home):
    columns = "contract_service_agreement_id, kw_months, price_per_kw_month"
    assert of(home, columns, "kw_months IS NOT NULL") == {
        "PPA": (20_000, 8),
        "TOLL": (100_000, 11),
        "DAYS": close((10_000 * 12, 240 * 365 / 12_000)),
        "YEARS": (1200, 5),
        "HOURS": close((10_000, 7.3)),
        "FLAT": (2000, 3.5),
    }
    assert of(home, "mwh, price", "product_name = 'TOLLING ENERGY'") == {800: 3}


def test_a_contract_is_compared_with_the_quarter_before(home):
    columns = "DISTINCT upper(contract_service_agreement_id), status"
    assert of(home, columns, "seller_company_id_ferc <> 'C000002'") == {
        "SAME": "unchanged",
        "REPRICED": "changed",
        "EXTENDED": "changed",
        "WIDENED": "changed",
        "TO END": "changed",
        "SIGNED": "new",
        "TERMINATED": "ended",
        "DROPPED": "ended",
        "SILENT": "unreported",
    }


def test_a_dropped_contract_shows_its_last_terms(home):
    where = "contract_service_agreement_id = 'DROPPED'"
    assert of(home, "rate, product_lines, trades", where) == {33: (0, 0)}


def test_nothing_is_called_new_without_a_quarter_to_compare_with(home):
    statuses = home.by_key("""
        SELECT status, count(*) FROM mart_eqr_contract_prices
        WHERE year_quarter = '2023q4' GROUP BY ALL""")
    assert statuses == {None: 9, "ended": 1}


def test_a_sale_with_no_contract_is_kept(home):
    where = "contract_service_agreement_id = 'UNLISTED'"
    assert of(home, "mwh, price, product_lines, status", where) == {10: (40, 0, None)}


def test_a_yearly_quantity_filed_as_mw_is_marked_and_kept(home):
    columns = "contract_service_agreement_id, quantity"
    assert of(home, columns, "is_quantity_suspect") == {"SIGNED": 600_000}
