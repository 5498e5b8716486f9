"""A folder on a local disk or an object store. Every write appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import fsspec

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def fresh_name() -> str:
    """A name that no other attempt at the same unit will choose."""
    return uuid.uuid4().hex[:16]


@dataclass(frozen=True)
class Entry:
    path: str
    size: int


class Store:
    """Paths are relative to the store and use `/`. A store is cheap to make and to pickle."""

    def __init__(self, url: str | Path) -> None:
        text = str(url).removeprefix("file://")
        self.is_local = "://" not in text
        self.root = str(Path(text).expanduser().absolute()) if self.is_local else text.rstrip("/")

    def __truediv__(self, path: str) -> "Store":
        return Store(self.url(path))

    def __str__(self) -> str:
        return self.root

    @property
    def fs(self) -> Any:
        return fsspec.core.url_to_fs(self.root, use_listings_cache=False)[0]

    def url(self, path: str = "") -> str:
        return f"{self.root}/{path}" if path else self.root

    def attach(self, db: "DuckDBPyConnection") -> None:
        """Lets a DuckDB connection read this store's URLs."""
        if not self.is_local and not db.filesystem_is_registered(self.root.split("://")[0]):
            db.register_filesystem(self.fs)

    def exists(self, path: str = "") -> bool:
        return bool(self.fs.exists(self.url(path)))

    def size(self, path: str) -> int:
        return int(self.fs.size(self.url(path)))

    def files(self, folder: str = "", *, deep: bool = True) -> list[Entry]:
        """The files in a folder, by path; none when the folder is absent."""
        found = self.fs.find(self.url(folder), maxdepth=None if deep else 1, detail=True)
        prefix = len(self.fs._strip_protocol(self.root).rstrip("/")) + 1
        return [Entry(name[prefix:], info["size"]) for name, info in sorted(found.items())]

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        return cast(bytes, self.fs.cat_file(self.url(path), start=start, end=end))

    def open(self, path: str) -> BinaryIO:
        """A seekable reader."""
        return cast(BinaryIO, self.fs.open(self.url(path), "rb"))

    def stream(self, path: str, start: int, end: int) -> Iterator[bytes]:
        """A byte range in pieces of bounded size. Nothing outside it is fetched."""
        step = 2**20 if self.is_local else 2**24
        for offset in range(start, end, step):
            yield self.read(path, offset, min(offset + step, end))

    def write(self, path: str, data: bytes) -> None:
        if not self.is_local:
            self.fs.pipe_file(self.url(path), data)
            return
        with self._staged(path) as staged:
            staged.write_bytes(data)

    def create(self, path: str, data: bytes) -> bool:
        """Writes only if the path is absent, and says whether this call was the one that did."""
        try:
            if self.is_local:
                with self._staged(path, exclusive=True) as staged:
                    staged.write_bytes(data)
            else:
                self.fs.pipe_file(self.url(path), data, mode="create")
        except FileExistsError:
            return False
        return True

    def put(self, path: str, file: Path) -> None:
        """Moves a finished local file into the store."""
        if not self.is_local:
            self.fs.put_file(str(file), self.url(path))
            file.unlink()
            return
        with self._staged(path) as staged:
            shutil.move(file, staged)

    def copy(self, path: str, target: "Store", target_path: str) -> None:
        """A hard link on one disk, a copy on the server within one service, else a transfer."""
        if target.is_local:
            with target._staged(target_path) as staged:
                try:
                    os.link(self.url(path), staged)
                except OSError:
                    self.fs.get_file(self.url(path), str(staged))
        elif self.fs is target.fs:
            self.fs.cp_file(self.url(path), target.url(target_path))
        else:
            with self.open(path) as source, target.fs.open(target.url(target_path), "wb") as sink:
                shutil.copyfileobj(source, sink)

    def remove(self, paths: Iterable[str]) -> None:
        """A path that is already gone is no error."""
        urls = [self.url(path) for path in paths]
        if self.is_local:
            for url in urls:
                Path(url).unlink(missing_ok=True)
        elif urls:
            self.fs.rm(urls)

    def free_bytes(self) -> int | None:
        """None for an object store."""
        if not self.is_local:
            return None
        root = Path(self.root)
        return shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free

    @contextmanager
    def _staged(self, path: str, *, exclusive: bool = False) -> Iterator[Path]:
        final = Path(self.url(path))
        final.parent.mkdir(parents=True, exist_ok=True)
        staged = final.with_name(f".{fresh_name()}.tmp")
        try:
            yield staged
            with staged.open("rb") as written:
                os.fsync(written.fileno())
            (os.link if exclusive else os.replace)(staged, final)
        finally:
            staged.unlink(missing_ok=True)
