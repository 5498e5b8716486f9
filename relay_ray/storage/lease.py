"""A lock on an object store: a chain of numbered claims, of which the highest counts.

Taking, renewing and releasing each create the next number, so of two runs only one succeeds.
Clocks decide only how long a run waits, never who holds the lease.
"""

import socket
import threading
import time
from contextlib import suppress

from pydantic import BaseModel

from relay_ray.errors import Code, RelayError
from relay_ray.storage.disk import fresh_name
from relay_ray.storage.snapshots import parse_versioned
from relay_ray.storage.store import Store

LEASE_SECONDS = 60.0
CLOCK_SLACK_SECONDS = 300.0
VERSION = 1


class Claim(BaseModel):
    version: int = VERSION
    number: int = 0
    holder: str = ""
    host: str = ""
    made_at: float = 0
    seconds: float = 0
    """Zero once released."""


class Lease:
    def __init__(self, folder: Store) -> None:
        self._folder = folder
        self._holder = fresh_name()
        self._guard = threading.Lock()
        self._watched = (-1, 0.0)

    def _paths(self) -> list[str]:
        return [entry.path for entry in self._folder.files() if entry.path.endswith(".json")]

    def _newest(self) -> Claim:
        while paths := self._paths():
            with suppress(FileNotFoundError):  # superseded and removed since it was listed
                data = self._folder.read(paths[-1])
                return parse_versioned(Claim, data, VERSION, self._folder.url(paths[-1]))
        return Claim()

    def _follow(self, last: Claim, seconds: float) -> bool:
        claim = Claim(
            number=last.number + 1,
            holder=self._holder,
            host=socket.gethostname(),
            made_at=time.time(),
            seconds=seconds,
        )
        path = f"{claim.number:012d}.json"
        if not self._folder.create(path, claim.model_dump_json().encode()):
            return False
        # A run that was paused can create a number that has since been used and removed.
        paths = self._paths()
        # The one before stays too: a listing that races a renewal could otherwise miss both.
        self._folder.remove(paths[:-2])
        return paths[-1:] == [path]

    def try_acquire(self) -> bool:
        """Takes a lease that is free, or that has gone unrenewed for its whole term."""
        last = self._newest()
        if self._watched[0] != last.number:
            self._watched = (last.number, time.monotonic())
        expired = (
            time.monotonic() - self._watched[1] >= last.seconds
            or time.time() - last.made_at > last.seconds + CLOCK_SLACK_SECONDS
        )
        return expired and self._follow(last, LEASE_SECONDS)

    def check(self) -> None:
        """Leaves at least two thirds of a term in hand, or raises `conflict`."""
        with self._guard:
            last = self._newest()
            due = time.time() - last.made_at > LEASE_SECONDS / 3
            if last.holder != self._holder or (due and not self._follow(last, LEASE_SECONDS)):
                message = "This run stalled past its lease, and another run has taken the lock."
                hint = "Let the other run finish, then run again if anything is still owed."
                raise RelayError(Code.CONFLICT, message, str(self._folder), hint)

    def keep(self, stop: threading.Event) -> None:
        while not stop.wait(LEASE_SECONDS / 6):
            # The run learns of a lasting failure from its own next check.
            with suppress(RelayError, OSError):
                self.check()

    def release(self) -> None:
        # A lease that cannot be released expires.
        with self._guard, suppress(RelayError, OSError):
            if (last := self._newest()).holder == self._holder:
                self._follow(last, 0)
