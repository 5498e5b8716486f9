"""UTC for the local times of transactions.

In prevailing time, an hour that happens twice is read as its first, daylight, pass, and a time
that the clocks skip is read as the moment of the change. So UTC never runs against local order.
"""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from relay_ray.eqr.codes import TIME_ZONES

HOUR = 3_600_000
STANDARD = {"A": -4, "E": -5, "C": -6, "M": -7, "P": -8, "U": 0}
CITIES = {"A": "Halifax", "E": "New_York", "C": "Chicago", "M": "Denver", "P": "Los_Angeles"}
ORDINARY, REPEATED, SKIPPED, UNKNOWN_ZONE = range(4)


def to_utc(local: NDArray[np.int64], zone: str | None) -> NDArray[np.int64]:
    """Two rows, for times in milliseconds: UTC, and which of the cases above each time is."""
    if zone is None or zone not in TIME_ZONES:
        return np.stack((local, np.full_like(local, UNKNOWN_ZONE)))
    if zone[1] != "P":
        offset = STANDARD[zone[0]] + (zone[1] == "D")
        return np.stack((local - offset * HOUR, np.full_like(local, ORDINARY)))
    hours, index = np.unique(local // HOUR, return_inverse=True)
    known = np.array([_prevailing(hour, zone[0]) for hour in hours.tolist()], np.int64)
    offsets, cases = known.reshape(-1, 2)[index].T
    return np.stack((np.where(cases == SKIPPED, local - local % HOUR, local) - offsets, cases))


@lru_cache(2**17)
def _prevailing(hour: int, zone: str) -> tuple[int, int]:
    try:
        time = datetime(1970, 1, 1, tzinfo=ZoneInfo(f"America/{CITIES[zone]}"))
        time += timedelta(hours=hour)
    except OverflowError:
        return STANDARD[zone] * HOUR, ORDINARY
    first, second = (time.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    case = ORDINARY if first == second else REPEATED if first > second else SKIPPED
    return first // timedelta(milliseconds=1), case
