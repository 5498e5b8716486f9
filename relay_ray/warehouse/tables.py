"""The columns of the grid marts. Their SQL is in dbt/models/grid."""

from relay_ray.results import TableInfo

DART_SPREAD = TableInfo(
    name="mart_dart_spread",
    description="Day-ahead price minus the mean real-time price in $/MWh, by hub and UTC hour.",
    columns={
        "source": "VARCHAR",
        "hub": "VARCHAR",
        "ts": "TIMESTAMPTZ",
        "day": "DATE",
        "day_ahead_price": "DOUBLE",
        "real_time_price": "DOUBLE",
        "spread": "DOUBLE",
        "intervals": "INTEGER",
        "expected_intervals": "INTEGER",
        "is_complete": "BOOLEAN",
    },
)
DAILY_PEAK_DEMAND = TableInfo(
    name="mart_daily_peak_demand",
    description="The highest hourly demand in MW, by balancing authority and its local day.",
    columns={
        "authority": "VARCHAR",
        "day": "DATE",
        "time_zone": "VARCHAR",
        "peak_mw": "DOUBLE",
        "peak_ts": "TIMESTAMPTZ",
        "hours": "INTEGER",
        "expected_hours": "INTEGER",
        "is_complete": "BOOLEAN",
    },
)
FUEL_MIX_SHARE = TableInfo(
    name="mart_fuel_mix_share",
    description="Each fuel's share of generation, by balancing authority and UTC hour. "
    "Charging storage is negative in `share` and zero in `gross_share`.",
    columns={
        "authority": "VARCHAR",
        "ts": "TIMESTAMPTZ",
        "fuel": "VARCHAR",
        "day": "DATE",
        "fuel_group": "VARCHAR",
        "is_storage": "BOOLEAN",
        "generation_mwh": "DOUBLE",
        "share": "DOUBLE",
        "gross_share": "DOUBLE",
        "fuels": "INTEGER",
        "expected_fuels": "INTEGER",
        "is_complete": "BOOLEAN",
    },
)
SERIES_DAYS = TableInfo(
    name="mart_series_days",
    description="How many values each series has on each UTC day, and from when to when.",
    columns={
        "series_id": "VARCHAR",
        "day": "DATE",
        "source": "VARCHAR",
        "dataset": "VARCHAR",
        "first_ts": "TIMESTAMPTZ",
        "last_ts": "TIMESTAMPTZ",
        "known_at": "TIMESTAMPTZ",
        "observations": "INTEGER",
    },
)
FRESHNESS = TableInfo(
    name="mart_freshness",
    description="Each series' newest value, and the hours since its start at the time of reading.",
    columns={
        "series_id": "VARCHAR",
        "source": "VARCHAR",
        "dataset": "VARCHAR",
        "first_ts": "TIMESTAMPTZ",
        "last_ts": "TIMESTAMPTZ",
        "known_at": "TIMESTAMPTZ",
        "observations": "BIGINT",
        "staleness_hours": "DOUBLE",
    },
)

STORED = (DART_SPREAD, DAILY_PEAK_DEMAND, FUEL_MIX_SHARE, SERIES_DAYS)
"""The marts that are tables, each with a `day`. Freshness is a view over the last."""
