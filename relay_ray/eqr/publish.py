"""Makes a published tree agree with a snapshot, in an order that never shows a row twice."""

import re
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from relay_ray.context import Context
from relay_ray.eqr.descriptor import DESCRIPTOR, VERSION, data_files, documents
from relay_ray.eqr.results import Publication
from relay_ray.eqr.state import AREA, State
from relay_ray.eqr.tables import PUBLISHED
from relay_ray.errors import Code, RelayError
from relay_ray.storage import Lock, Snapshot, Store
from relay_ray.storage.snapshots import check_version

UNDER_WAY = ".publishing.json"
"""Written first and removed last. It claims the folder, and lists the files left in doubt."""
_TABLE = "|".join(PUBLISHED)
OURS = re.compile(
    rf"({_TABLE})/\d{{4}}q\d-\d+\.parquet|schemas/({_TABLE})\.json|(.*/)?\.\w+\.tmp|{DESCRIPTOR}"
)
BATCH = 2048


class _Owner(BaseModel):
    version: int = VERSION
    home: str
    snapshot: int


class _Resource(BaseModel):
    path: str
    hash: str = ""


class _Claim(BaseModel):
    """What is read of the descriptor, and all there is to the marker."""

    relay: _Owner
    resources: list[_Resource]


def _part_of(path: str) -> tuple[str, str]:
    """A published file's quarter and number."""
    quarter, _, number = path.rpartition("/")[2].removesuffix(".parquet").partition("-")
    return quarter, number


@dataclass(frozen=True)
class Destination:
    home: Store
    store: Store

    @classmethod
    def of(cls, context: Context, url: str | None) -> "Destination":
        home = context.home
        destination = cls(home, context.store(url or home.url("published/ferceqr")))
        if f"{destination.store.root}/".startswith(f"{home.url(AREA)}/"):
            raise destination._refusal("It is among the home's own files, which gc would sweep.")
        return destination

    def lags(self, snapshot: Snapshot[State] | None) -> bool:
        """Goes by the descriptor alone, and refuses one of another home."""
        descriptor, marker = self._claims(snapshot)
        if not (descriptor or marker):
            self.present(snapshot)
        behind = snapshot and (not descriptor or descriptor.relay.snapshot != snapshot.number)
        return bool(behind or marker)

    def present(self, snapshot: Snapshot[State] | None) -> dict[str, int]:
        """The sizes of relay's files in the tree. A tree with any other file is refused."""
        claimed = any(self._claims(snapshot))
        sizes = {}
        for entry in self.store.files():
            name = entry.path.rpartition("/")[2]
            if OURS.fullmatch(entry.path) and (claimed or name.startswith(".")):
                sizes[entry.path] = entry.size
            elif not name:
                raise self._refusal("It is a file, not a folder.")
            elif not name.startswith("."):
                raise self._refusal(f"It holds {entry.path}, which this home did not publish.")
        return sizes

    def publish(self, snapshot: Snapshot[State], lock: Lock) -> Publication:
        try:
            return self._publish(snapshot, lock)
        except OSError as error:
            message = f"{error}."
        except RelayError as error:
            if error.code != Code.STORAGE_FAILED:
                raise
            message = error.problem.message
        hint = "The snapshot is committed. Check free space and access; any run finishes this."
        raise RelayError(Code.PUBLISH_FAILED, message, self.store.root, hint)

    def _publish(self, snapshot: Snapshot[State], lock: Lock) -> Publication:
        store, files = self.store, data_files(snapshot.state)
        texts, present = documents(snapshot, files), self.present(snapshot)
        hashes = {r.path: r.hash for c in self._claims(snapshot) if c for r in c.resources}
        replaced = [
            path
            for path, file in files.items()
            if path in present
            and (hashes.get(path), present[path]) != (f"sha256:{file.sha256}", file.bytes)
        ]
        removed = sorted(present.keys() - files.keys() - texts.keys())
        added = [path for path in files if path not in present]
        rewritten = [p for p, text in texts.items() if p not in present or store.read(p) != text]
        if replaced or removed or added or rewritten:
            self._mark(snapshot, replaced + added, lock)
            self._place([(files[path].path, path) for path in replaced], [], lock)
            self._place([(files[path].path, path) for path in added], removed, lock)
            for path in rewritten:
                lock.check()
                store.write(path, texts[path])
        store.remove([UNDER_WAY] if store.exists(UNDER_WAY) else [])
        return Publication(
            url=store.root, added=len(added), replaced=len(replaced), removed=len(removed)
        )

    def _mark(self, snapshot: Snapshot[State], paths: list[str], lock: Lock) -> None:
        owner = _Owner(home=snapshot.state.home_id, snapshot=snapshot.number)
        marker = _Claim(relay=owner, resources=[_Resource(path=path) for path in paths])
        lock.check()
        self.store.write(UNDER_WAY, marker.model_dump_json().encode())

    def _place(self, pairs: list[tuple[str, str]], removed: list[str], lock: Lock) -> None:
        """A quarter's old files go just before its new ones come, and an empty stand-in after."""
        for start in range(0, len(pairs), BATCH):
            batch = pairs[start : start + BATCH]
            quarters = {_part_of(path)[0] for _, path in batch}
            first = {p for p in removed if _part_of(p)[0] in quarters and _part_of(p)[1] != "0000"}
            removed = [path for path in removed if path not in first]
            lock.check()
            self.store.remove(first)
            self.home.copy_many(batch, self.store)
        lock.check()
        self.store.remove(removed)

    def _claims(self, snapshot: Snapshot[State] | None) -> list[_Claim | None]:
        return [self._claim(path, snapshot) for path in (DESCRIPTOR, UNDER_WAY)]

    def _claim(self, path: str, snapshot: Snapshot[State] | None) -> _Claim | None:
        if not self.store.exists(path):
            return None
        with suppress(ValidationError):
            claim = _Claim.model_validate_json(self.store.read(path))
            check_version(claim.relay.version, VERSION, self.store.url(path))
            if snapshot and claim.relay.home == snapshot.state.home_id:
                return claim
        raise self._refusal(f"Its {path} was not published from this home.")

    def _refusal(self, message: str) -> RelayError:
        hint = "Move that away, or give an empty folder in --publish-to."
        return RelayError(Code.PUBLISH_FAILED, message, self.store.root, hint)
