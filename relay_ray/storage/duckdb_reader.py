"""DuckDB's view of an object store: read-only, with our retries and no read-ahead.

s3fs and gcsfs would fetch megabytes past each column chunk, and DuckDB would ask them for an
object's details several times over, one object after another.
"""

from bisect import bisect_right
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from fsspec import AbstractFileSystem

from relay_ray.storage.bucket import Bucket, Ranges
from relay_ray.storage.parallel import in_parallel

READ_WHOLE = 2**21
"""DuckDB reads all of a remote file up to this size, even for its footer."""
FOOTER = 2**18
MOST_HELD = 2**28


def _fetch_tails(bucket: Bucket, sizes: Mapping[str, int]) -> dict[str, bytes]:
    lengths = {url: size if size <= READ_WHOLE else FOOTER for url, size in sizes.items()}
    urls = sorted(lengths, key=lengths.__getitem__)
    urls = urls[: bisect_right(list(accumulate(lengths[url] for url in urls)), MOST_HELD)]
    tails = in_parallel(lambda url: bucket.read(url, sizes[url] - lengths[url], sizes[url]), urls)
    return dict(zip(urls, tails, strict=True))


class DuckDBReader(AbstractFileSystem):  # type: ignore[misc]
    cachable = False

    def __init__(self, bucket: Bucket, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.protocol = bucket.protocol
        self._bucket = bucket
        now = datetime.now(UTC)
        self._opened: dict[str, dict[str, Any]] = {
            url: {"size": size, "mtime": now} for url, size in sizes.items()
        }
        self._tails = _fetch_tails(bucket, sizes)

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
        if path not in self._tails:
            self._opened[path] = self._bucket.info(path)
        return Ranges(self._bucket, path, self._opened[path]["size"], self._tails.get(path, b""))
