"""The EQR marts and their columns. What dbt builds is cast to these as it is stored."""

from relay_ray.results import TableInfo


def _columns(**names_by_type: str) -> dict[str, str]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}


_QUARTER = _columns(VARCHAR="year_quarter")
_PARTIES = _columns(
    VARCHAR="seller_company_id_ferc seller_company_name buyer customer_company_name"
)
_AGREEMENT = _columns(VARCHAR="ferc_tariff_reference contract_service_agreement_id")
_DELIVERIES = _columns(
    BIGINT="trades", DOUBLE="mwh revenue price kw_months price_per_kw_month"
) | _columns(BIGINT="outliers", DOUBLE="outlier_mwh")

HOURLY_PRICE = TableInfo(
    name="mart_eqr_hourly_price",
    description="The volume-weighted price of spot energy in $/MWh, by hub or authority and hour.",
    columns=_columns(
        VARCHAR="balancing_authority location",
        TIMESTAMPTZ="hour_utc",
        DOUBLE="mwh price",
        BIGINT="trades sellers",
    ),
)
HUB_PREMIUM = TableInfo(
    name="mart_eqr_hub_premium",
    description="The spot price less CAISO's day-ahead price at NP15, SP15 and ZP26, by hour.",
    columns=_columns(
        VARCHAR="hub",
        TIMESTAMPTZ="hour_utc",
        DOUBLE="mwh price day_ahead_price premium",
        BIGINT="trades sellers",
    ),
)
CONTRACT_PRICES = TableInfo(
    name="mart_eqr_contract_prices",
    description="Each product of each contract by quarter: terms, deliveries and realised price.",
    columns=_QUARTER
    | _PARTIES
    | _AGREEMENT
    | _columns(VARCHAR="product_name status", BIGINT="product_lines")
    | _DELIVERIES
    | _columns(
        BOOLEAN="contract_affiliate",
        DATE="""contract_execution_date commencement_date_of_contract_term
            contract_termination_date actual_termination_date""",
        VARCHAR="""contract_unique_id class_name term_name increment_name increment_peaking_name
            product_type_name point_of_delivery_balancing_authority
            point_of_delivery_specific_location units rate_units rate_description""",
        DOUBLE="quantity rate rate_per_mwh rate_per_kw_month",
    )
    | _columns(BOOLEAN="is_quantity_suspect"),
)
SELLER_QUARTER = TableInfo(
    name="mart_eqr_seller_quarter",
    description="MWh and revenue by quarter, seller, buyer and product.",
    columns=_QUARTER | _PARTIES | _columns(VARCHAR="product_name") | _DELIVERIES,
)
SPOT_COVERAGE = TableInfo(
    name="mart_eqr_spot_coverage",
    description="Every sale of a quarter, as `counted` in the hourly price or by why it is not.",
    columns=_QUARTER | _columns(VARCHAR="reason", BIGINT="trades", DOUBLE="mwh revenue"),
)
OUTLIERS = TableInfo(
    name="mart_eqr_outliers",
    description="The sales that are kept out of averages, each with its flag and its filed row.",
    columns=_QUARTER
    | _columns(VARCHAR="filing_id", BIGINT="source_row")
    | _PARTIES
    | _columns(
        VARCHAR="product_name flag", DOUBLE="mwh revenue price kw_months price_per_kw_month"
    ),
)

BY_HOUR = (HOURLY_PRICE.name, HUB_PREMIUM.name)
"""Stored by the UTC quarter of the hour, whichever quarter the sale was filed in."""
MARTS = {
    table.name: table
    for table in (
        HOURLY_PRICE,
        HUB_PREMIUM,
        CONTRACT_PRICES,
        SELLER_QUARTER,
        SPOT_COVERAGE,
        OUTLIERS,
    )
}
