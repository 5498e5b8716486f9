"""The grid area of the home: its lock, its snapshots, and the removal of replaced files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from relay_ray.context import Context
from relay_ray.grid.state import GridState, Partition
from relay_ray.results import Garbage
from relay_ray.storage import Lock, Snapshots, Store, hold_lock

TABLES = "grid/tables"
STAGING = f"{TABLES}/staging"
BRONZE = "grid/bronze"
READER_GRACE = timedelta(hours=1)
"""How long a replaced file stays, for the queries that are still reading it."""


def _snapshots(home: Store) -> Snapshots[GridState]:
    return Snapshots(home, "grid", GridState)


def read_state(home: Store) -> GridState:
    snapshot = _snapshots(home).latest()
    return snapshot.state if snapshot else GridState()


class Ledger:
    """The one writer's working copy of the state."""

    def __init__(self, context: Context, lock: Lock) -> None:
        self.context = context
        self.home = context.home
        self.lock = lock
        self.snapshots = _snapshots(self.home)
        self._parent = self.snapshots.latest()
        self.state = self._parent.state if self._parent else GridState()

    @property
    def number(self) -> int:
        return self._parent.number if self._parent else 0

    def commit(self, revised: Sequence[Partition] = ()) -> None:
        """The newest rows of the `revised` partitions become known now."""
        self.lock.check()
        now = self.context.settings.clock()
        now = max(now, self._parent.committed_at) if self._parent else now
        for partition in revised:
            partition.known_at = now
        self._parent = self.snapshots.commit(self.state, self._parent, now)

    def sweep(self, keep_since: datetime | None = None, *, dry_run: bool = False) -> Garbage:
        """Rows carry their own history, so an old snapshot serves only a query under way."""
        self.lock.check()
        keep_since = keep_since or self.context.settings.clock() - READER_GRACE
        expired, kept = self.snapshots.split(keep_since)
        used = {path for number in kept for path in self.snapshots.read(number).state.paths()}
        return self.snapshots.sweep(TABLES, used, expired, dry_run=dry_run)


@contextmanager
def hold_ledger(context: Context) -> Iterator[Ledger]:
    with hold_lock(context.home, "grid", context.notice) as lock:
        yield Ledger(context, lock)
