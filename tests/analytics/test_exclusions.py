"""What the spot price leaves out, what is flagged, and who the buyer is."""

from collections import Counter

import pytest

from tests.analytics.support import Filing, analysed, close, line, sale

BEGIN, END = "2024-01-09 10:00", "2024-01-09 11:00"


def spot(quantity, price=30, at="BPAT", **changes):
    return sale(BEGIN, END, quantity, price, at, **changes)


def to(buyer, quantity, agreement="A"):
    return spot(quantity, customer_company_name=buyer, contract_service_agreement=agreement)


REASONS = [
    ("counted", spot(1)),
    ("counted", spot(2, -30, type_of_rate="Electric Index")),
    ("counted", to("No Contract", 3)),
    ("counted", to("Former Sister", 4, "SOLD")),
    ("counted", sale("2024-02-01 00:00", "2024-03-01 00:00", 5, 30)),
    ("affiliate", to("SISTER, INC.", 6, "S")),
    ("affiliate", to("Sister Inc", 7, "misspelt")),
    ("not_energy", spot(8, product_name="Booked Out Power")),
    ("not_energy", spot(9, product_name="Spinning Reserve")),
    ("rto_iso_rate", spot(10, type_of_rate="RTO/ISO")),
    ("not_short_term", spot(11, term_name="LT")),
    ("not_short_term", spot(12, term_name="N/A")),
    ("no_mwh", spot(1, rate_units="Flat Rate")),
    ("not_positive", spot(-13)),
    ("not_positive", spot(0)),
    ("no_price", spot(14, None)),
    ("outlier", spot(15, 45_000)),
    ("bad_times", sale(END, BEGIN, 16, 30)),
    ("bad_times", spot(17, time_zone="N/A")),
    ("bad_times", spot(18, transaction_end_date="soon")),
    ("longer_than_a_month", sale("2024-02-01 00:00", "2024-03-01 01:00", 19, 30)),
    ("longer_than_a_month", sale(BEGIN, "9999-12-31 23:59", 20, 30)),
    ("outside_quarter", sale("2023-12-30 10:00", "2023-12-30 11:00", 21, 30)),
    ("outside_quarter", sale("2204-01-09 10:00", "2204-01-09 11:00", 22, 30)),
    ("no_delivery_point", spot(23, at="")),
    ("no_delivery_point", spot(24, at="\t")),
    ("no_delivery_point", spot(25, at="HUB/ n/a")),
]
LINES = [
    line(),
    line("S", customer_company_name="Sister Inc", contract_affiliate="Y"),
    line("S", customer_company_name="Sister Inc", contract_affiliate="Y", product_name="Capacity"),
    line("OWNED", customer_company_name="Former Sister", contract_affiliate="Y"),
    line("SOLD", customer_company_name="Former Sister"),
]
FLAGS = [
    (None, spot(100, 20)),
    (None, spot(999, 0.04)),
    (None, spot(5000, -10)),
    (None, spot(1, 10_000)),
    ("kwh_as_mwh", spot(38_000, 0.045)),
    ("impossible_price", spot(2, 10_001)),
    ("impossible_price", spot(3, -2001)),
    ("impossible_price", spot(4000, 45, rate_units="$/KWH")),
    ("impossible_volume", spot(30_000, 20)),
    ("impossible_price", spot(10, 9000, product_name="Capacity", rate_units="$/KW-MO")),
    (None, spot(5000, 0.04, product_name="Spinning Reserve")),
]
SPELLINGS = {
    "PACIFIC GAS AND ELECTRIC": [
        "Pacific Gas & Electric Co.",
        "PACIFIC GAS AND ELECTRIC COMPANY",
        " The Pacific  Gas&Elec. Company",
    ],
    "PJM SETTLEMENT": ["PJM Settlement, Inc.", "PJM Settlement L.L.C.", "pjm settlement, llc"],
    "PEOPLES COOPERATIVE ASSOCIATION": ["Peoples’ Coopérative Assn.", "People's Co-op Association"],
    "DAYTON POWER AND LIGHT": ["Dayton Power & Light Co., The"],
    "MESA SOLAR 1": ["Mesa Solar #1 Limited Liability Company", "Mesa Solar 1, L.P."],
    "MESA SOLAR 2": ["Mesa Solar 2 LLC"],
    "INC POWER": ["Inc Power"],
    "TEXACO": ["Texaco"],
    None: ["", " - "],
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    named = [to(name, 10) for names in SPELLINGS.values() for name in names]
    flagged = [row | {"point_of_delivery_balancing_authority": "PACW"} for _, row in FLAGS]
    absurd = [
        spot(1e308, 1e308, rate_units=units, product_name=product, total_transaction_charge=1e308)
        for units, product in [("$/MWH", "Energy"), ("$/MW-YR", "Capacity"), ("$/KWH", "Other")] * 2
    ]
    absurd += [sale("2024-04-01 00:00", "2024-04-30 00:00", 5e-324, 30), spot(1e308, 30)]
    quarters = {
        "2024q1": [Filing(1, [row for _, row in REASONS], LINES)],
        "2024q3": [Filing(2, in_july(flagged)), Filing(3, in_july(named), [])],
        "2024q2": [Filing(4, absurd)],
    }
    return analysed(tmp_path_factory, quarters)


def in_july(sales):
    times = {"transaction_begin_date": "202407091000", "transaction_end_date": "202407091100"}
    return [row | times for row in sales]


def test_every_sale_is_counted_or_left_out_for_one_reason(home):
    trades, mwh, revenue = Counter(), Counter(), Counter()
    for reason, row in REASONS:
        trades[reason] += 1
        mwh[reason] += row["transaction_quantity"] * (reason != "no_mwh")
        revenue[reason] += row["total_transaction_charge"]
    found = home.by_key(
        "SELECT * EXCLUDE year_quarter FROM mart_eqr_spot_coverage WHERE year_quarter = '2024q1'"
    )
    assert found == {reason: (trades[reason], mwh[reason], revenue[reason]) for reason in trades}


def test_the_hourly_price_holds_the_counted_sales_and_no_others(home):
    totals = "SELECT sum(mwh), sum(mwh * price) FROM mart_eqr_hourly_price"
    assert home.rows(f"{totals} WHERE hour_utc < '2024-07-01'") == [close((15, 13 * 30 - 2 * 30))]


def test_an_outlier_is_listed_with_its_filed_row(home):
    found = home.by_key("""
        SELECT source_row, flag, sale.transaction_quantity, sale.price
        FROM mart_eqr_outliers AS outlier
        JOIN core_ferceqr__transactions AS sale USING (filing_id, source_row)
        WHERE outlier.seller_company_id_ferc = 'C000002'""")
    assert found == {
        number: (flag, row["transaction_quantity"], row["price"])
        for number, (flag, row) in enumerate(FLAGS, 1)
        if flag
    }


@pytest.mark.parametrize("mart", ["mart_eqr_seller_quarter", "mart_eqr_contract_prices"])
def test_outliers_stay_in_totals_and_out_of_averages(home, mart):
    found = home.by_key(f"""
        SELECT product_name, mwh, price, price_per_kw_month, outliers, outlier_mwh
        FROM {mart} WHERE seller_company_id_ferc = 'C000002'""")
    price, flagged = (100 * 20 + 999 * 0.04 - 5000 * 10 + 10_000) / 6100, 38_000 + 9 + 30_000
    assert found["ENERGY"] == (6100 + flagged, close(price), None, 5, flagged)
    assert found["CAPACITY"] == (None, None, None, 1, 0)
    hourly = "SELECT mwh, price FROM mart_eqr_hourly_price WHERE balancing_authority = 'PACW'"
    assert home.rows(hourly) == [close((6100, price))]


def test_spellings_of_one_buyer_are_summed_and_other_buyers_are_not(home):
    found = home.by_key("""
        SELECT buyer, trades, mwh, revenue FROM mart_eqr_seller_quarter
        WHERE seller_company_id_ferc = 'C000003'""")
    counts = {buyer: len(names) for buyer, names in SPELLINGS.items()}
    assert found == {buyer: (n, 10 * n, 300 * n) for buyer, n in counts.items()}


def test_numbers_that_overflow_are_flagged_and_fail_nothing(home):
    flagged = "SELECT count(*) FROM mart_eqr_outliers WHERE seller_company_id_ferc = 'C000004'"
    assert home.rows(flagged) == [(7,)]
