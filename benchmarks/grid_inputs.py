"""The grid benchmarks' synthetic inputs, each made from a seed."""

import io
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

END = datetime(2026, 6, 1, tzinfo=UTC)
HUBS = ["TH_NP15_GEN-APND", "TH_SP15_GEN-APND", "TH_ZP26_GEN-APND"]
SERIES = [
    f"caiso.lmp_rtm.{node}.{component}"
    for node in [*HUBS, *(f"NODE_{n:03d}-APND" for n in range(97))]
    for component in ("lmp", "energy", "congestion", "loss", "ghg")
]
OASIS_HEADER = (
    "INTERVALSTARTTIME_GMT,INTERVALENDTIME_GMT,OPR_DT,OPR_HR,OPR_INTERVAL,NODE_ID_XML,NODE_ID,"
    "NODE,MARKET_RUN_ID,LMP_TYPE,XML_DATA_ITEM,PNODE_RESMRID,GRP_TYPE,POS,MW,GROUP"
)


def prices(rows: int, end: datetime, seed: int) -> pl.DataFrame:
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


def one_in_a_hundred(rows: pl.DataFrame, seed: int) -> pl.Series:
    return pl.Series(np.random.default_rng(seed).random(rows.height) < 0.01)


def all_nodes_day(nodes: int, seed: int) -> tuple[bytes, float]:
    """OASIS's zip, in component blocks with the hours shuffled, and the sum of its prices."""
    random = np.random.default_rng(seed)
    hours = [f"{END + timedelta(hours=7 + hour):%Y-%m-%dT%H:%M:%S}-00:00" for hour in range(25)]
    items = {"LMP": "", "MCC": "CONG_", "MCE": "ENE_", "MCL": "LOSS_", "MGHG": "GHG_"}
    lines, total = [OASIS_HEADER], 0.0
    for number in range(nodes):
        node = f"SYNTH{number:04d}_2_N001-APND"
        for code, item in items.items():
            values = random.normal(40, 25, 24).round(5)
            total += values.sum()
            lines += [
                f"{hours[h]},{hours[h + 1]},2026-06-01,{h + 1},0,{node},{node},{node},DAM,{code},"
                f"LMP_{item}PRC,{node},ALL_APNODES,0,{values[h]},{number}"
                for h in random.permutation(24)
            ]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("20260601_20260601_PRC_LMP_DAM_v12.csv", "\n".join(lines) + "\n")
    return buffer.getvalue(), total
