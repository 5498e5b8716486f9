"""One writer for each area of the home."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from relay_ray.storage.store import Store


class Lock:
    def check(self) -> None:
        """Raises `conflict` if the lock was lost. A local lock lasts as long as its process."""


@contextmanager
def hold_lock(home: Store, area: str, notice: Callable[[str], None]) -> Iterator[Lock]:
    """Waits for the area's lock, and says so if it has to."""
    from filelock import FileLock, Timeout

    lock = FileLock(home.url(f"locks/{area}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        notice(f"Waiting for another run that holds the {area} lock")
        lock.acquire()
    try:
        yield Lock()
    finally:
        lock.release()
