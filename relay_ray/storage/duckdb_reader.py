"""DuckDB's view of an object store: read-only, with our retries and no read-ahead.

s3fs and gcsfs would fetch megabytes past each column chunk, and DuckDB would ask them for an
object's details several times over, one object after another.
"""

from datetime import datetime
from typing import Any

from fsspec import AbstractFileSystem

from relay_ray.storage.bucket import Bucket, Ranges


class DuckDBReader(AbstractFileSystem):  # type: ignore[misc]
    cachable = False

    def __init__(self, bucket: Bucket) -> None:
        super().__init__()
        self.protocol = bucket.protocol
        self._bucket = bucket
        self._opened: dict[str, dict[str, Any]] = {}

    def glob(self, path: str, **_: Any) -> list[str]:
        return self._bucket.fs.glob(path) if "*" in path else [path]

    def isdir(self, path: str) -> bool:
        return False

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return self._opened.get(path) or self._bucket.info(path)

    def modified(self, path: str) -> datetime:
        info = self.info(path)
        return info.get("LastModified") or info["mtime"]  # type: ignore[no-any-return]

    def open(self, path: str, mode: str = "rb", **_: Any) -> Ranges:
        if mode != "rb":
            raise PermissionError(f"{path} can only be read from SQL")
        self._opened[path] = self._bucket.info(path)
        return Ranges(self._bucket, path, self._opened[path]["size"])
