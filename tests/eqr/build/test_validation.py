"""Errors stop a quarter. Filers' faults are counted, and warn past their tolerance."""

import math
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from relay_ray.demo.filings import csv_of
from relay_ray.eqr.read import parquet
from relay_ray.eqr.read.parquet import FILLED
from relay_ray.eqr.schema.tables import CONTRACTS, INDEX_PUB
from relay_ray.errors import Code
from tests.eqr.support import REPORTS, Desk, contact, edition, filing, identities, name, only_error


@pytest.fixture
def desk(desk):
    desk.runs_dbt = True
    return desk


def rules_of(result):
    return {rule.name: rule for rule in result.quarters[0].summary.validation.rules}


def failed_rules(desk, result):
    assert only_error(result).code == Code.VALIDATION_FAILED
    assert desk.snapshot() is None
    assert not desk.published.exists()
    return {rule.name: rule for rule in rules_of(result).values() if rule.status == "fail"}


def with_column(rows, column, values):
    return rows.set_column(rows.schema.get_field_index(column), column, values)


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("rows_conserved", lambda rows: rows.slice(1)),
        ("source_rows_unique", lambda rows: with_column(rows, "source_row", pa.array([1, 2, 2]))),
        ("schema_as_declared", lambda rows: rows.drop_columns("term_name")),
        ("schema_as_declared", lambda rows: with_column(rows, "term_name", pa.array([1, 2, 3]))),
    ],
    ids=["lost row", "repeated row", "lost column", "wrong type"],
)
def test_a_fault_in_writing_stops_the_quarter(desk, monkeypatch, rule, fault):
    scan = parquet._scan

    def damage_then_scan(file, *rest):
        rows = pq.read_table(file).replace_schema_metadata(pq.read_metadata(file).metadata)
        rows = fault(rows)
        with pq.ParquetWriter(file, rows.schema, store_schema=False) as writer:
            writer.write_table(rows)
            writer.add_key_value_metadata({FILLED: rows.schema.metadata[FILLED.encode()]})
        return scan(file, *rest)

    monkeypatch.setattr(parquet, "_scan", damage_then_scan)
    assert failed_rules(desk, desk.run(edition(1))).keys() == {rule}


@pytest.mark.parametrize("numbers", [[1, 2, 2], [1, 2, 1], [3, 3, 3]])
def test_a_contract_line_that_is_written_twice_stops_the_quarter(desk, monkeypatch, numbers):
    write = parquet.TableFile.write

    def renumber(file, rows):
        is_ours = file.table is CONTRACTS
        write(file, with_column(rows, "source_row", pa.array(numbers)) if is_ours else rows)

    monkeypatch.setattr(parquet.TableFile, "write", renumber)
    result = desk.run(filing(1, contracts=[{}] * 3))
    assert failed_rules(desk, result).keys() == {"source_rows_unique"}


def test_every_required_column_that_is_wholly_null_is_named(desk):
    sale = dict.fromkeys(("transaction_unique_id", "transaction_end_date", "product_name"), "")
    sale["transaction_begin_date"] = "soon"
    contract = {"contract_unique_id": "", "product_name": "N/A"}
    result = desk.run(filing(1, sales=[sale], contracts=[contract]))
    assert failed_rules(desk, result).keys() == {"required_columns_filled"}
    columns = [f"transactions.{c}" for c in sale] + [f"contracts.{c}" for c in contract]
    assert all(column in result.errors[0].message for column in columns)


def test_a_table_under_an_unknown_header_stops_the_quarter(desk):
    result = desk.run(filing(1, transactions=b"alpha,beta\r\n1,2\r\n"))
    assert failed_rules(desk, result).keys() == {"headers_known"}


def test_over_half_of_a_thousand_values_unparsed_stops_the_quarter(desk):
    def column(title, bad, good):
        return [{title: "words"}] * bad + [{title: 1}] * good + [{title: ""}] * (1200 - bad - good)

    over = column("price", 501, 499)
    half = column("standardized_price", 500, 500)
    few = column("standardized_quantity", 999, 0)
    sales = [a | b | c for a, b, c in zip(over, half, few, strict=True)]
    [rule] = failed_rules(desk, desk.run(filing(1, sales=sales))).values()
    assert (rule.name, rule.failures) == ("values_parsed", 501)
    assert rule.message.endswith("See price.")


def test_the_user_can_go_on_without_the_filing_at_fault(built):
    built.runs_dbt = True
    before = identities(built.published)
    members = edition(1, 2, 3, 4, 5, 6, 7, filing(8, sales=[{"price": "words"}] * 1000))
    problem = only_error(built.run(members))
    assert (problem.code, problem.input) == (Code.VALIDATION_FAILED, "2024q1")
    assert f"Most at fault: {name(8)}." in problem.message
    assert "--exclude-filing" in problem.hint
    assert identities(built.published) == before

    [quarter] = built.build(exclude_filings=(f"{name(8)}.ZIP",)).quarters
    assert (quarter.filings_parsed, quarter.filings_resumed) == (0, 1)
    assert built.filings_with_sales() == {name(seller) for seller in range(1, 8)}
    assert built.select("count(*)", "raw_ferceqr__extract_errors") == [(0,)]
    assert (name(8), "excluded") in built.select("filing_id, status", "ferceqr__filings")
    assert built.descriptor()["relay"]["excluded_filings"] == [name(8)]
    assert built.plan(exclude_filings=(name(8),)).quarters[0].action == "none"
    assert built.plan(include_filings=(name(8),)).quarters[0].added == [name(8)]


# By rule: its tolerance, a row that only just keeps it, and a row that breaks it.
SALE_RULES = {
    "charge_above_formula": (
        "0.002",
        {"total_transaction_charge": 66, "total_transmission_charge": 5},
        {"total_transaction_charge": 61.01},
    ),
    "charge_below_formula": (
        "0.002",
        {"price": 3050, "rate_units": "CENTS/KWH"},
        {"total_transaction_charge": 58.99},
    ),
    "end_before_begin": (
        "0",
        {"transaction_end_date": "202401150100"},
        {"transaction_end_date": "202401150059"},
    ),
    "begin_outside_quarter": (
        "0.000001",
        {"transaction_begin_date": "202403312359", "transaction_end_date": "202404010000"},
        {"transaction_begin_date": "202404010000", "transaction_end_date": "202404010100"},
    ),
    "traded_after_begin": ("0.02", {"trade_date": "20240115"}, {"trade_date": "20240116"}),
    "traded_ten_years_before": ("0.01", {"trade_date": "20140117"}, {"trade_date": "20140116"}),
    "quantity_signs_differ": ("0.001", {"standardized_quantity": 0}, {"standardized_quantity": -2}),
    "price_signs_differ": ("0.0001", {"standardized_price": 0}, {"standardized_price": -30}),
}
CONTRACT_RULES = {
    "termination_before_commencement": (
        "0.015",
        {"contract_termination_date": "20200201"},
        {"contract_termination_date": "20200131"},
    ),
    "ended_before_commencement": (
        "0.02",
        {"actual_termination_date": "20200201"},
        {"actual_termination_date": "20200131"},
    ),
    "ended_after_quarter": (
        "0.001",
        {"actual_termination_date": "20240331"},
        {"actual_termination_date": "20240401"},
    ),
    "end_before_begin": (
        "0.01",
        {"begin_date": "202001010100", "end_date": "202001010100"},
        {"begin_date": "202001010100", "end_date": "202001010059"},
    ),
    "executed_after_quarter": (
        "0.01",
        {"contract_execution_date": "20240331"},
        {"contract_execution_date": "20240401"},
    ),
    "executed_long_ago": (
        "0.002",
        {"contract_execution_date": "19550722"},
        {"contract_execution_date": "19550721"},
    ),
}
SALE_UNITS = {
    "CAPACITY": "0.001",
    "ENERGY IMBALANCE": "0.00001",
    "REAL POWER TRANSMISSION LOSS": "0.002",
    "GENERATOR IMBALANCE": "0.002",
    "TOLLING ENERGY": "0.005",
    "EXCHANGE": "0.005",
    "BOOKED OUT POWER": "0.05",
    "ENERGY": "0.00001",
}
CONTRACT_UNITS = {"CAPACITY": "0.001", "ENERGY IMBALANCE": "0.03", "ENERGY": "0.02"}
ROWS, PRODUCT_ROWS = 10_000, 1_000


class Faults:
    """Deals out as many breaks of each rule as it tolerates, plus `excess`."""

    def __init__(self, excess):
        self.excess, self.expected = excess, {}

    def count(self, rule, tolerance, total):
        failures = math.floor(Decimal(tolerance) * total) + self.excess
        self.expected[rule] = (failures, total, float(tolerance))
        return failures

    def rows(self, subject, rules, products):
        """The rows of a seller, and of a filing that names none. Together they are ROWS."""
        rows = []
        for rule, (tolerance, kept, broken) in rules.items():
            rows += [kept] + [broken] * self.count(f"{subject}_{rule}", tolerance, ROWS)
        for product, tolerance in products.items():
            rest = ROWS - PRODUCT_ROWS * (len(products) - 1)
            total = rest if product == "ENERGY" else PRODUCT_ROWS
            rule = f"{subject}_units_for_{product.lower().replace(' ', '_')}"
            right, wrong = ("$/KW-MO", "$/MWH")[:: 1 if product == "CAPACITY" else -1]
            units = [wrong] * self.count(rule, tolerance, total) + ["FLAT RATE", ""]
            units += [right] * (total - len(units)) * (product != "ENERGY")
            rows += [{"product_name": product, "rate_units": unit} for unit in units]
        nameless = [{}] * self.count(f"{subject}_seller_unknown", "0.0005", ROWS)
        return rows + [{}] * (ROWS - len(rows) - len(nameless)), nameless

    def contacts(self):
        """2,000 sellers' rows and 2,000 agents'. Ten sellers say that they report to an index."""
        sellers = self.count("identity_seller_repeated", "0.0005", 2000)
        agents = self.count("identity_repeated", "0.025", 4000) - sellers
        rows = [contact(1, filer_unique_id=f"FS{max(i - sellers, 0)}") for i in range(1990)]
        return rows + [contact(1, filer_unique_id=f"FA{max(i - agents, 0)}") for i in range(2000)]

    def archive(self):
        sales, nameless_sales = self.rows("transactions", SALE_RULES, SALE_UNITS)
        contracts, nameless_contracts = self.rows("contracts", CONTRACT_RULES, CONTRACT_UNITS)
        unknown = self.count("transactions_agreement_unknown", "0.002", 500)
        for i in range(499):
            sales[i] = sales[i] | {"contract_service_agreement": f"SA-{i + 1}"}
        for i in range(499 - unknown):
            contracts[i] = contracts[i] | {"contract_service_agreement_id": f"SA-{i + 1}"}
        sales[-1] = {"class_name": "ZZ"} if self.count("codes_unknown", "0", 2 * ROWS) else {}
        named = 10 - self.count("identity_publisher_unnamed", "0.1", 10)
        unflagged = self.count("index_pub_company_unflagged", "0", named + self.excess)

        def publishers(count):
            return csv_of(INDEX_PUB, [{"filer_unique_id": "FS1"}] * count)

        reporters = [
            filing(n, 1, [], [], [contact(n, **{REPORTS: "Y"})], indexPub=publishers(i < named))
            for i, n in enumerate(range(10, 20))
        ]
        return edition(
            filing(1, 1, sales, contracts, self.contacts(), indexPub=publishers(unflagged)),
            filing(2, 1, nameless_sales, nameless_contracts, []),
            *reporters,
        )


@pytest.mark.parametrize(("excess", "status"), [(0, "pass"), (1, "warn")])
def test_each_filer_rule_warns_only_past_its_tolerance(tmp_path, excess, status):
    desk, faults = Desk(tmp_path, runs_dbt=True), Faults(excess)
    result = desk.build(faults.archive())
    rules = rules_of(result)
    found = {name: (r.failures, r.total, r.tolerance) for name, r in rules.items()}
    assert {name: found.pop(name) for name in faults.expected} == faults.expected
    assert {rules[name].status for name in faults.expected} == {status}
    assert [name for name in found if rules[name].failures] == ["no_column_wholly_null"]
    assert len(found) == 7, "every other rule is an error, and has its own test"
    warned = [name for name in faults.expected if any(f" {name}: " in w for w in result.warnings)]
    assert len(warned) == len(faults.expected) * excess
    assert desk.select("count(*)") == [(ROWS,)]
