"""The only place that opens a filesystem: stores, snapshots and locks."""

from relay_ray.storage.disk import fresh_name
from relay_ray.storage.locks import Lock, hold_lock
from relay_ray.storage.parallel import in_parallel
from relay_ray.storage.snapshots import Snapshot, Snapshots
from relay_ray.storage.store import Entry, Store
from relay_ray.storage.views import View, read_parquet_sql, sql_text

__all__ = [
    "Entry",
    "Lock",
    "Snapshot",
    "Snapshots",
    "Store",
    "View",
    "fresh_name",
    "hold_lock",
    "in_parallel",
    "read_parquet_sql",
    "sql_text",
]
