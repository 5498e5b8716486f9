"""Numbered, immutable snapshots. Creating the next number is the commit."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from relay_ray.errors import Code, RelayError
from relay_ray.results import Garbage
from relay_ray.storage.disk import fresh_name
from relay_ray.storage.store import Store

State = TypeVar("State", bound=BaseModel)


class Versioned(BaseModel):
    version: int


class Header(Versioned):
    number: int
    id: str
    committed_at: datetime


class Snapshot(Header, Generic[State]):
    state: State


def check_version(found: int, known: int, url: str) -> None:
    if found > known:
        message = f"It is stored in format {found}, and this relay-ray reads up to {known}."
        raise RelayError(Code.CONFIG_INVALID, message, url, "Upgrade relay-ray.")


def parse_versioned(model: type[State], data: bytes, known: int, url: str) -> State:
    """The version is read first, since a newer format need not fit the model."""
    try:
        check_version(Versioned.model_validate_json(data).version, known, url)
        return model.model_validate_json(data)
    except ValidationError as error:
        message = f"This file is damaged: {error.errors()[0]['msg']}."
        hint = "Restore it from a backup or from the bucket's earlier versions."
        raise RelayError(Code.STORAGE_FAILED, message, url, hint) from None


@dataclass(frozen=True)
class Snapshots(Generic[State]):
    """The history of one area of the home, such as `eqr`, in `<area>/snapshots/`."""

    home: Store
    area: str
    model: type[State]
    version: int = 1

    def _path(self, number: int) -> str:
        return f"{self.area}/snapshots/{number:08d}.json"

    def numbers(self) -> list[int]:
        names = (e.path.rpartition("/")[2] for e in self.home.files(f"{self.area}/snapshots"))
        return [int(name[:-5]) for name in names if name.endswith(".json") and name[:-5].isdigit()]

    def read(self, number: int) -> Snapshot[State]:
        path, model = self._path(number), Snapshot[self.model]  # type: ignore[name-defined]
        return parse_versioned(model, self.home.read(path), self.version, self.home.url(path))

    def latest(self, as_of: datetime | None = None) -> Snapshot[State] | None:
        """The newest snapshot, or the newest that was committed by `as_of`."""
        numbers = self.numbers()
        if as_of is None or not numbers:
            return self.read(numbers[-1]) if numbers else None
        if count := bisect_right(numbers, as_of, key=lambda n: self.read(n).committed_at):
            return self.read(numbers[count - 1])
        if numbers[0] == 1:
            return None
        oldest = self.read(numbers[0]).committed_at.isoformat()
        message = f"gc has removed the {self.area} history before {oldest}."
        raise RelayError(Code.PAST_RETENTION, message, as_of.isoformat(), "Ask for a later time.")

    def commit(self, state: State, parent: Snapshot[State] | None, at: datetime) -> Snapshot[State]:
        """Commit times never run backwards, whatever the clock says."""
        snapshot: Snapshot[State] = Snapshot[self.model](  # type: ignore[name-defined]
            version=self.version,
            number=parent.number + 1 if parent else 1,
            id=fresh_name(),
            committed_at=max(at, parent.committed_at) if parent else at,
            state=state,
        )
        path = self._path(snapshot.number)
        if not self.home.create(path, snapshot.model_dump_json().encode()):
            message = "Another run committed first."
            raise RelayError(Code.CONFLICT, message, self.home.url(path), "Run again.")
        return snapshot

    def split(self, keep_since: datetime | None) -> tuple[list[int], list[int]]:
        """The numbers that have expired, and those needed to read as of `keep_since` or later."""
        numbers = self.numbers()
        if keep_since is None:
            return [], numbers
        count = bisect_right(numbers, keep_since, key=lambda n: self.read(n).committed_at)
        first = max(count - 1, 0)
        return numbers[:first], numbers[first:]

    def sweep(
        self, folder: str, referenced: Iterable[str], expired: list[int], *, dry_run: bool
    ) -> Garbage:
        """Removes expired snapshots, then every file in `folder` that is not referenced."""
        keep = set(referenced)
        unused = [entry for entry in self.home.files(folder) if entry.path not in keep]
        if not dry_run:
            self.home.remove(self._path(number) for number in expired)
            self.home.remove(entry.path for entry in unused)
        size = sum(entry.size for entry in unused)
        return Garbage(area=self.area, files=len(unused), bytes=size, snapshots=len(expired))
